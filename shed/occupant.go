package shed

import "time"

// An occupant finds the one caller that takes over a fifth of a pool's time, with requests that last
// several times as long as the others'. Ranking it last is not enough. It would get each place that
// is free for a moment, and keep it while many of the others came and were refused. So in an overload
// the last places of an estimated limit are kept from it.
//
// It is a vote in which each request counts for its latency, so it needs no table of callers.
type occupant struct {
	caller      uint64
	lead        time.Duration
	own, others time.Duration // moving means of latency
	othersUntil time.Duration // when the others have been away too long to keep room for
}

// note counts a request that has ended.
func (o *occupant) note(caller uint64, latency, now time.Duration) {
	const memory = 32 // requests
	if o.others == 0 {
		*o = occupant{caller: caller, own: latency, others: latency}
	}
	if caller == o.caller {
		o.own += (latency - o.own) / memory
		o.lead = min(o.lead+latency, memory*o.own)
		return
	}
	o.others += (latency - o.others) / memory
	o.othersUntil = now + max(8*latency, time.Second)
	o.lead -= latency / 4
	if o.lead < 0 {
		o.caller, o.lead, o.own = caller, latency, o.others
	}
}

func (o *occupant) found() bool { return o.caller != unknownCaller && o.own > 3*o.others }

// occupants finds a few such callers. Each vote is among the callers that those before it did not find.
type occupants [4]occupant

func (all *occupants) note(caller uint64, latency, now time.Duration) {
	for i := range all {
		o := &all[i]
		o.note(caller, latency, now)
		if !o.found() || caller == o.caller {
			return
		}
	}
}

func (all *occupants) include(caller uint64, now time.Duration) bool {
	for i := 0; i < len(all) && all[i].found(); i++ {
		if caller == all[i].caller {
			return now < all[i].othersUntil
		}
	}
	return false
}

// holdsBackOccupant reports whether an occupant has all the places that it may. The estimator must
// then take the limit for full, or it would never try a higher one.
func (p *pool) holdsBackOccupant() bool {
	return p.occupants[0].found() && p.running.len >= p.limit-keptFromOccupant(p.limit)
}

// keptFromOccupant is an eighth of the limit. A small limit keeps a larger share, to have room for a burst.
func keptFromOccupant(limit int) int { return max(limit/8, min(limit/4, 8), min(limit/2, 3)) }
