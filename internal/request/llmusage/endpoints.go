package llmusage

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
)

// A task is what a call asks of a provider, by its method and path.
type task uint8

const (
	// generate is any call that is not known to be something else.
	generate task = iota
	// embed has no output to pay for: an embedding, a ranking or speech.
	embed
	draw
	// relabel changes a stored completion, and gets it back with its old usage.
	relabel
	// look has no body and no query, so it has no prompt. It may yet stream the answer to an earlier call.
	look
	// manage runs no model. In case the upstream takes the path for one that does, output is still charged.
	manage
	// fetch gets back something stored, whose usage is not this call's.
	fetch
	// follow is a fetch of work that may end later, and followResults one with a line for each of its calls.
	follow
	followResults
)

func (t task) free() bool { return t >= manage }

// endpoints are the ends of paths. A * is one segment, and the first is the work's
// ID under follow. GET stands for any method that has no body, and POST for the
// others. The first match wins.
var endpoints = parseEndpoints([]endpointRow{
	{embed, "POST", `embeddings embed rerank moderations audio/speech cachedContents :embedContent :batchEmbedContents`},
	{draw, "POST", `images/generations images/edits images/variations`},
	{relabel, "POST", `chat/completions/*`},
	{manage, "POST", `messages/count_tokens responses/input_tokens model/*/count-tokens :countTokens :computeTokens
		tokenize detokenize api/show api/pull api/push api/copy api/create api/blobs/* api/delete
		files files:register uploads uploads/*/parts uploads/*/complete uploads/*/cancel cachedContents/*
		vector_stores vector_stores/* vector_stores/*/file_batches containers skills skills/*/versions
		conversations/*/items assistants assistants/*`},
	{followResults, "GET", `messages/batches/*/results`},
	{follow, "GET", `responses/* batches/* interactions/* runs/* videos/*`},
	{follow, "CANCEL", `responses/*/cancel batches/*/cancel interactions/*/cancel runs/*/cancel`},
	{fetch, "GET", `files/*/content videos/*/content chat/completions/* chat/completions/*/messages cachedContents/* responses/*/input_items`},
	{manage, "GET", `models models/* files files/* batches chat/completions cachedContents videos
		vector_stores vector_stores/* vector_stores/*/file_batches/* containers containers/* skills skills/*
		v1/conversations/* conversations/*/items conversations/*/items/* assistants assistants/*
		fine_tuning/jobs fine_tuning/jobs/* fine_tuning/jobs/*/events api/tags api/ps api/version api/blobs/* health metrics`},
})

// Before a free endpoint, one of these would let a server that routes by prefix run a model.
var generatingSegments = strings.Fields("chat completion completions messages responses generate embed embeddings invoke converse interactions")

// Each of these asks a server to take the request for another.
var disguiseHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

type endpointRow struct {
	task          task
	method, paths string
}

type endpoint struct {
	task     task
	method   string
	segments []string
}

func parseEndpoints(rows []endpointRow) (list []endpoint) {
	for _, row := range rows {
		for path := range strings.FieldsSeq(row.paths) {
			list = append(list, endpoint{row.task, row.method, strings.Split(path, "/")})
		}
	}
	return list
}

// A Target is what a request's method and path say of it. Its body is not read.
type Target struct {
	task task
	path string
	id   string // of the stored thing that the path names
	// unclear says that servers might read the path in different ways.
	unclear bool
}

// TargetOf takes a request for a generation unless every server would take it for something else.
func TargetOf(r *stint.Request) Target {
	var room [12]string
	t := Target{path: strings.TrimSuffix(r.Path, "/")}
	segments := slices.AppendSeq(room[:0], strings.SplitSeq(t.path, "/"))[1:]
	if t.path != "" && t.path[0] != '/' || slices.ContainsFunc(segments, isUnclear) {
		return Target{unclear: true}
	}
	bodiless := !bodybuffer.Unread(r) && r.Method != http.MethodPost && r.Method != http.MethodPut && r.Method != http.MethodPatch
	for i := range endpoints {
		e := &endpoints[i]
		from := len(segments) - len(e.segments)
		if from < 0 || !e.fits(segments[from:]) || !e.takes(r, bodiless) {
			continue
		}
		if e.task.free() && (isDisguised(r) || !plainPrefix(segments[:from], e)) {
			return t
		}
		if t.task = e.task; slices.Contains(e.segments, "*") {
			t.id = segments[from+slices.Index(e.segments, "*")]
		}
		return t
	}
	if bodiless && r.Query == "" && !isDisguised(r) {
		t.task = look
	}
	return t
}

