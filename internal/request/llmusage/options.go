package llmusage

import (
	"bytes"
	"strings"

	"github.com/stint/stint"
)

// options are what a request asks for that may have a price of its own.
type options struct {
	terms terms
	// uses has one for each tool that the model is offered.
	uses Uses
	// hears says that the prompt has sound in it. The model answers in sound if it speaks, and in pictures if it draws.
	hears, speaks, draws bool
	// searches says that it is a chat which searches the web once, and does not report that.
	searches bool
	// refers says that it names a prompt, a file or a cache that the provider has stored.
	refers bool
	// browses says that it offers a tool for the web, which at Anthropic may run in a container that is free.
	browses bool
}

// calls are where a request has the members of a call: at its top, in Realtime's and Gemini's messages, and in Anthropic's batch.
const calls = ". response setup requests.params"

var (
	// toolsByName are the tools that are members of their own, as in "tools": [{"googleSearch": {}}].
	toolsByName = placesOf(map[Use]string{
		WebSearch: under(under(calls, "tools"), `googleSearch google_search googleSearchRetrieval google_search_retrieval
			enterpriseWebSearch enterprise_web_search exaAiSearch exa_ai_search parallelAiSearch parallel_ai_search`),
		FileSearch: under(under(calls, "tools"), "retrieval"),
		Maps:       under(under(calls, "tools"), "googleMaps google_maps"),
	})
	searchOptions = parsePlace("web_search_options")
	// toolsByType has the starts of the types of the others, which may end in a date.
	toolsByType = map[string]Use{
		"web_search": WebSearch, "x_search": WebSearch, "google_search": WebSearch, "file_search": FileSearch, "retrieval": FileSearch, "google_maps": Maps,
		"code_interpreter": CodeInterpreter, "code_execution_2": CodeInterpreter, "container_": CodeInterpreter, "image_generation": ImageGeneration,
	}
	// soundNames hold a recording, or a video with its sound.
	soundNames = namesOf("input_audio audio audio_url video video_url")
	// Below noteNames the caller chooses the names, and no provider takes sound.
	noteNames = namesOf("metadata requestMetadata labels variables")
	// referenceNames hold the ID or the address of something stored, as storedPrompt does.
	referenceNames = namesOf("file_id file_url fileUri file_uri uri cachedContent cached_content")
	storedPrompt   = parsePlace("prompt.id")
)

func (o *options) readHeader(r *stint.Request) {
	for name, which := range termsInHeaders {
		for _, line := range r.Header(name) {
			o.terms.ask(which, line)
		}
	}
}

func (o *options) offerTool(toolType []byte) {
	o.browses = o.browses || hasPrefix(toolType, "web_search", "web_fetch")
	for start, use := range toolsByType {
		if hasPrefix(toolType, start) {
			o.uses[use]++
		}
	}
}

func (o *options) answerIn(modality []byte) {
	o.speaks = o.speaks || bytes.EqualFold(modality, []byte("audio"))
	o.draws = o.draws || bytes.EqualFold(modality, []byte("image"))
}

// isSound takes a media type, or the start of a data URL.
func isSound(declared []byte) bool {
	return hasPrefix(bytes.ToLower(declared[:min(len(declared), len("data:audio/"))]), "audio/", "video/", "data:audio/", "data:video/")
}

// merge adds another call of a batch.
func (o *options) merge(call *options) {
	o.uses = o.uses.plus(call.uses)
	o.hears, o.speaks, o.draws = o.hears || call.hears, o.speaks || call.speaks, o.draws || call.draws
}

func (t Target) isSpeech() bool { return strings.HasSuffix(t.path, "/audio/speech") }

func (t Target) isTranscription() bool {
	return strings.HasSuffix(t.path, "/audio/transcriptions") || strings.HasSuffix(t.path, "/audio/translations")
}

// isLive reports whether the path is that of a spoken conversation, in which sound needs no asking for.
func (t Target) isLive() bool {
	return IsRealtime(t.path) || strings.Contains(t.path, "BidiGenerateContent")
}

// IsRealtime reports whether a path is that of OpenAI's Realtime API, whose messages say when they use sound.
func IsRealtime(path string) bool {
	return strings.HasSuffix(strings.TrimSuffix(path, "/"), "/realtime")
}

// Asked is the part of [Estimate.Usage] that must have a price. That leaves out Realtime's speech, which is only a guess.
func (e Estimate) Asked() Usage {
	u := e.Usage()
	if IsRealtime(e.target.path) {
		u.Output, u.AudioOutput = u.AudioOutput, 0
	}
	return u
}

// A Likeness groups the calls to which a provider would apply the same settings of its own, such as a default tier.
type Likeness struct {
	Model string
	// Indirect says that the call offers a tool or names something stored, so it may use more than other calls to its model.
	Indirect bool
	// All sessions are alike, since a message need not name its model. So are all jobs.
	Session, Job bool
}

// Likeness is that of a call which is settled when it ends.
func (e Estimate) Likeness() Likeness {
	if e.target.isLive() {
		return Likeness{Session: true}
	}
	return Likeness{Model: strings.ToLower(e.model), Indirect: e.refers || e.uses != Uses{}.OfOneCall()}
}

// StartsJob reports whether the request asks for a batch or a background response.
func (e Estimate) StartsJob() bool {
	return e.InBackground() || strings.HasSuffix(e.target.path, "/batches")
}

// withPrompt gives a usage the request's prompt, with its text at so many bytes to a token.
func (e *Estimate) withPrompt(u Usage, bytesEach int64) Usage {
	u.Input = divideUp(e.promptBytes, bytesEach) + e.mediaTokens
	switch media := max(e.mediaTokens, 1); { // a file may be sent by its ID
	case e.hears:
		move(media, &u.Input, &u.AudioInput)
	case e.target.task == draw && !strings.HasSuffix(e.target.path, "/generations"):
		move(media, &u.Input, &u.ImageInput)
	}
	return u
}

// Usage is what to reserve: the prompt, all the output asked for, and one use of each tool.
func (e Estimate) Usage() Usage {
	if e.target.task == look {
		return Usage{Input: 1} // so that a spent budget refuses it
	}
	u := e.withPrompt(Usage{Model: e.model, Output: e.output, Uses: e.uses}, bytesPerToken)
	e.terms.applyTo(&u)
	if e.calls > 0 { // the mean will do for a reservation
		u.Context, u.Uses[Call] = divideUp(u.prompt(), e.calls), e.calls
	}
	switch {
	case e.speaks && e.draws:
		u.Output, u.AudioOutput, u.ImageOutput = 0, u.Output, 1
	case e.speaks:
		u.Output, u.AudioOutput = 0, max(u.Output, 1)
	case e.draws:
		u.Output, u.ImageOutput = 0, u.Output
	}
	return u.clamped()
}

// withImplied adds what the request settles, and a response need not say: a fee that is
// certain, and the kind of the tokens in a call that has just one kind of input or output.
func (e *Estimate) withImplied(u Usage) Usage {
	switch {
	case e.searches:
		u.Uses[WebSearch] = 1
	case e.uses[Image] > 0:
		if u.ImageOutput == 0 {
			move(u.Output, &u.Output, &u.ImageOutput)
		}
		u.Uses[Image] = e.uses[Image]
	case e.target.isSpeech():
		move(u.Output, &u.Output, &u.AudioOutput)
		u.Uses[Character] = e.uses[Character]
	case e.target.isTranscription() && u.AudioInput == 0:
		move(u.Input, &u.Input, &u.AudioInput)
	}
	return u
}
