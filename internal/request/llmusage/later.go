package llmusage

import (
	"cmp"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/stint/stint"
)

// These tests restrict a caller, so they take any spelling of a path that a server might. Those
// of endpoints.go make a call free, and take only the plain one.

// unbillable are the calls whose work has no count of tokens that Stint could fetch. Each is the end of a POST's path.
var unbillable = []struct {
	what      string
	paths     *regexp.Regexp
	anthropic bool // its paths are too common to go by alone
}{
	{what: "A video", paths: pathsEnding(`videos videos/edits videos/extensions videos/generations videos/*/remix video/generations/jobs async-invoke *:predictLongRunning`)},
	{what: "Fine-tuning", paths: pathsEnding(`fine_tuning/jobs tunedModels tuningJobs model-customization-jobs`)},
	// Their usage is only in files of results, which may go to the caller's own bucket.
	{what: "A batch of this kind", paths: pathsEnding(`*:batchGenerateContent *:asyncBatchEmbedContent batchPredictionJobs model-invocation-job`)},
	// A caller can read a run's messages, and delete the usage with the thread.
	{what: "A run", paths: pathsEnding(`threads/runs threads/*/runs evals/*/runs`)},
	{what: "An agent's session", paths: pathsEnding(`v1/sessions v1/sessions/*/events v1/deployments v1/deployments/*/run v1/dreams`), anthropic: true},
	// The caller gets a key or a connection of its own.
	{what: directSession, paths: pathsEnding(`realtime/client_secrets realtime/sessions realtime/transcription_sessions
		realtime/*/client_secrets realtimeapi/sessions realtime/calls realtime/calls/*/accept chatkit/sessions v1alpha/auth_tokens v1beta/auth_tokens`)},
}

const directSession = "A session that goes straight to the provider"

var (
	batchPaths      = pathsEnding("batches")
	backgroundPaths = pathsEnding("responses interactions")
	jobPaths        = pathsEnding("responses/* interactions/* batches/*")
	filePaths       = pathsEnding("files/*")
	storagePaths    = pathsEnding(`vector_stores vector_stores/* vector_stores/*/files vector_stores/*/file_batches containers
		cachedContents cachedContents/*`)
)

func pathsEnding(list string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)/(?:` + strings.ReplaceAll(strings.Join(strings.Fields(list), "|"), "*", "[^/]+") + `)$`)
}

var pathParameters = regexp.MustCompile(`;[^/]*`)

// plainPath undoes what a server may pass over in a path.
func plainPath(raw string) string {
	if decoded, err := url.PathUnescape(raw); err == nil {
		raw = decoded
	}
	if strings.ContainsAny(raw, `;\`) {
		raw = pathParameters.ReplaceAllString(strings.ReplaceAll(raw, `\`, "/"), "")
	}
	raw = path.Clean(raw)
	return raw[max(len(raw)-2*maxID, 0):] // only its end is tested
}

// everydayEnds spare most calls the patterns above.
var everydayEnds = []string{"/completions", "/messages", "/embeddings"}

// Later is what a request's path says of work that goes on after the response.
type Later struct {
	// Unbillable names the work, as in "A video", if nothing could show what it costs.
	Unbillable string
	// Stores says that it makes, fills or prolongs something that the provider bills by time.
	Stores bool
	// Batch says that it starts one, and MayGoOn that it starts a job if its body asks to.
	Batch, MayGoOn bool
	// Deletes is the ID of what it deletes, if that may be a job, or if IsFile is set the results of one.
	Deletes string
	IsFile  bool
}

// LaterOf reads no body.
func LaterOf(r *stint.Request) (l Later) {
	plain := plainPath(r.Path)
	for _, end := range everydayEnds {
		if strings.HasSuffix(plain, end) {
			return l
		}
	}
	disguised := overrides(r)
	if disguised || strings.EqualFold(r.Method, http.MethodDelete) {
		if l.IsFile = filePaths.MatchString(plain); l.IsFile || jobPaths.MatchString(plain) {
			l.Deletes = path.Base(plain)
		}
	}
	posts := disguised || strings.EqualFold(r.Method, http.MethodPost)
	l.Stores = (posts || strings.EqualFold(r.Method, http.MethodPatch)) && storagePaths.MatchString(plain)
	if !posts {
		return l
	}
	if l.MayGoOn = backgroundPaths.MatchString(plain); l.MayGoOn {
		return l
	}
	if strings.HasPrefix(strings.ToLower(firstLine(r, "Content-Type")), "application/sdp") { // WebRTC
		l.Unbillable = directSession
	}
	l.Batch = batchPaths.MatchString(plain)
	l.Unbillable = cmp.Or(l.Unbillable, unbillableAt(plain, len(r.Header("Anthropic-Version")) > 0))
	return l
}

func unbillableAt(plain string, toAnthropic bool) (what string) {
	for _, row := range unbillable {
		if (toAnthropic || !row.anthropic) && row.paths.MatchString(plain) {
			return row.what
		}
	}
	return ""
}
