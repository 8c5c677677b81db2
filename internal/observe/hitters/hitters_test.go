package hitters

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/route"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type agent []string

func (a agent) Header(string) []string   { return a }
func (agent) Attr(string) (string, bool) { return "", false }
func (agent) Body(int) ([]byte, bool)    { return nil, true }

func refusal(client netip.Addr, key, path, userAgent string) *stint.Event {
	return &stint.Event{
		Code:    stint.CodeRateLimited,
		Request: &stint.Request{Client: client, Method: "GET", Path: path, Fields: agent{userAgent}},
		Results: []stint.Result{{Rule: "all", Key: "global"}, {Rule: "guests", Key: key, Masked: true, Effect: stint.Refused}},
	}
}

func heap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// near allows for sampling, which has no seed: each use leaves over six standard deviations.
func near(got int64, want int, tolerance float64) bool {
	return math.Abs(float64(got)/float64(want)-1) <= tolerance
}

func TestTopTenAmongAMillionCallers(t *testing.T) {
	const callers = 1_000_000
	truth := func(caller int) int { return 1000 - 50*caller } // each under 0.1% of the traffic
	address := func(caller int) netip.Addr {
		return netip.AddrFrom4([4]byte{10, byte(caller >> 16), byte(caller >> 8), byte(caller)})
	}
	var stream []int
	for caller := range callers {
		stream = append(stream, caller)
	}
	for caller := range 10 {
		stream = append(stream, slices.Repeat([]int{caller}, truth(caller)-1)...)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(stream), func(i, j int) { stream[i], stream[j] = stream[j], stream[i] })

	for window, span := range map[Window]time.Duration{Minute: 50 * time.Second, Hour: 50 * time.Minute} {
		before := heap()
		tracker := New(false)
		const folds = 50
		for i, caller := range stream {
			key := strconv.Itoa(caller)
			tracker.Observe(refusal(address(caller), key, "/", key), rand.Uint32())
			if (i+1)%(len(stream)/folds) == 0 {
				tracker.Fold(start.Add(span / time.Duration(len(stream)) * time.Duration(i)))
			}
		}
		tracker.Fold(start.Add(span))
		if used := heap() - before; used > 8<<20 {
			t.Errorf("the tracker holds %d bytes", used)
		} else {
			t.Logf("the tracker holds %d bytes", used)
		}
		report := tracker.Report(window, 10)
		if !near(report.Addresses.Total, len(stream), 0.02) {
			t.Errorf("a total of %d, want %d", report.Addresses.Total, len(stream))
		}
		for caller := range 10 {
			for key, list := range map[string]List{address(caller).String(): report.Addresses, strconv.Itoa(caller): report.Keys} {
				i := slices.IndexFunc(list.Top, func(h Hitter) bool { return h.Key == key })
				if i < 0 || !near(list.Top[i].Count, truth(caller), 0.7) {
					t.Errorf("over %v, %s sent %d but the top ten are %v", span, key, truth(caller), list.Top)
				}
			}
		}
	}
}

func TestAFloodIsSampledFairlyAndHidesNoRefusal(t *testing.T) {
	tracker := New(false)
	const callers, each = 8, 100_000
	for i := range each * callers { // callers in a cycle that a fixed stride would fall in with
		tracker.Observe(&stint.Event{Request: &stint.Request{Client: netip.AddrFrom4([4]byte{192, 0, 2, byte(i % callers)})}}, rand.Uint32())
	}
	for range 3 {
		tracker.Observe(refusal(netip.Addr{}, "k", "/", ""), rand.Uint32())
	}
	tracker.Fold(start)
	report := tracker.Report(Minute, 10)
	if len(report.Addresses.Top) != callers || report.Keys.Top[0].Count != 3 || report.Routes.Top[0].Count != 3 {
		t.Errorf("got %+v", report)
	}
	for _, h := range report.Addresses.Top {
		if !near(h.Count, each, 0.1) {
			t.Errorf("%+v, want about %d", h, each)
		}
	}
}

func TestALastingFloodIsSampledFromEachFoldsStart(t *testing.T) {
	var s sampler
	ranked := func(events int) (n int) {
		for range events {
			n += int(min(s.weight(rand.Uint32()), 1))
		}
		s.turn()
		return n
	}
	const flood = 20_000
	first, second := ranked(flood), ranked(flood)
	if first < exactPerFold || second > 2*sampledPerFold {
		t.Errorf("of %d, %d were ranked and then %d", flood, first, second)
	}
	ranked(10)
	if n := ranked(exactPerFold); n != exactPerFold {
		t.Errorf("after the flood, %d of %d were ranked", n, exactPerFold)
	}
}

// The manual gives these bounds.
func TestWhereCountsStopBeingExact(t *testing.T) {
	for _, c := range []struct {
		callers, each int
		exact         bool
	}{{1, exactPerFold, true}, {1, exactPerFold + 1, false}, {sealedSize, 2, true}, {sealedSize + 1, 2, false}} {
		tracker := New(false)
		for i := range c.callers * c.each {
			tracker.Observe(refusal(netip.Addr{}, strconv.Itoa(i%c.callers), "/", ""), rand.Uint32())
		}
		tracker.Fold(start)
		var sum int64
		for _, h := range tracker.Report(Minute, c.callers).Keys.Top {
			sum += h.Count
		}
		if exact := sum == int64(c.callers*c.each); exact != c.exact {
			t.Errorf("%d callers sent %d each, and %d were counted", c.callers, c.each, sum)
		}
	}
}

