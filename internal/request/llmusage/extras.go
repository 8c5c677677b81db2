package llmusage

import "strings"

// An extra is a figure of a response that changes its price, but not its number of tokens.
// Their names differ enough between providers that one table serves all.
type extra int

const (
	// These are parts of the counts in dialects.go. A part of the input includes what was cached of it.
	audioIn extra = iota
	cachedAudioIn
	audioOut
	imageIn
	cachedImageIn
	imageOut
	keptForAnHour
	// Anthropic's container has a fee, unless the call searched or fetched from the web.
	container
	webFetches
	// The rest are the uses, in their order.
	firstUse
)

func (u Use) extra() extra { return firstUse + extra(u) }

const (
	openAIUsage       = "usage response.usage"
	anthropicUsage    = "usage message.usage result.message.usage"
	interactionsUsage = "usage interaction.usage"
	grounding         = "candidates.groundingMetadata serverContent.groundingMetadata"
)

// Some figures are in lists, where each item has a tag and a count. A place in extraPlaces has the tag in place of
// the count's name, so "promptTokensDetails.audio" is the 9 of "promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 9}].
var (
	inputLists  = under("usageMetadata", "promptTokensDetails toolUsePromptTokensDetails") + under(interactionsUsage, "input_tokens_by_modality tool_use_tokens_by_modality")
	cachedLists = under("usageMetadata", "cacheTokensDetails") + under(interactionsUsage, "cached_tokens_by_modality")
	outputLists = under("usageMetadata", "candidatesTokensDetails responseTokensDetails") + under(interactionsUsage, "output_tokens_by_modality")
	toolLists   = under(interactionsUsage, "grounding_tool_count")
	// An item of these has no count, and is one use. A stream announces each alone, before it lists them all.
	stepLists = "output response.output item content_block "

	itemTags   = under(inputLists+cachedLists+outputLists, "modality") + under(toolLists+stepLists, "type") + "usage.cacheDetails.ttl"
	itemCounts = under(inputLists+cachedLists+outputLists, "tokenCount tokens") + under(toolLists, "count") + "usage.cacheDetails.inputTokens"
	// itemOutcomes may say that a step has no fee, with one of freeOutcomes.
	itemOutcomes = under(stepLists, "status action.type")
	freeOutcomes = map[string]bool{"failed": true, "open_page": true, "find_in_page": true}

	inputDetails  = under(openAIUsage, "prompt_tokens_details input_tokens_details input_token_details")
	outputDetails = under(openAIUsage, "completion_tokens_details output_tokens_details output_token_details")
)

// extraPlaces has numbers, items of lists, and texts. Each text counts as 1.
var extraPlaces = placesOf(map[extra]string{
	audioIn:       under(inputDetails, "audio_tokens") + under(inputLists, "audio"),
	cachedAudioIn: under(inputDetails, "cached_tokens_details.audio_tokens") + under(cachedLists, "audio"),
	audioOut:      under(outputDetails, "audio_tokens") + under(outputLists, "audio"),
	imageIn:       under(inputDetails, "image_tokens") + under(inputLists, "image"),
	cachedImageIn: under(inputDetails, "cached_tokens_details.image_tokens") + under(cachedLists, "image"),
	imageOut:      under(outputDetails, "image_tokens") + under(outputLists, "image"),
	keptForAnHour: "usage.cacheDetails.1h", // Bedrock's
	container:     under(". message delta result.message", "container.id"),
	webFetches:    under(anthropicUsage, "server_tool_use.web_fetch_requests"),

	Call.extra(): "meta.billed_units.search_units", // Cohere's ranking of many documents counts as several calls
	WebSearch.extra(): under(anthropicUsage, "server_tool_use.web_search_requests") + under(stepLists, "web_search_call x_search_call web_search_tool_result") +
		under(grounding, "webSearchQueries imageSearchQueries") + under(toolLists, "google_search"),
	FileSearch.extra():      under(stepLists, "file_search_call") + under(grounding, "retrievalQueries") + under(toolLists, "retrieval"),
	Maps.extra():            under(toolLists, "google_maps"),
	CodeInterpreter.extra(): under(stepLists, "code_interpreter_call environment.container_id"),
	ImageGeneration.extra(): under(stepLists, "image_generation_call"),
})

// under lists each name below each of some places. A place of "." is the top.
func under(places, names string) string {
	var list strings.Builder
	for at := range strings.FieldsSeq(places) {
		for name := range strings.FieldsSeq(names) {
			list.WriteString(strings.TrimSuffix(at, ".") + "." + name + " ")
		}
	}
	return list.String()
}

// extras has a figure for each extra.
type extras [int(firstUse) + int(uses)]int64

// raise takes the higher of each figure, since a stream's are running totals.
func (x *extras) raise(by *extras) {
	for i := range x {
		x[i] = max(x[i], by[i])
	}
}

func (x *extras) uses() Uses {
	counted := Uses(x[firstUse:])
	if counted[WebSearch]+x[webFetches] == 0 {
		counted[CodeInterpreter] += x[container]
	}
	counted[CodeInterpreter] = min(counted[CodeInterpreter], 1) // the fee is for its container
	return counted
}

// split gives the parts of a usage their own kinds. The sum stays the same.
func (x *extras) split(u Usage) Usage {
	cached := move(x[cachedAudioIn], &u.CachedInput, &u.CachedAudioInput)
	uncached := move(max(x[audioIn]-cached, 0), &u.Input, &u.AudioInput)
	move(max(x[audioIn]-cached-uncached, 0), &u.CachedInput, &u.CachedAudioInput) // it can be nowhere else
	cached = move(x[cachedImageIn], &u.CachedInput, &u.CachedImageInput)
	move(max(x[imageIn]-cached, 0), &u.Input, &u.ImageInput)
	move(x[audioOut], &u.Output, &u.AudioOutput)
	move(x[imageOut], &u.Output, &u.ImageOutput)
	move(x[keptForAnHour], &u.CacheWrite, &u.CacheWrite1h)
	return u
}

// An item is the one that is being read of a list.
type item struct {
	depth int // of its object, or 0 between items
	// at is where its figure would be, if the tag were a name.
	at    place
	count int64
	// A step counts as one use, unless it is free.
	step, free bool
}

var stepPlaces = placesOf(map[bool]string{true: under(stepLists, "type")})

func (it *item) tag(at place, word []byte) {
	it.depth, it.at, it.step = at.depth, at, stepPlaces[at]
	it.at.names[at.depth-1] = knownName(word)
}

// end adds the item to its event's figures, and reports whether it is one of them.
func (it *item) end(x *extras) bool {
	which, known := extraPlaces[it.at]
	if it.step && !it.free {
		it.count = 1
	}
	if known {
		x[which] = min(x[which]+it.count, maxTokens)
	}
	*it = item{}
	return known
}
