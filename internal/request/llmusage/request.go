package llmusage

import (
	"cmp"
	"strings"
)

// A setting is a member of a request that bears on its cost.
type setting uint8

const (
	maxOutput setting = iota + 1
	maxOutputOfOneCall
	choices
	reasoning
	background
	requestedModel
	inputFile
	stored
	streamed
	askedTier
	askedSpeed
	askedRegion
	toolType
	modality
	speechFormat
	pictures
	maxToolCalls
)

var settings = placesOf(map[setting]string{
	maxOutput: `max_tokens max_completion_tokens max_output_tokens response.max_output_tokens max_new_tokens max_gen_len n_predict
		generationConfig.maxOutputTokens generation_config.max_output_tokens inferenceConfig.maxTokens
		textGenerationConfig.maxTokenCount options.num_predict parameters.max_new_tokens`,
	maxOutputOfOneCall: "requests.params.max_tokens",
	choices:            "n best_of generationConfig.candidateCount generation_config.candidate_count",
	reasoning: `reasoning_effort reasoning.effort response.reasoning.effort thinking.type think additionalModelRequestFields.thinking.type
		generationConfig.thinkingConfig.thinkingBudget generationConfig.thinkingConfig.thinkingLevel`,
	background:     "background",
	inputFile:      "input_file_id",
	stored:         "store conversation conversation.id",
	streamed:       "stream",
	requestedModel: "model response.model session.model requests.params.model",
	askedTier:      under(calls, "service_tier serviceTier serviceTier.type"),
	askedSpeed:     under(calls, "speed fallbacks.speed performanceConfig.latency"),
	askedRegion:    under(calls, "inference_geo"),
	toolType:       under(calls, "tools.type tools.environment.type"),
	modality: under(calls, `modalities output_modalities response_modalities response_format.type
		generationConfig.responseModalities generationConfig.response_modalities generation_config.response_modalities generation_config.responseModalities`),
	speechFormat: "stream_format",
	maxToolCalls: "max_tool_calls",
	pictures:     "parameters.sampleCount imageGenerationConfig.numberOfImages", // Imagen's and Bedrock's
})

// request listens to a request's body. Of repeated settings it takes the highest.
type request struct {
	target Target
	model  string
	file   string // "?" if it names several
	// ambiguous says that it names several models. None is then believed.
	ambiguous                     bool
	output, choices, pictures     int64
	calls, callsOutput, toolCalls int64
	reasons, background           bool
	stored, streamed, unstreamed  bool
	options
	// characters is the length of the text of speech, and inEvents says that the speech will come with its usage.
	characters int64
	inEvents   bool

	// size is that of the body, of which mediaBytes are priced as mediaTokens.
	size, mediaBytes, mediaTokens int64
	// open has the media in each object that is being read, since its type may come after it.
	open [maxDepth]openMedia
}

type openMedia struct {
	declared               mediaKind
	bytes, asFile, asImage int64
}

func (r *request) estimate() Estimate {
	e := Estimate{
		target: r.target, promptBytes: r.size - r.mediaBytes, mediaTokens: r.mediaTokens,
		reasons: r.reasons, background: r.background, calls: r.calls, inputFile: r.file,
		bounded: r.output+r.callsOutput > 0, stored: r.stored && (!r.streamed || r.unstreamed), options: r.options,
	}
	switch t := r.target; {
	case t.isLive():
		e.hears, e.speaks = e.hears || !IsRealtime(t.path), true
	case t.isTranscription():
		e.hears = true
	case t.isSpeech() && r.inEvents:
		e.speaks = true
	case t.isSpeech():
		e.uses[Character] = max(r.characters, 1)
	case strings.HasSuffix(t.path, "/batches"):
		e.terms = inABatch.or(e.terms)
	}
	if e.model = r.target.model(r.model); r.ambiguous {
		e.model = r.target.model("")
	}
	if e.searches = e.searches || strings.Contains(e.model, "-search-") && strings.HasSuffix(r.target.path, "/chat/completions"); e.searches {
		e.uses[WebSearch]++
	}
	e.uses = e.uses.OfOneCall()
	switch n := min(max(r.choices, 1), maxChoices); r.target.task {
	case embed:
	case draw:
		e.output, e.draws, e.uses[Image] = ImageTokens*n, true, n
	default:
		if r.pictures > 0 {
			e.draws, e.uses[Image] = true, min(r.pictures, maxChoices)
		}
		e.output = cmp.Or(max(r.output, r.callsOutput), defaultOutput) * n
	}
	return e
}

