package llmusage

import "bytes"

// cautiousBytesPerToken prices text for which the response reports no usage. It
// overcounts ordinary text, so that a caller saves nothing by turning usage off.
const cautiousBytesPerToken = 3

// tokensPerSecond prices a recording of which only the length is reported.
const tokensPerSecond = 10

// A label is a member of a response that says what the response is.
type label uint8

const (
	answeringModel label = iota + 1
	eventType
	workID
	workStatus
	outputFile
	inBackground
	recordedSeconds
	recordingLength
	objectKind
	iterationModel
	statedTier
	statedSpeed
	statedRegion
	itemTag
	itemCount
	itemOutcome
	placeOnAMap
)

var labels = placesOf(map[label]string{
	answeringModel:  "model modelVersion message.model response.model interaction.model result.message.model",
	eventType:       "type",
	workID:          "id response.id interaction.id",
	workStatus:      "status processing_status response.status interaction.status",
	outputFile:      "output_file_id",
	inBackground:    "background response.background",
	recordedSeconds: "usage.seconds",
	recordingLength: "duration",
	objectKind:      "object",
	iterationModel:  "usage.iterations.model message.usage.iterations.model result.message.usage.iterations.model",
	statedTier:      under(". response interaction "+anthropicUsage, "service_tier") + "serviceTier.type usageMetadata.serviceTier usageMetadata.trafficType",
	statedSpeed:     under(anthropicUsage, "speed") + "performanceConfig.latency",
	statedRegion:    under(anthropicUsage, "inference_geo"),
	itemTag:         itemTags,
	itemCount:       itemCounts,
	itemOutcome:     itemOutcomes,
	placeOnAMap:     under(grounding, "groundingChunks.maps.placeId groundingChunks.maps.uri"),
})

var (
	// textNames are the members that carry what a model wrote.
	textNames = namesOf(`content text delta completion response refusal transcript generation generated_text outputText
		arguments partial_json input thinking reasoning reasoning_content tool_plan`)
	// callNames are those below which a model chooses the names.
	callNames   = namesOf("arguments args input")
	vectorNames = namesOf("embedding embeddings")
	// encodedNames hold base64 in a response only.
	encodedNames = namesOf("embedding embeddings result")
	errorNames   = namesOf("error")
	// timedNames repeat the text of a transcription, with the time of each part.
	timedNames = namesOf("segments")
)

// keptObjects are what OpenAI makes with no model, at paths where others run one.
var keptObjects = map[string]bool{"conversation": true, "thread": true, "thread.message": true, "eval": true, "chatkit.session": true}

// reply listens to a response's body.
type reply struct {
	events int64
	// The output since the last count of it. A piece of text is at least one token.
	textBytes, textPieces, soundBytes int64
	sawText, sawError, sawVector      bool
	// lines says that each outermost object is the result of a call of its own.
	lines bool
	// transcript says that the response is to a transcription or a translation of a recording.
	transcript bool
	// provisional says that the last usage was that of a stream's first event,
	// from before any work was done.
	provisional bool

	status     shortText
	model      shortText
	mixed      bool // the lines name several models
	id         []byte
	outputFile string // of a batch
	background bool
	kept       bool // it is one of keptObjects
	seconds    int64
	terms      terms
	// mediaBytes is how much of the body is encoded media.
	mediaBytes int64

	event               event
	eventCounts, counts counts
	summed              Usage // of the lines
	iteration           iteration
	shares              shares

	item                item
	eventExtras, extras extras
	// announced counts the tools that a stream said it was running, in case it is cut before it lists them.
	announced Uses
}

// An event is what is known of the outermost object that is being read. Its text
// is put by, since its type or its usage may come after.
type event struct {
	textBytes, textPieces int64
	hasCounts, hasExtras  bool
	announces             bool // the start of a step, such as a search
	// sound says that its delta is speech, and recap that it repeats the text of earlier events.
	sound, recap bool
}

// A shortText is a short text that is replaced without allocating.
type shortText struct {
	size int
	data [maxWord]byte
}

