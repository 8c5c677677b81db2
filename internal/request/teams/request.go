package teams

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/llmusage"
)

// formAhead is how much of a form is checked before the provider is called. Of JSON, it is [bodyfield.MaxLimit].
const formAhead = 1 << 20

// maxEchoed bounds the memory for the IDs in a request's tools.
const maxEchoed = 256

// plainJSON are the values of Content-Type that are passed on as they came.
var plainJSON = []string{"application/json", "", "application/json; charset=utf-8", "application/json;charset=utf-8"}

// A Call is one request of a team, which [Account.Check] has passed so far.
type Call struct {
	// Path and Query are the request's, without seals.
	Path, Query string
	// Body is nil if the body goes to the provider as it came.
	Body *Body

	account *Account
	team    string
	use     use
	// sharedPath says that nothing is refused or sealed. The team's own seals are still removed.
	sharedPath bool
	google     bool
	// ownItems says that items belong to one session or interaction, so that their IDs reach nothing else.
	ownItems bool
	rawBody  bool
	// inPath is the last ID in the path, with its seal, and mark is that seal's.
	inPath string
	mark   byte
	// borrows says that the path is that of a shared thing. The IDs in its answer are those of the team that made it.
	borrows   bool
	makesFile bool
	// ends is the key in madeTable of the file that is being deleted.
	ends string

	// The body sets these, perhaps while the answer is read.
	woken, holdsCalls atomic.Bool
	// tools has the IDs in its tools with their seals, by the IDs alone.
	tools     sync.Map
	toolCount atomic.Int32
}

// A Body is how a request's body changes on its way to the provider. It is sent unpacked.
type Body struct {
	// Length is -1 if it is not known.
	Length      int64
	ContentType string
	// Open reads the new body from the caller's. If a part that [Account.Check] has not seen is
	// refused, the read fails before that part, with a [*bodybuffer.Failure].
	Open func(io.Reader) io.Reader
}

// Check refuses a request that could reach what is not its team's. It reads the body, so call it while the gate decides.
// The length is the body's, or -1. Give an error to [Refusal].
func (a *Account) Check(ctx context.Context, r *stint.Request, length int64) (c *Call, err error) {
	c = &Call{account: a, team: teamOf(r.Identity), Path: r.Path, Query: r.Query}
	if llmusage.MayReachAnother(r) {
		return nil, forbidden("Stint cannot keep teams apart in a request that overrides its method or address, or whose path can be read in several ways.")
	}
	if c.sharedPath = listed(a.sharedPaths, r.Path); !c.sharedPath && r.Method != http.MethodOptions {
		if c.Path, err = c.openPath(ctx, r.Method, r.Path); err != nil {
			return nil, err
		}
		if c.OnlySocket() && len(r.Header("Upgrade")) == 0 {
			return nil, errList
		}
		for _, id := range r.Header(profileHeader) {
			if !listed(a.sharedIDs, id) {
				return nil, notFound(id)
			}
		}
	}
	if r.Query != "" {
		if c.Query, err = c.openQuery(ctx, r.Query); err != nil {
			return nil, err
		}
	}
	if length != 0 && !c.rawBody {
		err = c.checkBody(ctx, r, length)
	}
	return c, err
}

// OnlySocket says that a successful answer must be withheld, unless it opens a WebSocket.
func (c *Call) OnlySocket() bool { return c.use == converses }

