// Package restartload restarts the real binary under load with a stream open, for a
// test and for bench/restart.
package restartload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/testkit"
)

const (
	// StreamTokens is what the stream's last event says that it used.
	StreamTokens = 70_000

	allowance = 1_000_000_000
	policy    = `rules:
  - {name: calls, match: {path: /call}, by: global, rate: 1000000000/365d, algorithm: fixed-window}
  - {name: tokens, match: {path: /chat}, by: "query:who", rate: 1000000000/365d, algorithm: fixed-window, cost: llm}`
)

// A Scenario is one way to restart.
type Scenario struct {
	// Callers POST without a pause. Half of them connect afresh each time.
	Callers  int
	Restarts int
	// StopFirst sends the old process SIGTERM just before the new one starts.
	StopFirst bool
	// Keys is how many other keys have usage.
	Keys int
}

// A Result is what the callers saw, and what the last process had counted.
type Result struct {
	Answered, Failed int64
	FirstFailure     error
	Slowest          time.Duration
	StreamWhole      bool
	// CountedCalls should be Answered, and CountedTokens should be StreamTokens.
	CountedCalls, CountedTokens int64
}

// Run opens the stream at the first process, and ends it after the last restart. It
// reads the counts from the state file, through one more process.
func (s Scenario) Run(t testkit.T) (r Result) {
	t.Helper()
	endStream := make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, _ = io.Copy(io.Discard, req.Body); !req.URL.Query().Has("stream") {
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprint(w, "data: {\"choices\":[]}\n\n")
		w.(http.Flusher).Flush()
		select {
		case <-endStream:
		case <-req.Context().Done():
		}
		_, _ = fmt.Fprintf(w, "data: {\"usage\":{\"prompt_tokens\":1,\"completion_tokens\":%d,\"total_tokens\":%d}}\n\ndata: [DONE]\n\n", StreamTokens-1, StreamTokens)
	}))
	t.Cleanup(upstream.Close)

	dir, addr, admin := t.TempDir(), testkit.FreeAddr(t), testkit.FreeAddr(t)
	must(t, os.WriteFile(filepath.Join(dir, "stint.yaml"), []byte(policy), 0o600))
	saveKeys(t, filepath.Join(dir, "usage.state"), s.Keys)
	binary := testkit.Binary(t)
	start := func() *testkit.Process {
		p := testkit.Start(t, exec.Command(binary, "serve", "--state-dir", dir, "--config", filepath.Join(dir, "stint.yaml"),
			"--listen", addr, "--admin", admin, "--upstream", upstream.URL))
		testkit.Eventually(t, "a process to serve", func() bool {
			if strings.Contains(p.Output(), "stint: ") {
				t.Fatalf("%s", p.Output())
			}
			return strings.Contains(p.Output(), "listener=admin")
		})
		return p
	}
	processes := []*testkit.Process{start()}

	once := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	stream, err := once.Post("http://"+addr+"/chat?who=a&stream", "application/json", strings.NewReader(`{"stream":true,"max_tokens":10}`))
	must(t, err)
	defer stream.Body.Close()
	stopCalling := s.call(addr, &r)
	for range s.Restarts {
		time.Sleep(200 * time.Millisecond)
		if s.StopFirst {
			must(t, processes[len(processes)-1].Cmd.Process.Signal(syscall.SIGTERM))
		}
		processes = append(processes, start())
	}
	time.Sleep(200 * time.Millisecond)
	close(endStream)
	events, err := io.ReadAll(stream.Body)
	r.StreamWhole = err == nil && strings.HasSuffix(string(events), "[DONE]\n\n")
	for _, old := range processes[:s.Restarts] {
		must(t, old.Wait())
	}
	stopCalling()
	must(t, processes[s.Restarts].Stop())

	start()
	r.CountedCalls = used(t, addr+"/call", "") - 1
	r.CountedTokens = used(t, addr+"/chat?who=a", "{}") - used(t, addr+"/chat?who=b", "{}") // b has spent only the question's own cost
	return r
}

// call keeps the callers going until stop, which fills in r.
func (s Scenario) call(addr string, r *Result) (stop func()) {
	var callers sync.WaitGroup
	var stopped atomic.Bool
	var mu sync.Mutex
	for i := range s.Callers {
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}, Timeout: 30 * time.Second}
		callers.Go(func() {
			defer client.CloseIdleConnections()
			for end := time.Now().Add(time.Minute); !stopped.Load() && time.Now().Before(end); {
				start := time.Now()
				// With a body that cannot be read again, the client never hides a failure by trying again.
				res, err := client.Post("http://"+addr+"/call", "text/plain", io.MultiReader(strings.NewReader("x")))
				if err == nil {
					if _ = res.Body.Close(); res.StatusCode != http.StatusOK {
						err = fmt.Errorf("got %s", res.Status)
					}
				}
				mu.Lock()
				r.Slowest, r.FirstFailure = max(r.Slowest, time.Since(start)), cmp.Or(r.FirstFailure, err)
				if err != nil {
					r.Failed++
				} else {
					r.Answered++
				}
				mu.Unlock()
			}
		})
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

// used makes a request, and returns what has been spent of its rule.
func used(t testkit.T, target, body string) int64 {
	res, err := http.Post("http://"+target, "application/json", strings.NewReader(body))
	must(t, err)
	defer res.Body.Close()
	remaining, err := strconv.ParseInt(res.Header.Get("X-RateLimit-Remaining"), 10, 64)
	must(t, err)
	return allowance - remaining
}

func saveKeys(t testkit.T, path string, keys int) {
	store, limit := stint.NewMemoryStore(stint.MemoryConfig{}), stint.TokenBucket("other", stint.PerDay(1), 0)
	defer store.Close()
	for i := range keys {
		must(t, store.Decide(context.Background(), []stint.Op{{Claim: limit.For(strconv.Itoa(i))}}))
	}
	file, err := os.Create(path)
	must(t, err)
	must(t, errors.Join(store.Save(file), file.Close()))
}

var must = testkit.Must