func (l *shortText) set(value []byte) { l.size = copy(l.data[:], value) }
func (l *shortText) bytes() []byte    { return l.data[:l.size] }

func (r *reply) literal(path []string, value []byte) {
	if vectorNames[last(path)] || len(path) > 1 && vectorNames[path[len(path)-2]] {
		r.sawVector = true
		return
	}
	if value[0] == 'n' { // null
		return
	}
	at := placeOf(path)
	for _, s := range slotsByPlace[at] {
		count, n := &r.eventCounts[s.dialect][s.at], parseCount(value)
		if dialects[s.dialect].repeats {
			n = min(n+*count, maxTokens)
		}
		if s == (slot{iterationDialect, inputAt}) {
			r.iteration.depth = len(path)
		}
		if n > 0 {
			*count, r.event.hasCounts, r.provisional = max(*count, n), true, path[0] == "message"
		}
	}
	if which, ok := extraPlaces[at]; ok {
		r.eventExtras[which], r.event.hasExtras = max(r.eventExtras[which], parseCount(value)), true
	}
	switch labels[at] {
	case itemCount:
		r.item.depth, r.item.count = len(path), parseCount(value)
	case inBackground:
		r.background = string(value) == "true"
	case recordedSeconds:
		r.seconds = max(parseSeconds(value), 1)
	case recordingLength:
		r.takeLength(value)
	default:
	}
}

// takeLength gives way to the seconds that the provider says it billed.
func (r *reply) takeLength(value []byte) {
	if r.transcript && r.seconds == 0 {
		r.seconds = parseSeconds(value)
	}
}

func (r *reply) text(path []string, w *stringValue) {
	name := last(path)
	switch {
	case w.size == 0, r.transcript && timedNames[path[0]]:
	case errorNames[path[0]]:
		r.sawError = true
	case textNames[name] || callNames.anyOf(path[1:]):
		r.event.textBytes += w.size
		r.event.textPieces++
	case w.size > maxWord && (encodedNames[name] && w.foreign == 0 || kindOf(path, w) != textKind):
		r.mediaBytes += w.raw
		if name == "audio" || len(path) > 1 && path[len(path)-2] == "audio" {
			r.soundBytes += w.size
		}
	case name != "" && path[0] != "":
		r.label(path, w.start)
	}
}

func (r *reply) label(path []string, value []byte) {
	switch at := placeOf(path); labels[at] {
	case statedTier:
		r.terms.state(tierTerm, value)
	case statedSpeed:
		r.terms.state(speedTerm, value)
	case statedRegion:
		r.terms.state(regionTerm, value)
	case itemTag:
		r.item.tag(at, value)
	case itemOutcome:
		if freeOutcomes[string(value)] {
			r.item.free, r.item.depth = true, len(path)
			if last(path) != "status" { // it is in the item's action
				r.item.depth--
			}
		}
	case placeOnAMap:
		r.eventExtras[Maps.extra()], r.event.hasExtras = 1, true
	case answeringModel:
		r.mixed = r.mixed || r.lines && r.model.size > 0 && !bytes.Equal(r.model.bytes(), value)
		r.model.set(value)
	case recordingLength: // some servers quote it
		r.takeLength(value)
	case iterationModel:
		r.iteration.model = modelName(value)
	case eventType:
		r.event.sound = bytes.HasSuffix(value, []byte("audio.delta"))
		r.event.recap = r.sawText && bytes.HasSuffix(value, []byte(".done"))
		r.event.announces = string(value) == "response.output_item.added" || string(value) == "content_block_start"
		r.sawError = r.sawError || string(value) == "error"
	case workID:
		if len(r.id) == 0 {
			r.id = bytes.Clone(value)
		}
	case objectKind:
		r.kept = keptObjects[string(value)]
	case outputFile:
		r.outputFile = string(value)
	case workStatus:
		r.status.set(value)
	default:
		if which, ok := extraPlaces[at]; ok && (which >= firstUse || which == container) {
			r.eventExtras[which]++
			r.event.hasExtras = true
		}
	}
}

