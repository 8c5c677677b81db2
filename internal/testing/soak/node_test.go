package soak

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/testkit"
)

const megabyte = 1e6

// skipUnlessSoaking skips a test that takes minutes or the whole machine, unless it is asked for.
func skipUnlessSoaking(t *testing.T) {
	t.Helper()
	if os.Getenv("STINT_SOAK") == "" {
		t.Skip(`set STINT_SOAK, or run "make soak"`)
	}
	if runtime.GOOS != "linux" {
		t.Skip("measures processes through Linux's /proc")
	}
}

// figures are the results for docs/performance.md, which are printed together at the end.
var figures []string

func figure(t *testing.T, format string, args ...any) {
	t.Helper()
	t.Logf(format, args...)
	figures = append(figures, t.Name()+": "+fmt.Sprintf(format, args...))
}

func TestMain(m *testing.M) {
	m.Run()
	if len(figures) > 0 {
		fmt.Printf("\nUnder abuse:\n%s\n\n", strings.Join(figures, "\n"))
	}
}

// A node is one "stint serve", which keeps its addresses and folder over restarts.
type node struct {
	*testkit.Process
	t     *testing.T
	addr  string // of its listener
	admin string
	dir   string
	args  []string
}

// startNode serves a policy on the listener that a flag opens, such as --listen.
func startNode(t *testing.T, policy, listenFlag string, args ...string) *node {
	t.Helper()
	n := &node{t: t, addr: testkit.FreeAddr(t), admin: testkit.FreeAddr(t), dir: t.TempDir()}
	n.args = append([]string{"serve", "--config", "stint.yaml", "--state-dir", n.dir, "--admin", n.admin, listenFlag, n.addr}, args...)
	n.setPolicy(policy)
	n.start()
	return n
}

// start returns once the new process serves. It takes over from one that is running.
func (n *node) start() {
	n.t.Helper()
	cmd := exec.Command(testkit.Binary(n.t), n.args...)
	cmd.Dir = n.dir
	n.Process = testkit.Start(n.t, cmd, n.addr, n.admin)
	testkit.Eventually(n.t, "the new process to serve", func() bool { return strings.Contains(n.Output(), "listener=admin") })
}

func (n *node) restart() {
	n.t.Helper()
	if err := n.Stop(); err != nil {
		n.t.Errorf("the node stopped badly: %v\n%s", err, n.Output())
	}
	n.start()
}

func (n *node) setPolicy(policy string) {
	n.t.Helper()
	draft := filepath.Join(n.dir, "draft")
	must(n.t, os.WriteFile(draft, []byte(policy), 0o600))
	must(n.t, os.Rename(draft, filepath.Join(n.dir, "stint.yaml")))
}

// scraper leaves no connection behind to be counted.
var scraper = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// readings are the numbers in a text that has a name and a number on each line.
type readings struct {
	t    *testing.T
	text string
}

func (n *node) metrics() readings {
	n.t.Helper()
	response, err := scraper.Get("http://" + n.admin + "/metrics")
	must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(n.t, err)
	return readings{n.t, string(text)}
}

// peakMemory is the most that the process has had resident, in bytes.
func (n *node) peakMemory() float64 {
	n.t.Helper()
	status, err := os.ReadFile("/proc/" + strconv.Itoa(n.Cmd.Process.Pid) + "/status")
	must(n.t, err)
	return 1024 * readings{n.t, string(status)}.get("VmHWM:")
}

func (f readings) get(name string) float64 {
	f.t.Helper()
	for line := range strings.Lines(f.text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			value, err := strconv.ParseFloat(words[1], 64)
			must(f.t, err)
			return value
		}
	}
	f.t.Fatalf("there is no %s in:\n%s", name, f.text)
	return 0
}

// A footprint is the resources that a node is using.
type footprint struct{ goroutines, files, heap, resident float64 }

func (n *node) footprint() footprint {
	m := n.metrics()
	return footprint{
		goroutines: m.get("go_goroutines"), files: m.get("process_open_fds"),
		heap:     m.get("go_memstats_next_gc_bytes") / 2, // the collector aims at twice what it found alive
		resident: m.get("process_resident_memory_bytes"),
	}
}

// exchange sends a request and reads the whole answer.
func exchange(client *http.Client, request *http.Request) (status int, body string, err error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// post sends a body to the node's listener. Headers are names and values in turn.
func (n *node) post(target, body string, headers ...string) (status int, answer string) {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodPost, "http://"+n.addr+target, strings.NewReader(body))
	must(n.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	status, answer, err = exchange(http.DefaultClient, request)
	must(n.t, err)
	return status, answer
}

var must = testkit.Must
