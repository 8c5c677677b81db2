package teams

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Sealer puts a team's seal on the IDs in a successful answer: JSON, lines of it, or an event stream.
type Sealer struct {
	call   *Call
	walker *walker
	out    []byte
	// A stream repeats its item's ID in each event.
	lastID, lastSealed string
}

// Sealer is for a successful answer. It is nil if that has nothing to seal, as with a plain chat.
func (c *Call) Sealer() *Sealer {
	c.forgetDeleted()
	if c.use == calls || c.borrows || c.use == chats && !c.woken.Load() || c.use == converses && c.ownItems || c.use == downloads && c.mark != markOutput {
		return nil
	}
	s := &Sealer{call: c}
	s.walker = newWalker(s, loose)
	return s
}

// Seal takes the next piece, and returns what to send. That is valid until the next call. After
// the last piece, it is ready for another answer.
func (s *Sealer) Seal(piece []byte, last bool) []byte {
	s.out, _ = s.walker.feed(s.out[:0], piece) // with this syntax and visitor, nothing fails
	if last {
		s.out, _ = s.walker.end(s.out)
	}
	return s.out
}

func (s *Sealer) roleAt(w *walker) role {
	if s.call.google {
		return inGoogleAnswers[string(w.path)]
	}
	return inAnswers[string(w.path)]
}

func (*Sealer) other(role, byte) error { return nil }

func (s *Sealer) text(_ *walker, r role, value string) (string, error) {
	mark := byte(markPlain)
	switch {
	case r == resultsLink:
		return s.call.resultsPath(value), nil
	case r == echoed:
		if sent, ok := s.call.tools.Load(value); ok {
			return sent.(string), nil
		}
		return value, nil
	case value == s.lastID:
		return s.lastSealed, nil
	case r == batchInput, s.call.holdsCalls.Load():
		mark = markInput
	case r == batchOutput:
		mark = markOutput
	}
	s.lastID, s.lastSealed = value, s.call.seal(value, mark)
	return s.lastSealed, nil
}

func (c *Call) seal(value string, mark byte) string {
	collection, id := splitName(value)
	switch {
	case slices.Contains(keywords, id) || listed(c.account.sharedIDs, id):
		return value
	case id == Bare(c.inPath):
		return collection + c.inPath
	case mark == markPlain:
		mark = c.markOf(id)
	}
	return value + string(c.account.sealOf(c.team, id, mark))
}

// resultsPath turns the address of a batch's results into a path, before which an SDK puts its base URL.
func (c *Call) resultsPath(link string) string {
	address, err := url.Parse(link)
	if err != nil {
		return link
	}
	batch, isResults := strings.CutSuffix(address.Path, "/results")
	if !isResults {
		return link
	}
	batches, id := path.Split(batch)
	return batches + c.seal(id, markPlain) + "/results"
}

// Header returns the value to send for one of the answer's headers. Google tells an SDK where to go on with
// an upload. That must be the gateway, at scheme and host, or the file's ID would reach the team with no seal.
func (c *Call) Header(name, value, scheme, host string) string {
	if c.use != uploads || !slices.Contains(uploadHeaders, name) {
		return value
	}
	address, err := url.Parse(value)
	if err != nil {
		return value
	}
	query := address.Query()
	query.Set(uploadParameter, c.seal(query.Get(uploadParameter), markPlain))
	return scheme + "://" + host + address.EscapedPath() + "?" + query.Encode()
}
