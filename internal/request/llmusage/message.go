package llmusage

import (
	"bytes"
	"net/url"
	"regexp"
	"strings"
)

// A MessageKind is what a message of a WebSocket does to the calls on it.
type MessageKind uint8

// The kinds of a server's message.
const (
	// Output is part of an answer, or anything that is not known to be something else.
	Output MessageKind = iota
	// Aside is about the session, and no model wrote it.
	Aside
	// Start begins an answer, and End finishes one.
	Start
	End
	// Failure refuses something that the caller sent.
	Failure
	// Report has usage, but is not an End: a transcription, or the end of a turn at Gemini.
	Report
)

var (
	kindsByType = map[string]MessageKind{
		"response.created": Start, "error": Failure,
		"response.done": End, "response.completed": End, "response.incomplete": End, "response.failed": End, "response.cancelled": End,
	}
	// asideTypes are OpenAI's, up to the first dot, and asideNames Gemini's.
	asideTypes = regexp.MustCompile(`^(session|transcription_session|conversation|input_audio_buffer|output_audio_buffer|rate_limits|mcp_list_tools|keepalive|ping|pong)(\.|$)`)
	asideNames = namesOf("setupComplete sessionResumptionUpdate goAway toolCallCancellation")

	// A session's model is named once: by OpenAI's server, or by Gemini's caller.
	sessionModel, setupModel, setupComplete = parsePlace("session.model"), parsePlace("setup.model"), parsePlace("setupComplete")

	// Realtime transcribes what the caller says with a model of its own.
	transcriberPlaces = placesOf(map[bool]string{true: "session.audio.input.transcription.model session.input_audio_transcription.model"})

	// Realtime takes the caller's speech in these. The others list the forms in which a session, or one answer, is to reply.
	speechPlaces = placesOf(map[bool]string{true: "audio item.content.audio response.input.content.audio"})
	sessionForms = placesOf(map[bool]string{true: under("session", "modalities output_modalities")})
	answerForms  = placesOf(map[bool]string{true: under("response", "modalities output_modalities")})

	socketPaths = regexp.MustCompile(`(?i)responses|realtime|BidiGenerateContent`)
)

// MayBeSocket reports whether a provider might serve a model over a WebSocket at this path.
func MayBeSocket(path string) bool {
	decoded, err := url.PathUnescape(path)
	return err != nil || socketPaths.MatchString(decoded)
}

// InSession has a call priced by its session's model, whatever it asked for, unless its response names one.
func (m *Meter) InSession(model string) { m.estimate.model = model }

// A Message reads one message of a WebSocket in pieces, in fixed memory. Its zero value is ready.
type Message struct {
	scanner scanner
	kind    MessageKind
	model   string
	session string
	setups  []string // the models of its first two setups

	transcriber string
	// sessionForm and answerForm are how a Realtime message has the model reply.
	sessionForm, answerForm replyForm
	hasSpeech               bool

	typed, creates, namesModel, hasUsage, acceptsSetup bool
}

// Feed takes the next piece.
func (m *Message) Feed(piece []byte) {
	m.scanner.listener = m
	m.scanner.feed(piece)
}

// Reset makes it ready for another message.
func (m *Message) Reset() {
	*m = Message{scanner: scanner{word: stringValue{start: m.scanner.word.start[:0]}}}
}

// Kind is that of a server's message, as far as it has been read.
func (m *Message) Kind() MessageKind {
	if m.hasUsage && (m.kind == Output || m.kind == Aside) {
		return Report
	}
	return m.kind
}

// Apart reports whether the usage in a [Report] is for work beside any answer under way, as a transcription's is.
func (m *Message) Apart() bool { return m.kind == Aside }

// Model is the one that a server's message names, if any.
func (m *Message) Model() string { return m.model }

// Setup is the model that a caller's message asks for as its session's, if it names just one.
func (m *Message) Setup() string {
	if len(m.setups) != 1 {
		return ""
	}
	return m.setups[0][strings.LastIndexByte(m.setups[0], '/')+1:] // without "models/", as a response names it
}

// Session is the model that a server's message says the session runs, if any, given the caller's [Message.Setup].
func (m *Message) Session(setup string) string {
	if m.acceptsSetup {
		return setup
	}
	return m.session
}

// Transcriber is the model that a server's message says will transcribe the caller's speech, if any.
func (m *Message) Transcriber() string { return m.transcriber }

// Asks reports whether a caller's message asks a model for an answer: it is OpenAI's
// response.create, or has no type and names a model, as the body of a request does.
func (m *Message) Asks() bool { return m.creates || !m.typed && m.namesModel }

func (m *Message) text(path []string, value *stringValue) {
	if len(path) > 2 && last(path) != "model" && last(path) != "audio" {
		return
	}
	at := placeOf(path)
	switch {
	case speechPlaces[at]:
		m.hasSpeech = true
	case sessionForms[at]:
		m.sessionForm = max(m.sessionForm, formNamed(value.start))
	case answerForms[at]:
		m.answerForm = max(m.answerForm, formNamed(value.start))
	case transcriberPlaces[at]:
		m.transcriber = modelName(value.start)
	case at == sessionModel:
		m.session = modelName(value.start)
	case at == setupModel && len(m.setups) < 2:
		m.setups = append(m.setups, modelName(value.start))
	}
	switch labels[at] {
	case eventType:
		m.typed, m.creates = true, m.creates || bytes.Equal(value.start, []byte("response.create"))
		if m.kind = kindsByType[string(value.start)]; m.kind == Output && asideTypes.Match(value.start) {
			m.kind = Aside
		}
	case answeringModel:
		m.model, m.namesModel = modelName(value.start), m.namesModel || len(path) == 1
	default:
	}
}

func (m *Message) literal(path []string, value []byte) {
	at := placeOf(path)
	m.hasUsage = m.hasUsage || (len(slotsByPlace[at]) > 0 || labels[at] == recordedSeconds) && parseCount(value) > 0
}

func (m *Message) endObject(depth int) {
	if depth == 2 && asideNames[m.scanner.path[0]] {
		m.kind, m.acceptsSetup = Aside, m.scanner.path[0] == setupComplete.names[0]
	}
}
