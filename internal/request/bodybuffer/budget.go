package bodybuffer

import "sync"

// Budget is how many bytes all the bodies of a process may hold together. It has
// room for the largest body that a rule may read, packed and unpacked.
const Budget = 36 << 20

// process is the budget of every body that a caller sends.
var process = newBudget(Budget)

// A budget shares memory between callers. Anyone may use what is free. When none
// is, the caller that holds the most loses its largest body.
type budget struct {
	mu       sync.Mutex
	unpinned sync.Cond
	size     int
	used     int
	holdings []*holding
	shares   map[string]*share // by caller
	spares   map[*Spare]bool
	spared   int // their bytes, which are not in used
}

// A share is what one caller holds, in all its requests.
type share struct{ bytes, holdings int }

// A holding is what one body holds. The budget's mutex guards it.
type holding struct {
	body  *Body
	share *share // nil unless it is among the budget's holdings
	index int    // in those
	bytes int
	// pins counts the functions that are working on the bytes. Evicting the body
	// would free nothing until they return.
	pins   int
	closed bool
}

func newBudget(size int) *budget {
	b := &budget{size: size, shares: map[string]*share{}, spares: map[*Spare]bool{}}
	b.unpinned.L = &b.mu
	return b
}

// take adds n bytes to h, and evicts heavier holdings if it must. It reports
// false if h is itself the heaviest. No body's mutex may be held.
func (b *budget) take(h *holding, n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !h.closed {
		b.addLocked(h, n)
		if b.used <= b.size {
			b.dropSparesLocked()
			return true
		}
		victim := b.heaviestLocked(h)
		b.addLocked(h, -n)
		switch {
		case victim == h:
			return false
		case victim.pins > 0:
			b.unpinned.Wait() // a pin lasts only for a computation
		default:
			b.closeLocked(victim)
			b.mu.Unlock()
			victim.body.fail(NoRoom)
			b.mu.Lock()
		}
	}
	return false
}

// heaviestLocked is the largest holding of the caller that holds the most. In a
// tie it is the asker, which has less to lose. Each search ends a request, so a
// scan costs little beside what the request did.
func (b *budget) heaviestLocked(asker *holding) *holding {
	heaviest := asker
	for _, h := range b.holdings {
		if more := h.share.bytes - heaviest.share.bytes; more > 0 || more == 0 && h.bytes > heaviest.bytes {
			heaviest = h
		}
	}
	return heaviest
}

func (b *budget) addLocked(h *holding, n int) {
	if h.share == nil {
		caller := h.body.source.Caller
		if b.shares[caller] == nil {
			b.shares[caller] = new(share)
		}
		h.share, h.index = b.shares[caller], len(b.holdings)
		h.share.holdings++
		b.holdings = append(b.holdings, h)
	}
	h.bytes += n
	h.share.bytes += n
	b.used += n
}

// give returns n of h's bytes.
func (b *budget) give(h *holding, n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !h.closed {
		b.addLocked(h, -n)
	}
}

// close returns all of h's bytes, for good.
func (b *budget) close(h *holding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closeLocked(h)
}

func (b *budget) closeLocked(h *holding) {
	h.closed = true
	if h.share == nil {
		return
	}
	b.addLocked(h, -h.bytes)
	h.share.holdings--
	if h.share.holdings == 0 {
		delete(b.shares, h.body.source.Caller)
	}
	end := len(b.holdings) - 1
	last := b.holdings[end]
	last.index = h.index
	b.holdings[h.index] = last
	b.holdings[end] = nil
	b.holdings, h.share = b.holdings[:end], nil
	b.unpinned.Broadcast()
}

// pin keeps h from eviction until unpin. It reports false if that is too late.
func (b *budget) pin(h *holding) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !h.closed {
		h.pins++
	}
	return !h.closed
}

func (b *budget) unpin(h *holding) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.pins--
	b.unpinned.Broadcast()
}

func (b *budget) halfFull() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used >= b.size/2
}
