package soak

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/request/identity"
)

// A flow is one kind of caller.
type flow struct {
	name      string
	path      string // /NAME if it is empty
	perSecond int
	loops     int           // in place of a rate, how many connections ask again as soon as they are answered
	callers   int           // how many callers take turns; 0 for a new one each time
	body      string        // what is posted, with the caller's name for %s
	status    int           // what the upstream answers, if not 200
	work      time.Duration // how long the upstream takes
	patience  time.Duration // how long the caller waits before it hangs up; 0 for no limit
	forges    bool          // it makes up a key each time
	rule      string        // the rule that meters its callers, if they are customers
	cost      int64         // what that rule charges for a request
	may       []string      // the outcomes that are right for it, the first of which it must get
}

func flowNamed(name string) flow {
	if i := slices.IndexFunc(flows, func(f flow) bool { return f.name == name }); i >= 0 {
		return flows[i]
	}
	return flow{}
}

func (f flow) caller(i int) string { return fmt.Sprint(f.name, "-", i) }

// Any other outcome is a status with its code, or the text of an error.
const (
	served      = "served"
	refused     = "refused"
	hungUp      = "hung up"
	killed      = "lost to kill -9"
	unknownKey  = "401 UNAUTHENTICATED"
	breakerOpen = "503 BREAKER_OPEN"
)

// A balancer spreads the flows over the nodes that are in service, and counts
// what the callers get.
type balancer struct {
	client      *http.Client
	targets     []*target
	keys        map[string]string // by customer; fixed before the traffic starts
	turn        atomic.Uint64
	slowCallers atomic.Int64

	mu       sync.Mutex
	outcomes map[string]map[string]int // by flow and outcome
}

type target struct {
	addr, admin string
	out         atomic.Bool
	kills       atomic.Int64 // odd from a kill -9 until the node is back
}

func newBalancer(nodes []*node) *balancer {
	// A process that has handed over closes the connections that stay idle for 5 seconds, so the balancer drops them sooner.
	transport := &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 2 * time.Second}
	b := &balancer{client: &http.Client{Transport: transport, Timeout: 30 * time.Second}, keys: map[string]string{}, outcomes: map[string]map[string]int{}}
	for _, n := range nodes {
		b.targets = append(b.targets, &target{addr: n.addr, admin: n.admin})
	}
	return b
}

// until calls do once in each interval until over is closed.
func until(over <-chan struct{}, interval time.Duration, do func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-over:
			return
		case <-tick.C:
			do()
		}
	}
}

// play sends each flow at its own rate, whatever the answers. It returns once the last has come.
func (b *balancer) play(over <-chan struct{}) {
	var running sync.WaitGroup
	defer running.Wait()
	for _, f := range flows {
		var turn atomic.Int64
		call := func() {
			caller, key := f.caller(int(now())), ""
			if f.callers > 0 {
				caller = f.caller(int(turn.Add(1)) % f.callers)
			}
			if key = b.keys[caller]; f.forges {
				key = identity.NewKey()
			}
			b.count(f.name, b.send(b.pick(), f, caller, key))
		}
		for range f.loops {
			running.Go(func() { until(over, 10*time.Millisecond, call) }) // bounded, should the gateway not pace it
		}
		if f.perSecond > 0 {
			running.Go(func() { until(over, time.Second/time.Duration(f.perSecond), func() { running.Go(call) }) })
		}
	}
}

func (b *balancer) pick() *target {
	for {
		if t := b.targets[b.turn.Add(1)%uint64(len(b.targets))]; !t.out.Load() {
			return t
		}
	}
}

// addressOf is a caller's address in X-Forwarded-For, from the range that is set aside for benchmarks.
func addressOf(caller string) string {
	sum := crc32.ChecksumIEEE([]byte(caller))
	return fmt.Sprintf("198.%d.%d.%d", 18+sum>>16&1, byte(sum>>8), byte(sum))
}

func (b *balancer) send(to *target, f flow, caller, key string) (outcome string) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := b.client
	if f.patience > 0 {
		client = scraper // net/http can pass a hang-up on to the next request on a shared connection
		defer time.AfterFunc(f.patience, cancel).Stop()
	}
	kills := to.kills.Load()
	// A POST, since the client and the gateway would both repeat a failed GET.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+to.addr+cmp.Or(f.path, "/"+f.name), strings.NewReader(strings.ReplaceAll(f.body, "%s", caller)))
	if err != nil {
		return err.Error()
	}
	request.Header = http.Header{
		"Flow": {f.name}, "Caller": {caller}, "Sent": {fmt.Sprint(now())}, "Content-Type": {"application/json"}, "X-Forwarded-For": {addressOf(caller)},
	}
	if key != "" {
		request.Header.Set("X-API-Key", key)
	}
	switch status, body, err := exchange(client, request); {
	case err != nil && ctx.Err() != nil:
		return hungUp
	case err != nil && (kills%2 == 1 || to.kills.Load() != kills):
		return killed
	case err != nil:
		return err.Error()
	case status == max(f.status, http.StatusOK):
		return served
	case status == http.StatusTooManyRequests:
		return refused
	default:
		var answer struct{ Error struct{ Code string } }
		_ = json.Unmarshal([]byte(body), &answer) // an upstream's own error has no code
		return strings.TrimSpace(fmt.Sprint(status, " ", cmp.Or(answer.Error.Code, body)))
	}
}

func (b *balancer) count(flow, outcome string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outcomes[flow] == nil {
		b.outcomes[flow] = map[string]int{}
	}
	b.outcomes[flow][outcome]++
}