func (r *request) literal(path []string, value []byte) {
	if value[0] != '{' {
		r.setting(path, value)
	} else if placeOf(path) == searchOptions {
		r.searches = true
	} else if use, isTool := toolsByName[placeOf(path)]; isTool {
		r.uses[use]++
	}
}

func (r *request) text(path []string, w *stringValue) {
	open := &r.open[len(path)-1]
	if len(path) == 1 && path[0] == "input" {
		r.characters += w.characters
	}
	switch kind := kindOf(path, w); {
	case kind != textKind:
		r.hears = r.hears || (soundNames.anyOf(path) || isSound(w.start)) && !noteNames.anyOf(path)
		open.bytes += w.raw
		open.asFile += tokensOf(kind, w.size)
		open.asImage += tokensOf(imageKind, w.size)
	case typeNames[last(path)] && len(path) > 1:
		open.declared = max(open.declared, declaredKind(w.start))
		r.hears = r.hears || isSound(w.start) && !isFreeForm(path[:len(path)-1]) && !noteNames.anyOf(path)
	case referenceNames[last(path)], len(path) == 2 && placeOf(path) == storedPrompt:
		r.refers = true
	default:
		r.setting(path, w.start) // some servers take a quoted number
	}
}

func (r *request) setting(path []string, value []byte) {
	if last(path) == "" {
		return
	}
	switch settings[placeOf(path)] {
	case maxOutput:
		r.output = max(r.output, parseCount(value))
	case maxOutputOfOneCall:
		if isMessageBatch(r.target.path) {
			r.calls, r.callsOutput = r.calls+1, min(r.callsOutput+parseCount(value), maxTokens)
		}
	case choices:
		r.choices = max(r.choices, parseCount(value))
	case reasoning:
		r.reasons = r.reasons || !isOff(value)
	case background:
		r.background = r.background || !isOff(value)
	case stored:
		r.stored = r.stored || !isOff(value)
	case streamed:
		r.streamed, r.unstreamed = true, r.unstreamed || isOff(value)
	case askedTier:
		r.terms.ask(tierTerm, string(value))
	case askedSpeed:
		if parseCount(value) == 0 && !hasPrefix(value, "0") { // a number is the pace of speech
			r.terms.ask(speedTerm, string(value))
		}
	case askedRegion:
		r.terms.ask(regionTerm, string(value))
	case toolType:
		r.offerTool(value)
	case modality:
		r.answerIn(value)
	case pictures:
		r.pictures = max(r.pictures, parseCount(value))
	case maxToolCalls:
		r.toolCalls = max(r.toolCalls, parseCount(value))
	case speechFormat:
		r.inEvents = string(value) == "sse"
	case inputFile:
		if r.file != "" {
			value = []byte("?")
		}
		r.file = string(value)
	case requestedModel:
		if name := modelName(value); name != "null" {
			r.model, r.ambiguous = name, r.ambiguous || r.model != "" && r.model != name
		}
	}
}

func isOff(value []byte) bool {
	switch string(value) {
	case "none", "disabled", "false", "null", "0":
		return true
	}
	return false
}

// endObject prices the object's media by its declared type, or leaves that to the object around it.
func (r *request) endObject(depth int) {
	open := r.open[depth-1]
	r.open[depth-1] = openMedia{}
	if open.declared == imageKind {
		open.asFile = open.asImage
	}
	switch {
	case open.declared == textKind:
	case depth == 1:
		r.mediaBytes, r.mediaTokens = r.mediaBytes+open.bytes, r.mediaTokens+open.asFile
	default:
		outer := &r.open[depth-2]
		outer.bytes, outer.asFile, outer.asImage = outer.bytes+open.bytes, outer.asFile+open.asFile, outer.asImage+open.asImage
	}
}