func (r *reply) endObject(depth int) {
	if depth == r.iteration.depth {
		r.iteration.end(r.eventCounts.in(iterationDialect))
	}
	if depth == r.item.depth && r.item.end(&r.eventExtras) {
		r.event.hasExtras = true
	}
	if depth == 1 {
		r.endEvent(r.event)
		r.event = event{}
	}
}

func (r *reply) endEvent(e event) {
	r.events++
	switch {
	case e.sound:
		r.soundBytes, r.mediaBytes = r.soundBytes+e.textBytes, r.mediaBytes+e.textBytes
	case !e.recap:
		r.textBytes, r.textPieces = r.textBytes+e.textBytes, r.textPieces+e.textPieces
		r.sawText = r.sawText || e.textPieces > 0
	}
	if e.hasCounts {
		r.takeCounts()
	}
	if e.hasExtras {
		if e.announces {
			r.announced = r.announced.plus(r.eventExtras.uses())
			r.announced[CodeInterpreter] = min(r.announced[CodeInterpreter], 1)
		} else if !r.lines {
			r.extras.raise(&r.eventExtras)
		}
		r.eventExtras = extras{}
	}
	if r.lines {
		r.terms = terms{}
	}
}

// takeCounts ends an event that reported usage.
func (r *reply) takeCounts() {
	used, rest := r.eventCounts.usage()
	if used.Output+rest > 0 { // it covers the text up to here, wherever in the object that came
		r.textBytes, r.textPieces, r.soundBytes = 0, 0, 0
	}
	if r.lines {
		used = r.eventExtras.split(used)
		used.Model, used.Uses = modelName(r.model.bytes()), r.eventExtras.uses().OfOneCall()
		r.terms.or(inABatch).applyTo(&used)
		r.summed = r.summed.plus(used)
		for part := new(r.iteration.shares.takeFrom(used)); part != nil; part = part.Also {
			r.shares = r.shares.with(*part)
		}
	} else {
		r.counts.raise(&r.eventCounts)
		if r.iteration.shares != nil {
			r.shares = r.iteration.shares
		}
	}
	r.eventCounts, r.iteration = counts{}, iteration{}
}

// completed gives the tokens of a response their terms and their fees, and parts them by price.
// Unless they are exact, the response may have ended before it counted its tools.
func (r *reply) completed(used Usage, asked terms, exact bool) Usage {
	if r.lines {
		inABatch.applyTo(&used)
		return r.shares.takeFrom(used.clamped())
	}
	r.terms.or(asked).applyTo(&used)
	if !exact {
		used.Uses = used.Uses.atLeast(r.announced)
	}
	if used.Tokens() > 0 {
		used.Uses = used.Uses.atLeast(r.extras.uses()).OfOneCall()
	}
	return r.shares.takeFrom(used.clamped())
}

// reported is the usage that the response has stated.
func (r *reply) reported() (used Usage, hasInput bool) {
	used, rest := r.counts.usage()
	used = r.extras.split(used).plus(r.summed)
	hasInput = used.prompt()+rest > 0
	if used.Tokens() == 0 && !r.sawText { // a total alone, as of an embedding
		used.Input = rest
	} else {
		used.Output += rest
	}
	return used, hasInput
}

// failed reports whether the work ended badly, before it had any output.
func (r *reply) failed() bool {
	status := string(r.status.bytes())
	return !r.sawText && r.soundBytes == 0 && (r.sawError || status == "failed" || status == "cancelled")
}

// withUnreported adds the output that no count covers.
func (r *reply) withUnreported(used Usage) Usage {
	used.Output += max(divideUp(r.textBytes, cautiousBytesPerToken), r.textPieces)
	used.AudioOutput += divideUp(r.soundBytes, soundBytesPerToken)
	return used
}

func (r *reply) allReported() bool { return r.textBytes+r.textPieces+r.soundBytes == 0 }
