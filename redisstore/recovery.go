package redisstore

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stint/stint"
)

const (
	epochID = "epoch:(probe)"
	// epochLife outlasts the longest period, so a mark never lapses while usage still counts.
	epochLife = 400 * 24 * time.Hour
	// restoreGap is the time that the other nodes get for each step of a recovery.
	restoreGap = syncEvery + probeEvery
)

var errDataLost = errors.New("Redis has lost its data") //nolint:staticcheck // a name

// epochs tells when a server has lost its data. Each server holds the time at which a node first
// found it empty: its epoch. The nodes read it once a second and after an outage. If it has
// changed, each node raises each key to the usage that it knew. Raising is not adding, so three
// nodes that knew of 290, 297 and 297 leave 297. With two nodes, each having admitted 1 more in
// the outage:
//
//	0.0 s  Redis is back, empty. A and B see a new epoch, and go on deciding alone.
//	       They restore their records of resets, and wait for each other's.
//	0.6 s  A raises the key to 290 and B to 297, unless it was reset after they saw it.
//	1.2 s  Each charges its debt, which leaves 299, and asks Redis again.
//
// Debts come last because a higher figure that arrived after one would swallow it. A node
// that returns later waits for nobody.
type epochs struct {
	mu   sync.Mutex
	seen map[subject]int64 // by the subject that a lane probes with

	// inUse is shared by the lanes while they catch up. Loading saved state takes it whole,
	// so that saved debts are not charged before the saved epochs have been checked.
	inUse sync.RWMutex
}

// catchUp tells a server that answers all that it has missed: usage that it has lost, and then
// debts.
func (l *lane) catchUp(wasUp bool) error {
	s := l.store
	key, found := l.probeSubject()
	if !found {
		return nil
	}
	l.catchingUp.Lock()
	defer l.catchingUp.Unlock()
	s.epochs.inUse.RLock()
	defer s.epochs.inUse.RUnlock()
	asked := s.clock.steady()
	epoch, err := withTimeout(s.ctx, s.backgroundTimeout(), func(ctx context.Context) (int64, error) {
		name := (&usage{epochID, key}).appendKey(nil, s.prefix)
		// The jitter tells two epochs apart under an injected clock that stands still.
		return epochScript().Run(ctx, s.client, []string{string(name)}, s.clock.unix(asked)+rand.Int64N(10_000), epochLife.Milliseconds()).Int64()
	})
	if err != nil {
		return err
	}
	s.epochs.mu.Lock()
	lost := epoch != cmp.Or(s.epochs.seen[key], epoch)
	s.epochs.mu.Unlock()

	if lost {
		l.distrustDrops()
		if wasUp && ticks(s.clock.now()-epoch) < 2*restoreGap {
			return errDataLost // the node decides alone until the usage is back
		}
		if err := l.restoreUsage(epoch); err != nil {
			return err
		}
	}
	s.epochs.mu.Lock()
	if s.epochs.seen[key] != epoch {
		s.epochs.seen[key] = epoch
		s.changes.Add(1)
	}
	s.epochs.mu.Unlock()
	l.intact.Store(asked)
	s.fallback.chargeDebts(l.serves)
	return nil
}

func (l *lane) serves(u *usage) bool { return l.store.laneOf(&u.subject) == l }

// distrustDrops goes back to the readings from before the server lost its data.
func (l *lane) distrustDrops() {
	now, intact := l.store.clock.steady(), l.intact.Load()
	l.store.known.updateAll(func(u *usage, entry *knownKey) {
		if h := entry.higher; h != nil && h.replaced >= intact && h.usedAt(now) > entry.usedAt(now) && l.serves(u) {
			*entry = knownKey{reading: h.reading}
		}
	})
}

// restoreUsage raises each of the lane's keys to what this node knows. Doing it twice does no harm.
func (l *lane) restoreUsage(epoch int64) error {
	s := l.store
	s.resets.refresh()
	s.waitForOthers(epoch, restoreGap)
	s.resets.refresh()

	l.distrustDrops() // again, for the answers that have arrived meanwhile
	var tasks []task
	now := s.clock.steady()
	s.known.updateAll(func(u *usage, entry *knownKey) {
		s.resets.apply(u, entry)
		if used := entry.usedAt(now); used > 0 && l.serves(u) {
			op := &stint.Op{Claim: entry.limit.For("").Times(used), Mode: raise, Until: entry.at + entry.lasts}
			tasks = append(tasks, newTask(op, u.subject))
		}
	})
	if err := cmp.Or(s.push(tasks)...); err != nil {
		return err
	}
	s.config.Logger.Warn("Redis lost its data; this node has restored the usage that it knew", "keys", len(tasks))
	s.waitForOthers(epoch, 2*restoreGap)
	return s.ctx.Err()
}

// waitForOthers waits until an epoch has reached an age, if there are other nodes.
func (s *Store) waitForOthers(epoch int64, age time.Duration) {
	if s.fleet.size.Load() > 1 {
		select {
		case <-time.After(min(age-ticks(s.clock.now()-epoch), restoreGap)):
		case <-s.ctx.Done():
		}
	}
}
