package released

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
)

const (
	firstRelease = "8e066f8"
	adminToken   = "the-admin-token-of-this-test"
)

// Nothing refills within a test.
const binaryPolicy = `
rules:
  - {name: token, match: {path: [/token, /all]}, by: "query:k", rate: 60/300day, burst: 60, algorithm: token-bucket}
  - {name: gcra, match: {path: [/gcra, /all]}, by: "query:k", rate: 30/300day, burst: 60, algorithm: gcra}
  - {name: fixed, match: {path: [/fixed, /all]}, by: "query:k", rate: 60/300day, algorithm: fixed-window}
  - {name: month, match: {path: [/month, /all]}, by: "query:k", rate: 60/month, timezone: Europe/Berlin}
  - {name: log, match: {path: [/log, /all]}, by: "query:k", rate: 60/300day, algorithm: sliding-log}
  - {name: window, match: {path: [/window, /all]}, by: "query:k", rate: 60/300day, algorithm: sliding-window}
  - {name: long, match: {path: /long}, by: "query:k", rate: 200/300day, algorithm: sliding-log}
  - {name: leaky, match: {path: /leaky}, by: "query:k", rate: 1/300day, algorithm: leaky-bucket, over: refuse}
  - {name: slots, match: {path: /slots}, by: "query:k", concurrency: 6}
  - {name: login, match: {path: "/login/{name}"}, by: "path:name", rate: 1/300day, ban: {after: 2/h, for: 1h}}
`

// allowances has what each path admits of one key. The long log takes several pages in Redis.
var allowances = map[string]int{"/token": 60, "/gcra": 60, "/fixed": 60, "/month": 60, "/log": 60, "/window": 60, "/all": 60, "/long": 200, "/leaky": 1}

// TestTheReleasedBinary builds the first release from the repository's history, and runs it beside today's.
func TestTheReleasedBinary(t *testing.T) {
	if os.Getenv("STINT_SOAK") == "" {
		t.Skip(`it builds a second binary; "make soak" runs it`)
	}
	t.Setenv("STINT_ADMIN_TOKEN", adminToken)
	old, today := buildRelease(t, firstRelease), testkit.Binary(t)
	t.Run("shares one Redis", func(t *testing.T) { shareLimits(t, old, today, redistest.Start(t).URL()) })
	t.Run("shares a Cluster", func(t *testing.T) { shareLimits(t, old, today, redistest.StartCluster(t).URL()) })
	t.Run("hands on its saved state", func(t *testing.T) { handOnState(t, old, today) })
}

func shareLimits(t *testing.T, old, today, store string) {
	s := newSite(t)
	var fleet []*gateway
	for _, binary := range []string{old, today, old, today} {
		fleet = append(fleet, s.serve(binary, t.TempDir(), "--store", store+"?timeout=30s")) // so that a slow machine is no outage
	}
	for path, allowance := range allowances {
		s.expectAdmitted(path+"?k=together"+path, 2*allowance+20, allowance, fleet...)
		for i, first := range fleet[:2] { // each release starts a key, and the other uses it up
			target, part := fmt.Sprint(path, "?k=", i, path), (allowance+2)/3
			s.expectAdmitted(target, part, part, first)
			s.expectAdmitted(target, allowance+5, allowance-part, fleet[i+1])
			s.expectAdmitted(target, 5, 0, fleet...)
		}
	}

	for i, first := range fleet[:2] {
		key := fmt.Sprint("banned", i)
		first.earnBan("/login/" + key)
		testkit.Eventually(t, "a ban to reach the other release", func() bool { return fleet[i+1].listsBan(key) })
	}

	if held := s.holdSlots(fleet); held != 6 {
		t.Errorf("the fleet held %d slots at once, want 6", held)
	}
	testkit.Eventually(t, "the slots to be free again", func() bool { return s.holdSlots(fleet) == 6 })
}

func handOnState(t *testing.T, old, today string) {
	s, folder := newSite(t), t.TempDir()
	before := s.serve(old, folder)
	for path, allowance := range allowances {
		s.expectAdmitted(path+"?k="+path, (allowance+2)/3, (allowance+2)/3, before)
	}
	before.earnBan("/login/a")
	check(t, before.Stop())

	after := s.serve(today, folder)
	for path, allowance := range allowances {
		s.expectAdmitted(path+"?k="+path, allowance+5, allowance-(allowance+2)/3, after)
	}
	if !after.isBanned("/login/a") {
		t.Error("the ban is gone")
	}
}

