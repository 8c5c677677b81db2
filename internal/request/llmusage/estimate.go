// Package llmusage prices a call to a language model: an [Estimate] from the
// request, to reserve, and a [Meter] on the response, to settle.
//
// What it knows of providers is in tables: where each reports usage (dialects.go)
// and what else bears on the price (extras.go), how a request asks for that
// (options.go), which of their paths run no model (endpoints.go), which start
// work that ends later (later.go), and where they take encoded media (media.go).
package llmusage

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/edit"
)

const (
	// bodyLimit is how much of a request is read before it is admitted.
	bodyLimit = 8 << 20
	// bytesPerToken is about right for English.
	bytesPerToken = 4
	// defaultOutput is reserved for a request that sets no maximum.
	defaultOutput = 1024
	maxChoices    = 1024
)

// An Estimate is what a request says of its cost.
type Estimate struct {
	target      Target
	model       string
	promptBytes int64 // of text
	mediaTokens int64
	output      int64 // the most that it asks for, in tokens
	reasons     bool  // it asks for reasoning, which is billed but may not be shown
	background  bool
	calls       int64  // in a batch
	inputFile   string // that has a batch's calls
	bounded     bool   // it sets a maximum for its output
	partial     bool   // some of the body was not read
	refused     bool   // by [Estimate.VetRest]
	undecoded   bool
	stored      bool
	rest        *remainder
	options
	longest int64 // the tokens of the longest prompt in a batch's file
	// uncapped has one for each tool that a call in that file may use any number of times.
	uncapped Uses
	// unitemized says that a call in that file has a fee that its result will not show.
	unitemized bool
}

// EstimateOf reads a request, and its body unless the [Target] is free. It also
// narrows the request's Accept-Encoding to what a [Meter] can read.
func EstimateOf(r *stint.Request) Estimate {
	edit.AcceptOnlyGzip(r)
	target := TargetOf(r)
	if target.Free() || target.task == look {
		return Estimate{target: target}
	}
	var e Estimate
	bodyfield.Decode(r, bodyLimit, func(body []byte, problem *bodyfield.Unclear) {
		asked := &request{target: target}
		asked.readHeader(r)
		s := &scanner{listener: asked, objects: true, characters: target.isSpeech()}
		isJSON := asked.read(s, body, firstLine(r, "Content-Type"))
		if problem == nil {
			s.abandon()
			e = asked.estimate()
			return
		}
		e = estimateSoFar(s, asked)
		e.partial, e.undecoded = true, problem.Status == http.StatusUnsupportedMediaType
		e.extend(asked.size, parseCount([]byte(firstLine(r, "Content-Length"))))
		if held := bodybuffer.Of(r); held != nil && isJSON && len(body) == bodyLimit {
			e.rest = &remainder{scanner: s, asked: asked, skip: len(body), packed: bodyfield.IsEncoded(r)}
			held.Inspect(e.rest.inspect)
		}
	})
	if e.model == "" && strings.Contains(r.Query, "model=") && e.promptBytes == 0 { // as a Realtime socket names it
		if query, _ := url.ParseQuery(r.Query); len(query["model"]) == 1 {
			e.model = modelName([]byte(query.Get("model")))
		}
	}
	return e
}

// AwaitsModel reports whether the model is yet to be named: by a session, or in the part of the body that is unread.
func (e Estimate) AwaitsModel() bool { return e.model == "" && (e.target.isLive() || e.rest != nil) }

// InBackground reports whether the request asks for a response that goes on after its call.
func (e Estimate) InBackground() bool { return e.target.task == generate && e.background }

// Stored reports whether the answer comes all at once, and the provider keeps it where the caller can find it with no ID.
func (e Estimate) Stored() bool { return e.stored }

// Undecoded reports whether none of the body could be read, because of its Content-Encoding.
func (e Estimate) Undecoded() bool { return e.undecoded }

// Whole reports whether all of the request was read.
func (e Estimate) Whole() bool { return !e.partial }

// Bounded reports whether all of the request was read, and it sets a maximum for its output.
func (e Estimate) Bounded() bool { return e.bounded && !e.partial }

// HasCalls reports whether the request is a batch with its calls in it, as Anthropic's is.
func (e Estimate) HasCalls() bool { return isMessageBatch(e.target.path) }

func isMessageBatch(path string) bool { return strings.HasSuffix(path, "/messages/batches") }

// extend takes the unread part of a body to have as much text and media as the part that was read.
func (e *Estimate) extend(read, length int64) {
	if unread := length - read; unread > 0 {
		text := unread
		if read > 0 {
			text = int64(float64(unread) * float64(e.promptBytes) / float64(read))
		}
		e.promptBytes, e.mediaTokens = e.promptBytes+text, e.mediaTokens+(unread-text)/fileBytesPerToken
	}
}

// read takes the start of a body, and reports whether it gave that to the scanner.
func (r *request) read(s *scanner, body []byte, contentType string) (isJSON bool) {
	r.size = int64(len(body))
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	switch {
	case hasPrefix(bytes.TrimLeft(body, " \t\r\n\x00\xef\xbb\xbf\xfe\xff"), "{", "["): // some servers read JSON under any type
	case mediaType == "multipart/form-data":
		r.readForm(multipart.NewReader(bytes.NewReader(body), parameters["boundary"]))
		return false
	case isMediaType(mediaType):
		r.addFile(mediaType, r.size)
		return false
	}
	s.feed(body)
	return true
}

// readForm stops at a mistake, which leaves the rest as text.
func (r *request) readForm(form *multipart.Reader) {
	start := make([]byte, maxWord)
	for range 1000 {
		part, err := form.NextRawPart()
		if err != nil {
			return
		}
		n, _ := io.ReadFull(part, start)
		more, _ := io.Copy(io.Discard, part) // a part that is cut still counts
		if size := int64(n) + more; part.FileName() != "" {
			r.addFile(part.Header.Get("Content-Type"), size)
		} else {
			r.setting([]string{knownNames[part.FormName()]}, start[:n])
		}
	}
}

// addFile takes media that is not in base64.
func (r *request) addFile(mediaType string, size int64) {
	if kind := declaredKind([]byte(mediaType)); kind != textKind {
		r.hears = r.hears || isSound([]byte(mediaType))
		r.mediaBytes += size
		r.mediaTokens += tokensOf(kind, size*4/3)
	}
}

func firstLine(r *stint.Request, name string) string {
	if lines := r.Header(name); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

func divideUp(n, by int64) int64 { return (n + by - 1) / by }