func TestWindowsForget(t *testing.T) {
	tracker := New(false)
	tracker.Observe(refusal(netip.MustParseAddr("192.0.2.1"), "k", "/", ""), rand.Uint32())
	for _, step := range []struct {
		at           time.Duration
		minute, hour int
	}{{0, 1, 1}, {59 * time.Second, 1, 1}, {time.Minute, 0, 1}, {59 * time.Minute, 0, 1}, {time.Hour, 0, 0}} {
		tracker.Fold(start.Add(step.at))
		minute, hour := tracker.Report(Minute, 5).Keys, tracker.Report(Hour, 5).Keys
		if len(minute.Top) != step.minute || len(hour.Top) != step.hour || hour.Total != int64(step.hour) {
			t.Errorf("at %v: the minute has %v and the hour %v", step.at, minute, hour)
		}
	}
}

func TestLabels(t *testing.T) {
	tracker := New(false)
	long := strings.Repeat("é", 500)
	for _, client := range []string{"192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2", "2001:db8:1:2::1", "2001:db8:1:2::2", "2001:db8:1:3::1"} {
		tracker.Observe(refusal(netip.MustParseAddr(client), "u_1", "/users/"+strconv.Itoa(len(client)), "x"+long), rand.Uint32())
	}
	for _, key := range []string{"sk-live-secret", "sk-live-secret", "198.51.100.7"} {
		tracker.Observe(&stint.Event{Results: []stint.Result{{Rule: "code", Key: key, Effect: stint.Shadowed}}}, rand.Uint32())
	}
	tracker.Fold(start)
	report := tracker.Report(Minute, 3)
	for _, c := range []struct{ got, want []Hitter }{
		{report.Addresses.Top, []Hitter{{Key: "192.0.2.1", Count: 2}, {Key: "2001:db8:1:2::/64", Count: 2}, {Key: report.Addresses.Top[2].Key, Count: 1}}},
		{report.Subnets.Top, []Hitter{{Key: "192.0.2.0/24", Count: 3}, {Key: "2001:db8:1::/48", Count: 3}}},
		{report.Routes.Top, []Hitter{{Key: "GET /users/{id}", Count: 6}}},
		{report.Agents.Top, []Hitter{{Key: "x" + long[:198] + Ellipsis, Count: 6}}},
		{report.Keys.Top, []Hitter{
			{Rule: "guests", Effect: "refused", Key: "u_1", Count: 6},
			{Rule: "code", Effect: "shadowed", Key: mask("sk-live-secret"), Count: 2},
			{Rule: "code", Effect: "shadowed", Key: "198.51.100.7", Count: 1},
		}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	for _, secret := range []string{"sk-live-secret", "192.0.2.1/sk-live-secret", "fe80::1%sk-live-secret"} {
		if strings.Contains(mask(secret), "secret") {
			t.Errorf("%q is masked as %q", secret, mask(secret))
		}
	}
}

func TestRoute(t *testing.T) {
	for path, want := range map[string]string{
		"/": "/", "/v2/oauth2/authorize/": "/v2/oauth2/authorize/", "/users/42/posts/7": "/users/{id}/posts/{id}",
		"/reset/3f2a9c1e-77aa-4b0e-9d11-0c5e8a7b6f21": "/reset/{id}", "/invite/aGVsbGBTdGludFRva": "/invite/{id}",
		"/users/ann%40example.com": "/users/{id}", "/cart;jsessionid=ab": "/{id}", "/subscription-settings": "/subscription-settings",
	} {
		if got := route.Label(path); got != want {
			t.Errorf("route.Label(%q) = %q, want %q", path, got, want)
		}
	}
}

func TestMergeFindsWhatLeadsOnNoNode(t *testing.T) {
	node := func(leader string) Report {
		return Report{Agents: List{Total: 20, Top: []Hitter{{Key: leader, Count: 10}, {Key: "spread", Count: 8}}}}
	}
	got := Merge(2, node("a"), node("b")).Agents
	if got.Total != 40 || !slices.Equal(got.Top, []Hitter{{Key: "spread", Count: 16}, {Key: "a", Count: 10}}) {
		t.Errorf("got %+v", got)
	}
}

func TestNothingIsLostWhileFolding(t *testing.T) {
	tracker := New(false)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			for i := range 1000 {
				tracker.Observe(refusal(netip.MustParseAddr("192.0.2.1"), "k", "/", ""), rand.Uint32())
				if i%100 == 0 {
					tracker.Fold(start)
				}
			}
		})
	}
	wg.Wait()
	tracker.Fold(start)
	if top := tracker.Report(Hour, 1).Addresses.Top; top[0].Count != 16_000 {
		t.Errorf("top is %v", top)
	}
}

func TestAKnownCallerAllocatesNothing(t *testing.T) {
	tracker, e := New(false), refusal(netip.MustParseAddr("192.0.2.1"), "k", "/search", "curl/8")
	if n := testing.AllocsPerRun(100, func() { tracker.Observe(e, rand.Uint32()) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAHeavyFloodCostsNoMoreToRankAndKeepsItsTotal(t *testing.T) {
	const flood = 400_000
	var s sampler
	random := rand.New(rand.NewPCG(1, 2))
	for fold := range 3 {
		var ranked, total int64
		for range flood {
			weight := s.weight(random.Uint32())
			ranked, total = ranked+min(weight, 1), total+weight
		}
		s.turn()
		if fold > 0 && ranked > 2*sampledPerFold || !near(total, flood, 0.2) {
			t.Errorf("in fold %d, %d were ranked and stand for %d", fold, ranked, total)
		}
	}
}