func buildRelease(t *testing.T, commit string) (binary string) {
	root, folder := testkit.Root(t), t.TempDir()
	if exec.Command("git", "-C", root, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		t.Skipf("commit %s is not in this copy's history", commit)
	}
	for _, args := range [][]string{
		{"git", "-C", root, "archive", "-o", filepath.Join(folder, "source.tar"), commit},
		{"tar", "-xf", "source.tar"},
		{"go", "build", "-buildvcs=false", "-o", "stint-released", "./cmd/stint"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = folder
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	return filepath.Join(folder, "stint-released")
}

// A site is a policy and an upstream. The upstream keeps each request for /slots until the test lets it go.
type site struct {
	t                *testing.T
	policy, upstream string
	arrived          chan chan struct{}
}

func newSite(t *testing.T) *site {
	s := &site{t: t, policy: filepath.Join(t.TempDir(), "stint.yaml"), arrived: make(chan chan struct{})}
	check(t, os.WriteFile(s.policy, []byte(binaryPolicy), 0o600))
	upstream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slots" {
			release := make(chan struct{})
			s.arrived <- release
			<-release
		}
	}))
	t.Cleanup(upstream.Close)
	s.upstream = upstream.URL
	return s
}

type gateway struct {
	*testkit.Process
	t           *testing.T
	addr, admin string
}

func (s *site) serve(binary, stateDir string, flags ...string) *gateway {
	addr, admin := testkit.FreeAddr(s.t), testkit.FreeAddr(s.t)
	args := []string{"serve", "--config", s.policy, "--upstream", s.upstream, "--listen", addr, "--admin", admin, "--state-dir", stateDir}
	return &gateway{testkit.Start(s.t, exec.Command(binary, append(args, flags...)...), addr, admin), s.t, addr, admin}
}

// get fails the test for any answer but an admission or a refusal.
func (g *gateway) get(target string) (admitted bool, body string) { return g.getFrom(g.addr, target) }

func (g *gateway) getFrom(addr, target string) (admitted bool, body string) {
	req, _ := http.NewRequest(http.MethodGet, "http://"+addr+target, nil) // the test wrote the URL
	req.Header.Set("Authorization", "Bearer "+adminToken)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		g.t.Error(err)
		return false, ""
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusTooManyRequests {
		g.t.Errorf("%s: %s, %s, %v", target, resp.Status, text, err)
	}
	return resp.StatusCode == http.StatusOK, string(text)
}

func (g *gateway) isBanned(target string) bool {
	_, body := g.get(target)
	return strings.Contains(body, "BANNED")
}

// listsBan asks the admin API, since asking the gateway again and again would earn a ban of its own.
func (g *gateway) listsBan(key string) bool {
	_, body := g.getFrom(g.admin, "/api/temporary")
	return strings.Contains(body, key)
}

func (g *gateway) earnBan(target string) {
	testkit.Eventually(g.t, "a ban", func() bool { return g.isBanned(target) })
}

// expectAdmitted has 8 callers send requests, to each gateway in turn.
func (s *site) expectAdmitted(target string, requests, want int, gateways ...*gateway) {
	s.t.Helper()
	var sent, admitted atomic.Int64
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := int(sent.Add(1)); i <= requests; i = int(sent.Add(1)) {
				if ok, _ := gateways[i%len(gateways)].get(target); ok {
					admitted.Add(1)
				}
			}
		})
	}
	callers.Wait()
	if got := int(admitted.Load()); got != want {
		s.t.Errorf("%s: %d gateways admitted %d of %d requests, want %d", target, len(gateways), got, requests, want)
	}
}

// holdSlots sends three requests to each gateway, and returns how many were at the upstream together.
func (s *site) holdSlots(gateways []*gateway) (held int) {
	answered := make(chan struct{}, 3*len(gateways))
	var callers sync.WaitGroup
	defer callers.Wait()
	for i := range cap(answered) {
		callers.Go(func() {
			gateways[i%len(gateways)].get("/slots?k=a")
			answered <- struct{}{}
		})
		select {
		case release := <-s.arrived:
			defer close(release)
			held++
		case <-answered:
		}
	}
	return held
}