func (c *Call) checkBody(ctx context.Context, r *stint.Request, length int64) (err error) {
	contentType, packed := strings.Join(r.Header("Content-Type"), ","), bodyfield.IsEncoded(r)
	if c.sharedPath && (packed || !strings.HasPrefix(contentType, "application/json")) {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the rest of the body is read after the gate has answered
	// With another type or charset, a provider could find fields in the text of JSON's strings.
	body := Body{Length: length, ContentType: "application/json"}
	open := func(from io.Reader) io.Reader { return &walked{from: from, walker: c.checker(ctx, document)} }
	limit, isForm := bodyfield.MaxLimit, false
	if contentType != body.ContentType {
		kind, params, _ := mime.ParseMediaType(contentType) // if it is broken, the body must be JSON
		if isForm = kind == "multipart/form-data"; isForm {
			body.ContentType, open = c.formOpener(ctx, params["boundary"])
			body.Length, limit = -1, formAhead
		}
	}

	same := false
	bodyfield.Decode(r, limit, func(data []byte, problem *bodyfield.Unclear) {
		whole := problem == nil
		switch {
		case !whole && (packed || problem.Status != http.StatusRequestEntityTooLarge):
			err = refusal(stint.CodeUnclearBody, problem.Status, "%s", problem.Message)
		case isForm && whole:
			body.Length, err = io.Copy(io.Discard, open(bytes.NewReader(data)))
		case !isForm:
			var changes bool
			if changes, err = c.checkJSON(ctx, data, whole); whole {
				body.Length, same = int64(len(data)), !changes && slices.Contains(plainJSON, strings.ToLower(contentType))
			}
		}
	})
	if err != nil || same {
		return err
	}
	if body.Open = open; packed {
		body.Open = func(from io.Reader) io.Reader { return open(Unpacked(from)) }
	}
	c.Body = &body
	return nil
}

func explained(err error) error {
	if errors.Is(err, errSyntax) || errors.Is(err, errDepth) {
		return unreadable("the body %v", err)
	}
	return err
}

// Message checks a whole message that the team sends on a WebSocket. Given a reader of the same
// bytes, it returns one without the seals, and of the same length.
func (c *Call) Message(ctx context.Context, data []byte, same io.Reader) (io.Reader, error) {
	if changes, err := c.checkJSON(ctx, data, true); !changes || err != nil {
		return same, err
	}
	return &walked{from: same, walker: c.checker(ctx, document)}, nil
}

// checkJSON checks a document or its start, and reports whether that has seals to remove.
func (c *Call) checkJSON(ctx context.Context, data []byte, whole bool) (changes bool, err error) {
	w := c.checker(ctx, document)
	w.dry = true
	if _, err = w.feed(nil, data); err == nil && whole {
		_, err = w.end(nil)
	}
	return w.changed, explained(err)
}

// A checker is the [visitor] of a request.
type checker struct {
	*Call
	ctx context.Context
	// failed says that a seal did not open on a shared path. No more are tried, as each may ask the store.
	failed bool
}

func (c *Call) checker(ctx context.Context, s syntax) *walker {
	if c.sharedPath {
		s = loose
	}
	return newWalker(&checker{Call: c, ctx: ctx}, s)
}

func (c *checker) roleAt(w *walker) role {
	path := w.path
	last := bytes.LastIndexByte(path, '.')
	if last < 0 || w.syntax == lines && !bytes.HasPrefix(path, []byte("$.body.")) {
		return noRole
	}
	parent := bytes.LastIndexByte(path[:last], '.') + 1 // at the top, that is $
	r := inRequests[string(path[parent:])]
	if r == noRole && parent == len("$.") {
		r = inRequests[string(path)]
	}
	if r == noRole {
		r = inRequests[string(path[last+1:])]
	}
	if r == noRole || isVariable(path[:last]) || r == anItem && c.ownItems || r == chosenID && c.use <= chats {
		return noRole
	}
	return r
}

// isVariable takes the path to a value's parent. That may be a variable which the caller has named "variables".
func isVariable(parent []byte) bool {
	above, found := bytes.CutSuffix(parent, []byte(namedByCaller))
	return found && !bytes.HasSuffix(above, []byte(namedByCaller))
}

func (c *checker) other(r role, first byte) error {
	switch {
	case r == noRole || r == ownData || first == 'n' || r == wakes && first == 'f' || c.sharedPath:
	case r == wakes:
		c.woken.Store(true)
	case r != toolType && first != '{' && first != '[':
		return unreadable("one of them is not a string")
	}
	return nil
}

func (c *checker) text(w *walker, r role, value string) (string, error) {
	if c.sharedPath && (c.failed || Bare(value) == value) {
		return value, nil
	}
	bare, err := c.check(w, r, value)
	if c.failed = err != nil; c.failed && c.sharedPath {
		return value, nil
	}
	return bare, err
}

func (c *checker) check(w *walker, r role, value string) (string, error) {
	switch {
	case r == wakes, r == toolType && value != "function" && value != "custom":
		c.woken.Store(true)
		return value, nil
	case r == noRole, r == ownData, r == toolType, slices.Contains(keywords, value), r == aLink && isPublic(value, w.path),
		r == aSkill && !strings.Contains(strings.ToLower(value), customSkill) && Bare(value) == value:
		return value, nil
	case r == chosenID:
		return "", forbidden("The provider must choose the ID of a new thing, since all teams are one account to it. Leave out %s.", w.path[len("$."):])
	case r == anItem && len(w.stack) > 0 && madeUpItem.MatchString(value):
		w.top().ifBare = notFound(value)
		return value, nil
	case len(value) > maxWord/2:
		return "", notFound(value)
	}
	bare, mark, err := c.open(c.ctx, value, false)
	if err == nil && r == batchInput && mark != markInput && mark != markShared {
		return "", forbidden("Stint has not checked the calls in this file. Upload it in one piece to /files, with the purpose batch, and use the ID from that answer.")
	}
	if c.woken.Store(true); err == nil && bytes.HasPrefix(w.path, []byte("$.tools.")) {
		if _, known := c.tools.Load(bare); !known && c.toolCount.Add(1) <= maxEchoed {
			c.tools.Store(bare, value)
		}
	}
	return bare, err
}

func isPublic(link string, path []byte) bool {
	if strings.HasPrefix(link, "data:") {
		return true
	}
	if plain, err := url.PathUnescape(link); err == nil {
		link = plain
	}
	atGoogle := bytes.HasSuffix(path, []byte("uri")) || Bare(link) != link
	return !privateLink.MatchString(link) && (!atGoogle || !googleFile.MatchString(link))
}

// walked reads JSON through a walker.
type walked struct {
	from   io.Reader
	walker *walker
	// failed, if set, takes the walker's error, and the text then goes on unchanged.
	failed *error

	out   []byte
	given int
	err   error
}

func (r *walked) Read(dst []byte) (int, error) {
	for r.given == len(r.out) && r.err == nil && len(dst) > 0 {
		if r.failed != nil && *r.failed != nil {
			return r.from.Read(dst)
		}
		var n int
		var err error
		n, r.err = r.from.Read(dst)
		r.given = 0
		if r.out, err = r.walker.feed(r.out[:0], dst[:n]); err == nil && errors.Is(r.err, io.EOF) {
			r.out, err = r.walker.end(r.out)
		}
		if err != nil && r.failed != nil {
			*r.failed = err
		} else if err != nil {
			r.out, r.err = nil, explained(err)
		}
	}
	n := copy(dst, r.out[r.given:])
	if r.given += n; r.given < len(r.out) {
		return n, nil
	}
	return n, r.err
}

// Unpacked undoes gzip. It reads nothing until it is read.
func Unpacked(packed io.Reader) io.Reader { return &unpacker{packed: packed} }

type unpacker struct {
	packed io.Reader
	reader *gzip.Reader
}

func (u *unpacker) Read(dst []byte) (n int, err error) {
	if u.reader == nil {
		if u.reader, err = gzip.NewReader(u.packed); err != nil {
			return 0, err
		}
	}
	return u.reader.Read(dst)
}
