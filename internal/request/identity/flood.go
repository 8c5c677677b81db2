package identity

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/stint/stint/internal/request/clientaddr"
)

const (
	// maxFailures is how many bad signatures in a second make a flood.
	maxFailures = 100
	// maxGuarded bounds the addresses with failures in one second.
	maxGuarded = 65_536
	// maxLaneWait is for all of a request's tokens together. It is well within the time
	// after which a proxy that asks Stint would give up, and admit the request.
	maxLaneWait = 100 * time.Millisecond
	// restFactor holds the lane to a quarter of one core.
	restFactor = 3
	// A shorter rest is saved up, since a timer would overshoot it. A longer one comes of a stalled process.
	minRest, maxRest = time.Millisecond, 10 * time.Millisecond
)

// floodGuard bounds what bad signatures cost. The checks of all the addresses that are flooding
// take turns in one slow lane. To refuse them instead would let one caller shut out every new
// token from an office, a carrier's NAT or a load balancer that nobody listed.
type floodGuard struct {
	mu       sync.Mutex
	second   int64
	failures map[netip.Prefix]int

	lane chan struct{} // has room for one check
	rest time.Duration // owed for earlier checks; only the lane's holder uses it
}

func (g *floodGuard) floods(client netip.Addr, now time.Time) bool {
	key := clientaddr.Subnet(client, clientaddr.BitsV4, clientaddr.BitsV6)
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.second == now.Unix() && g.failures[key] >= maxFailures
}

func (g *floodGuard) noteFailure(client netip.Addr, now time.Time) {
	key := clientaddr.Subnet(client, clientaddr.BitsV4, clientaddr.BitsV6)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.failures == nil || g.second != now.Unix() || len(g.failures) >= maxGuarded {
		g.second, g.failures = now.Unix(), map[netip.Prefix]int{}
	}
	g.failures[key]++
}

// enter waits for the lane, and reports false if the request's time is up first. The first
// call for a request sets giveUp. After true, call leave with the time at which the check began.
func (g *floodGuard) enter(ctx context.Context, giveUp *time.Time) bool {
	if giveUp.IsZero() {
		wait := maxLaneWait
		if deadline, ok := ctx.Deadline(); ok {
			wait = min(wait, time.Until(deadline)/2)
		}
		*giveUp = time.Now().Add(wait)
	}
	if !time.Now().Before(*giveUp) {
		return false
	}
	select {
	case g.lane <- struct{}{}:
	case <-time.After(time.Until(*giveUp)):
		return false
	}
	if g.rest >= minRest {
		time.Sleep(min(g.rest, maxRest))
		g.rest = 0
	}
	return true
}

func (g *floodGuard) leave(began time.Time) {
	g.rest += restFactor * time.Since(began)
	<-g.lane
}
