package llmusage

import (
	"bytes"
	"regexp"
)

// Each event of a chat stream begins with the same members, which are two thirds of its bytes. To
// read them again would change nothing, so they are compared and skipped. The rest of nearly every
// event is a few words in a fixed frame, which is compared too. See BenchmarkAPieceOfAStream, and bench/llm.
var repeatedMembers = regexp.MustCompile(
	`^data: ?\{(?: ?"(?:id|object|created|model|service_tier|system_fingerprint)": ?(?:"[\w./:@-]*"|\d+|null),)+`)

const (
	maxEventHead = 512
	// maxHeadSearches bounds the work on a stream whose events do not begin alike.
	maxHeadSearches = 3
)

// An eventHead is how the last event of a stream began, if it was with [repeatedMembers].
type eventHead struct {
	text     []byte
	searches int
}

// feed gives the scanner of a reply a piece of an event stream, less what can be read by comparing it.
func (h *eventHead) feed(s *scanner, r *reply, data []byte) {
	for len(data) > 0 {
		switch {
		case s.depth > 0 || data[0] == ':': // the rest of an event, or a comment
		case len(h.text) > 0 && bytes.HasPrefix(data, h.text):
			data = data[len(h.text):]
			if size, rest, ok := cutWords(data); ok {
				r.endEvent(event{textBytes: size, textPieces: min(size, 1)})
				data = rest
				continue
			}
			s.punctuation('{')
		case len(data) < len(h.text) && bytes.HasPrefix(h.text, data): // the piece ends within the head
		case h.searches < maxHeadSearches:
			h.text = append(h.text[:0], repeatedMembers.Find(data[:min(len(data), maxEventHead)])...)
			h.searches++
		default:
			h.text = nil
		}
		end := len(data)
		if i := bytes.Index(data, []byte("\n\n")); i >= 0 && (len(h.text) > 0 || h.searches < maxHeadSearches) {
			end = i + 2
		}
		s.feed(data[:end])
		data = data[end:]
	}
}

// cutWords reads the rest of an event that has only text, with no escapes, as OpenAI frames it.
func cutWords(data []byte) (size int64, rest []byte, ok bool) {
	skip := func(text string) bool {
		found := len(data) >= len(text) && string(data[:len(text)]) == text
		if found {
			data = data[len(text):]
		}
		return found
	}
	skipWord := func() (n int) {
		for n < len(data) && n < maxWord && classOf[data[n]] != endsRun {
			n++
		}
		data = data[n:]
		return n
	}
	if !skip(`"choices":[{"index":0,"delta":{"content":"`) {
		return 0, nil, false
	}
	size = int64(skipWord())
	if !skip(`"},"logprobs":null,"finish_reason":null}]`) && !skip(`"},"finish_reason":null}]`) {
		return 0, nil, false
	}
	skip(`,"usage":null`)
	end := "}\n\n"
	if skip(`,"obfuscation":"`) {
		skipWord()
		end = "\"}\n\n"
	}
	ok = skip(end)
	return size, data, ok
}
