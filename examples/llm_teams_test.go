package examples_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

// A keeper is a provider that stores things. It answers 404 to an ID that it did not make, or that another provider did.
type keeper struct {
	t      *testing.T
	mu     sync.Mutex
	made   int
	things map[string]thing
}

type thing struct{ key, content string }

var keepersIDs = regexp.MustCompile(`thing-\w+`)

func (k *keeper) serve(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Team") == "sales" {
		k.t.Errorf("sales reached %s %s", r.Method, r.URL)
	}
	var from io.Reader = r.Body
	if file, _, err := r.FormFile("file"); err == nil {
		from = file
	}
	body, _ := io.ReadAll(from)
	k.mu.Lock()
	defer k.mu.Unlock()
	key := r.Header.Get("X-Api-Key") // only Anthropic's
	keep := func(content string) string {
		k.made++
		id := fmt.Sprint("thing-", k.made)
		k.things[id] = thing{key, content}
		return id
	}
	w.Header().Set("Content-Type", "application/json")
	for _, id := range keepersIDs.FindAllString(r.URL.Path+" "+string(body), -1) {
		if found, ok := k.things[id]; !ok || found.key != key {
			http.Error(w, `{"error":{"message":"no `+id+`"}}`, http.StatusNotFound)
			return
		}
	}
	const usage = `"usage":{"input_tokens":10,"output_tokens":10}`
	response := func(id string) string {
		return fmt.Sprintf(`{"id":%q,"object":"response","status":"completed","output":[{"id":%q,"type":"message","content":[]}],%s}`, id, keep(""), usage)
	}
	id := keepersIDs.FindString(r.URL.Path)
	switch call := r.Method + " " + keepersIDs.ReplaceAllString(r.URL.Path, "ID"); {
	case r.Method == http.MethodDelete:
		delete(k.things, id)
		fmt.Fprintf(w, `{"id":%q,"deleted":true}`, id)
	case call == "POST /v1/responses" && strings.Contains(string(body), `"stream":true`):
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"type\":\"response.created\",\"response\":%s}\n\ndata: {\"type\":\"response.completed\",\"response\":%[1]s}\n\n", response(keep("")))
	case call == "POST /v1/responses":
		fmt.Fprint(w, response(keep("")))
	case call == "GET /v1/responses/ID":
		fmt.Fprint(w, response(id))
	case call == "GET /v1/files/ID/content":
		fmt.Fprint(w, k.things[id].content)
	case call == "GET /v1/batches/ID":
		fmt.Fprintf(w, `{"id":%q,"status":"completed","output_file_id":%q,%s}`, id, keep(`{"response":{"body":`+response(keep(""))+`}}`), usage)
	case call == "GET /v1/messages/batches/ID":
		fmt.Fprintf(w, `{"id":%q,"processing_status":"ended","results_url":"https://provider.invalid%s/results"}`, id, r.URL.Path)
	case call == "GET /v1/messages/batches/ID/results":
		fmt.Fprintf(w, `{"custom_id":"1","result":{"type":"succeeded","message":{%s}}}`+"\n", usage)
	case path.Base(call) == "batches":
		fmt.Fprintf(w, `{"id":%q,"status":"in_progress"}`, keep(""))
	default:
		fmt.Fprintf(w, `{"id":%q}`, keep(string(body)))
	}
}

func TestTeamsAreKeptApartWithTheOfficialSDKs(t *testing.T) {
	t.Parallel()
	testkit.Binary(t) // built before the stage looks at the clock
	s := newStage(t, "llm.yaml", (&keeper{t: t, things: map[string]thing{}}).serve)
	s.redis = redistest.Start(t)
	s.mockProviders()
	s.edit("{name: budget, ", "{name: budget, match: {not: {path: /v1/vector_stores}}, ") // a budget refuses what is billed by time
	research, sales := s.apikey("research", "batch"), s.apikey("sales", "batch")
	file := strings.TrimSpace(runNode(t, "teams.js", s.serveNode("one").url, s.serveNode("other").url, research, sales))

	s.env = append(s.env, "OPENAI_API_KEY=a-newer-secret")
	restarted := s.serveNode("third")
	for key, want := range map[string]int{research: http.StatusOK, sales: http.StatusNotFound} {
		if got := restarted.send(call{method: "GET", path: "/v1/files/" + file + "/content", token: key}); got.status != want {
			t.Errorf("after a change of the provider's key, got %d, want %d", got.status, want)
		}
	}
}
