package recent

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/spec"
)

type headers map[string][]string

func (h headers) Header(name string) []string { return h[name] }
func (headers) Attr(string) (string, bool)    { return "", false }
func (headers) Body(int) ([]byte, bool)       { return nil, true }

func get(caller int, path string) *stint.Event {
	client := netip.AddrFrom4([4]byte{10, byte(caller >> 16), byte(caller >> 8), byte(caller)})
	return &stint.Event{Request: &stint.Request{Client: client, Method: "GET", Host: "example.com", Path: path}}
}

func matching(t testing.TB, text string) Query {
	t.Helper()
	matches, err := spec.ParseMatches([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	when, err := spec.CheckMatches(matches, match.Restricting)
	if err != nil {
		t.Fatal(err)
	}
	return Query{When: when}
}

func TestLightTrafficIsCountedAsTheRuleWouldMatchIt(t *testing.T) {
	var s Sample
	var events []*stint.Event
	for i, path := range []string{
		"/", "/users/42", "/users/43", "/users/42.json", "/Users/42/posts", "/users/ann%40example.com", "//login", "/static/app.3f9a8b7c6d5e.js",
		"/v1/models/gemini-2.5-flash-001:generate", "/setup123.php",
	} {
		for range i + 1 {
			e := get(i, path)
			e.Request.Identity.User = []string{"", "ann"}[i%2]
			e.Request.Fields = headers{"User-Agent": {fmt.Sprintf("Mozilla/5.0 (GreedyBot/%d)", i%3)}}
			s.Observe(e, rand.Uint32())
			events = append(events, e)
		}
	}
	for _, text := range []string{
		`{ip: 0.0.0.0/0}`, `{ip: 10.0.0.4/31}`, `{user: ann}`, `{anonymous: true}`, `{method: GET, host: example.com}`,
		`{path: /users/42}`, `{path: "/users/{id}"}`, `{path: /users/42/*}`, `{path: /users/ann@example.com}`, `{path: /login}`,
		`{path: "/*.php"}`, `{path: "/v1/models/{model}:generate"}`, `{not: {path: /users/42}}`, `{header: {User-Agent: "*greedybot/1*"}}`,
	} {
		q, want := matching(t, text), int64(0)
		for _, e := range events {
			if q.When.Holds(&match.View{Request: e.Request}, q.Mode) {
				want++
			}
		}
		if c := s.Count(q); c.Picked.Requests != want || want == 0 || c.All.Requests != 55 || c.All.Callers() != 6 || c.Sampled {
			t.Errorf("%s picks %d of %d from %d callers, want %d of 55 from 6", text, c.Picked.Requests, c.All.Requests, c.All.Callers(), want)
		}
	}

	q := matching(t, `{user: ann, query: {debug: "1"}, not: {cookie: {staff: "*"}}}`)
	if got := s.Count(q).Picked.Requests; got != 30 || !slices.Equal(q.Untested(), []string{"cookie:staff", "query:debug"}) {
		t.Errorf("the upper bound is %d, without %v", got, q.Untested())
	}

	for range slicesEach - 1 {
		s.Turn()
	}
	before := s.Count(q).All.Requests
	s.Turn()
	if after := s.Count(q).All.Requests; before != 55 || after != 0 {
		t.Errorf("%d requests after 55 s, and %d after a minute", before, after)
	}
}

func TestAFloodIsEstimatedInBoundedMemory(t *testing.T) {
	const total = 200_000
	var s Sample
	var senders sync.WaitGroup
	for sender := range 4 {
		senders.Go(func() {
			e := get(sender, []string{"/search", "/"}[sender%2])
			for range total / 4 {
				s.Observe(e, rand.Uint32())
			}
		})
	}
	senders.Wait()
	c := s.Count(matching(t, `{path: /search}`))
	// About 390 of the picked are kept, so 40% is 8 standard deviations.
	if math.Abs(float64(c.Picked.Requests)/(total/2)-1) > 0.4 || c.Picked.Callers() != 2 || !c.Sampled || len(s.slices[0].requests) > sliceSize {
		t.Errorf("%d of %d, from %d callers; %d are kept", c.Picked.Requests, c.All.Requests, c.Picked.Callers(), len(s.slices[0].requests))
	}
}

func TestCallersOfSeveralNodesAreCountedOnce(t *testing.T) {
	for _, c := range []struct{ each, nodes, want, within int }{{200, 3, 400, 0}, {1000, 9, 5000, 500}} {
		var all Count
		for node := range c.nodes {
			var s Sample
			for i := range c.each {
				s.Observe(get(node*c.each/2+i, "/"), rand.Uint32())
			}
			all.Add(s.Count(Query{}))
		}
		if got := int(all.All.Callers()); got < c.want-c.within || got > c.want+c.within || all.All.Requests != int64(c.each*c.nodes) {
			t.Errorf("%d callers and %d requests, want %d callers", got, all.All.Requests, c.want)
		}
	}
}

func TestNoCredentialAndNoLongTextIsKept(t *testing.T) {
	const secret = "s3cretS3CRET0123456789"
	long := strings.Repeat("x/", 1<<19)
	e := get(1, "/bot1:"+secret+"/"+secret+".json/"+long)
	e.Request.Query, e.Request.Host = "key="+secret, long
	e.Request.Fields = headers{"Authorization": {secret}, "Cookie": {"id=" + secret}, "User-Agent": {long}}
	e.Results = slices.Repeat([]stint.Result{{Rule: "r", Key: secret}}, 100)
	kept := keep(e, 0)
	if text := fmt.Sprintf("%+v", *kept); strings.Contains(strings.ToLower(text), "s3cret") || len(text) > 2048 {
		t.Errorf("kept %s", text)
	}
}

// BenchmarkKeep is the cost of a request in light traffic, where each is kept.
func BenchmarkKeep(b *testing.B) {
	e := get(1, "/users/42/posts")
	e.Request.Fields = headers{"User-Agent": {"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"}}
	e.Results = []stint.Result{{Rule: "guests", Key: "10.0.0.1"}}
	for b.Loop() {
		keep(e, 0)
	}
}

func TestASliceStartsAtTheLevelThatTheLastNeeded(t *testing.T) {
	var s Sample
	e, random := get(1, "/"), rand.New(rand.NewPCG(1, 2))
	for _, step := range []struct {
		requests  int
		nextLevel int32
	}{{sliceSize, 0}, {100_000, 6}, {100_000, 6}, {100, 0}} {
		for range step.requests {
			s.Observe(e, random.Uint32())
		}
		if s.Turn(); s.level.Load() != step.nextLevel {
			t.Errorf("after %d requests the level is %d, want %d", step.requests, s.level.Load(), step.nextLevel)
		}
	}
	if got := s.Count(Query{}).All.Requests; got < 180_000 || got > 220_000 {
		t.Errorf("it counts %d of 201,124 requests", got)
	}
}