// Free reports whether the call runs no model.
func (t Target) Free() bool { return t.task.free() }

// Plain reports whether all servers read the path alike, and it is short enough to keep.
func (t Target) Plain() bool {
	return !t.unclear && len(t.path) <= maxJobPath && !strings.Contains(t.path, "%")
}

// Follows reports whether the response may show the usage of a [Job].
func (t Target) Follows() bool { return t.task >= follow }

func (e *endpoint) fits(segments []string) bool {
	for i, want := range slices.Backward(e.segments) {
		verb := want[0] == ':' && strings.HasSuffix(segments[i], want) && strings.Count(segments[i], ":") == 1
		anything := want == "*" && (e.method == "GET" || !strings.Contains(segments[i], ":"))
		if !verb && !anything && segments[i] != want {
			return false
		}
	}
	return true
}

func (e *endpoint) takes(r *stint.Request, bodiless bool) bool {
	if e.method == "CANCEL" { // a POST with nothing in it, or {}
		return r.Method == http.MethodPost && (!bodybuffer.Unread(r) || slices.Equal(r.Header("Content-Length"), []string{"2"}))
	}
	return bodiless == (e.method == "GET")
}

// isUnclear reports whether servers differ on what a segment means, or on whether it is one.
func isUnclear(segment string) bool {
	if strings.Contains(segment, "%") { // Bedrock's models have escaped colons and slashes in their names
		segment, _ = url.PathUnescape(segment)
		return strings.ContainsAny(segment, "%?") || slices.ContainsFunc(strings.Split(segment, "/"), isUnclear)
	}
	return strings.Trim(segment, ".") == "" || strings.ContainsFunc(segment, func(c rune) bool { return c <= ' ' || c == ';' || c == '#' || c == '\\' })
}

func plainPrefix(prefix []string, e *endpoint) bool {
	if n := len(prefix); e.segments[0] == "batches" && n > 0 && prefix[n-1] == "messages" { // Anthropic's
		prefix = prefix[:n-1]
	}
	return !slices.ContainsFunc(prefix, func(segment string) bool {
		return strings.ContainsAny(segment, ":%") || slices.Contains(generatingSegments, strings.ToLower(segment))
	})
}

// MayReachAnother reports whether a server could take a request for one with another method or path.
func MayReachAnother(r *stint.Request) bool {
	for segment := range strings.SplitSeq(strings.Trim(r.Path, "/"), "/") { // Google's SDKs start a WebSocket's path with two slashes
		if r.Path != "/" && isUnclear(segment) {
			return true
		}
	}
	return overrides(r)
}

func isDisguised(r *stint.Request) bool { return overrides(r) || len(r.Header("Upgrade")) > 0 }

func overrides(r *stint.Request) bool {
	for pair := range strings.FieldsFuncSeq(r.Query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if name, err := url.QueryUnescape(name); err != nil || strings.Contains(strings.ToLower(name), "method") { // _method, $httpMethod
			return true
		}
	}
	return slices.ContainsFunc(disguiseHeaders, func(name string) bool { return len(r.Header(name)) > 0 })
}

// modelInPath fits the paths of Gemini, Bedrock and Azure. Bedrock's names may have slashes.
var modelInPath = regexp.MustCompile(`(?i)/models/([^/:]+):\w+$|/model/(.+)/(?:converse|invoke)[\w-]*$|/deployments/([^/]+)/`)

// model is the one that a request runs, given the one that its body names. A path's wins, as it does at the provider.
func (t Target) model(inBody string) string {
	if t.unclear {
		return ""
	}
	path, _ := url.PathUnescape(t.path) // TargetOf has checked it
	if folded := strings.ToLower(path); !strings.Contains(folded, "/model") && !strings.Contains(folded, "/deployments/") {
		return inBody
	}
	if found := modelInPath.FindStringSubmatch(path); found != nil {
		return modelName([]byte(strings.Join(found[1:], "")))
	}
	return inBody
}
