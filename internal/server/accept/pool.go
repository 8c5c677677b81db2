package accept

import (
	"cmp"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/stint/stint/internal/request/clientaddr"
)

// staleAfter is how long any caller is given to send a request.
const staleAfter = time.Second

// A pool bounds a listener's connections. Below its capacity it closes none, however
// many one peer has. At capacity, each new connection costs one that is open:
//
//  1. An idle one goes first, from the peer that has the most idle, oldest first. A
//     connection is idle until a request's whole head has arrived. One that has been
//     idle for under a second is spared, unless its peer is among the heaviest,
//     because it is probably about to be used. Trusted proxies come last.
//  2. With none idle, the heaviest peer loses a busy one, if it has over twice as many
//     as the newcomer's peer. A trusted proxy never does.
//  3. Otherwise the new connection is closed.
//
// With room for 1,000, say, an office has 400 busy and 20 idle, and a bot has 580
// idle. Each newcomer closes one of the bot's. If the bot makes all of its own busy,
// the office's 20 go once they are a second old. Then the bot's new connections are
// closed, and a third caller's takes the place of one of the bot's.
//
// Requests only mark their connection, and take no lock. So the pool learns what is
// idle from a survey of all connections, which it uses for many newcomers.
type pool struct {
	capacity int

	mu     sync.Mutex
	count  int
	peers  map[netip.Prefix]*peer
	survey survey
}

// A peer is one address, or one /64 of IPv6.
type peer struct {
	key     netip.Prefix
	trusted bool
	conns   []*conn
}

type survey struct {
	idle     []candidate // in the order in which to close them
	more     bool        // there were too many to list
	heaviest *peer       // of those that are not trusted
	expires  time.Duration
}

type candidate struct {
	conn      *conn
	idleSince int64
	// rank is how many idle connections its peer has once the older ones are closed.
	rank int
}

func newPool(capacity int) *pool { return &pool{capacity: capacity, peers: map[netip.Prefix]*peer{}} }

func (p *pool) size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.count
}

// add puts c in the pool. If that overfills it, add takes out a connection, which
// may be c, and returns it to be closed, with its peer's address.
func (p *pool) add(c *conn, addr netip.Addr, trusted bool) (loser *conn, from netip.Prefix) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.SetBusy() // so that the survey leaves it out
	if c.cut == nil {
		defer c.SetIdle()
	}
	p.insertLocked(c, addr, trusted)
	if p.count <= p.capacity {
		return nil, from
	}
	loser = p.idlestLocked()
	if loser == nil {
		loser = p.busiestLocked(c)
	}
	from = loser.peer.key
	p.removeLocked(loser)
	return loser, from
}

// move counts c against another peer, unless it has left the pool.
func (p *pool) move(c *conn, addr netip.Addr, trusted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.peer != nil {
		p.removeLocked(c)
		p.insertLocked(c, addr, trusted)
		c.SetIdle() // voids its rank in the survey
	}
}

func (p *pool) remove(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.peer != nil {
		p.removeLocked(c)
	}
}

func (p *pool) insertLocked(c *conn, addr netip.Addr, trusted bool) {
	key := clientaddr.Subnet(addr, clientaddr.BitsV4, clientaddr.BitsV6)
	if trusted { // its neighbours in a /64 may not be
		key = netip.PrefixFrom(addr, addr.BitLen())
	}
	from := p.peers[key]
	if from == nil {
		from = &peer{key: key}
		p.peers[key] = from
	}
	c.peer, c.index = from, len(from.conns)
	from.conns, from.trusted = append(from.conns, c), trusted
	p.count++
}

func (p *pool) removeLocked(c *conn) {
	from := c.peer
	last := len(from.conns) - 1
	from.conns[c.index] = from.conns[last]
	from.conns[c.index].index = c.index
	from.conns[last] = nil
	from.conns = from.conns[:last]
	if last == 0 {
		delete(p.peers, from.key)
	}
	c.peer = nil
	p.count--
}

// idlestLocked returns the idle connection to close next, or nil.
func (p *pool) idlestLocked() *conn {
	s := &p.survey
	for surveyed := false; ; {
		if !surveyed && (time.Since(epoch) >= s.expires || len(s.idle) == 0 && s.more) {
			p.surveyLocked()
			surveyed = true
		}
		if len(s.idle) == 0 {
			return nil
		}
		next := s.idle[0]
		s.idle = s.idle[1:]
		if next.conn.peer != nil && next.conn.idleSince.Load() == next.idleSince {
			return next.conn
		}
	}
}

// busiestLocked chooses between a connection of the heaviest peer and the newcomer.
func (p *pool) busiestLocked(newcomer *conn) *conn {
	own, heaviest := len(newcomer.peer.conns), p.survey.heaviest
	if newcomer.peer.trusted { // it stands for many callers
		own = 1
	}
	if heaviest == nil || heaviest == newcomer.peer || len(heaviest.conns) <= 2*own {
		return newcomer
	}
	return heaviest.conns[len(heaviest.conns)-1]
}

func (p *pool) surveyLocked() {
	start := time.Since(epoch)
	var s survey
	most := 0
	for _, from := range p.peers {
		most = max(most, len(from.conns))
		if !from.trusted && (s.heaviest == nil || len(from.conns) > len(s.heaviest.conns)) {
			s.heaviest = from
		}
	}
	for _, from := range p.peers {
		s.idle = from.appendIdle(s.idle, int64(start-staleAfter), most, p.capacity)
	}
	slices.SortFunc(s.idle, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), cmp.Compare(a.idleSince, b.idleSince))
	})
	if batch := p.capacity/16 + 1; len(s.idle) > batch {
		s.idle, s.more = slices.Clone(s.idle[:batch]), true
	}
	end := time.Since(epoch)
	s.expires = end + 10*(end-start) // so that a flood of newcomers cannot fill the time with surveys
	p.survey = s
}

// appendIdle adds the peer's connections that may be closed. Those idle since before
// stale always may. So may all, if they are a quarter of the most that any peer has.
func (from *peer) appendIdle(all []candidate, stale int64, most, capacity int) []candidate {
	start := len(all)
	for _, c := range from.conns {
		if since := c.idleSince.Load(); since != busy {
			all = append(all, candidate{conn: c, idleSince: since})
		}
	}
	own := all[start:]
	slices.SortFunc(own, func(a, b candidate) int { return cmp.Compare(a.idleSince, b.idleSince) })
	for i := range own {
		own[i].rank = len(own) - i
		if own[i].idleSince > stale && 4*own[i].rank < most {
			return all[:start+i]
		}
		if from.trusted {
			own[i].rank -= capacity + 1
		}
	}
	return all
}
