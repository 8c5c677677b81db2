package soak

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

const providerKey = "the-key-of-the-mock-provider"

// upstreams are a service, a mock of a model's provider, and a service that keeps failing.
type upstreams struct {
	serviceURL, modelURL, frailURL string
	record                         *record
}

func startUpstreams(t *testing.T) *upstreams {
	record := &record{visits: map[string]map[string][]visit{}}
	start := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	return &upstreams{start(record.service), start(record.model), start(record.frail(time.Now())), record}
}

// A record is the upstreams' own account of whom they served.
type record struct {
	mu     sync.Mutex
	visits map[string]map[string][]visit // by flow and caller
}

// of gives a flow's visits by caller.
func (u *record) of(flow string) map[string][]visit {
	u.mu.Lock()
	defer u.mu.Unlock()
	return maps.Clone(u.visits[flow])
}

// work takes as long as the request's flow says, and records the visit.
func (u *record) work(r *http.Request, arrived int64) flow {
	f, caller := flowNamed(r.Header.Get("Flow")), r.Header.Get("Caller")
	sent, _ := strconv.ParseInt(r.Header.Get("Sent"), 10, 64)
	_, _ = io.Copy(io.Discard, r.Body)
	time.Sleep(f.work)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.visits[f.name] == nil {
		u.visits[f.name] = map[string][]visit{}
	}
	u.visits[f.name][caller] = append(u.visits[f.name][caller], visit{span{sent, arrived}, span{arrived, now()}, r.Host})
	return f
}

func (u *record) service(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/download" { // more than the sockets on the way can hold
		_, _ = w.Write(download)
		return
	}
	w.Header().Set("Cost", "2")
	w.WriteHeader(max(u.work(r, now()).status, http.StatusOK))
}

var download = make([]byte, 16<<20)

// model answers as OpenAI does. A stream reports its usage only if it is asked to.
func (u *record) model(w http.ResponseWriter, r *http.Request) {
	arrived := now()
	if r.Header.Get("Authorization") != "Bearer "+providerKey || r.Header.Get("X-API-Key") != "" {
		http.Error(w, "the provider was sent the wrong key", http.StatusTeapot)
		return
	}
	var call struct {
		Stream  bool
		Options struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&call); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	const usage = `"usage":{"prompt_tokens":20,"completion_tokens":10,"total_tokens":30}`
	if !call.Stream {
		u.work(r, arrived)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"model":"m","choices":[{"message":{"content":"Hello"}}],`+usage+`}`)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, `data: {"model":"m","choices":[{"delta":{"content":"Hello"}}]}`+"\n\n")
	w.(http.Flusher).Flush()
	u.work(r, arrived)
	if call.Options.Usage {
		_, _ = io.WriteString(w, `data: {"model":"m","choices":[],`+usage+"}\n\n")
	}
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

// frail repeats these each minute: it works, hangs, works, answers 500, and drops its connections.
func (u *record) frail(began time.Time) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch second := int(time.Since(began).Seconds()) % 60; {
		case second >= 50:
			panic(http.ErrAbortHandler)
		case second >= 35:
			w.WriteHeader(http.StatusInternalServerError)
		case second >= 15 && second < 25:
			<-r.Context().Done()
		default:
			u.work(r, now())
		}
	}
}
