package accept

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

// A crowd is some connections from one peer. They have been idle for a time, or are busy.
type crowd struct {
	from  string
	count int
	idle  time.Duration
}

const balancer = "10.0.0.1"

func TestAFullPoolClosesTheRightConnection(t *testing.T) {
	const office, bot, other, old, fresh = "192.0.2.1", "203.0.113.1", "198.51.100.1", time.Minute, time.Millisecond
	for name, c := range map[string]struct {
		open     []crowd
		newcomer string
		want     int // which crowd loses one; -1 is the newcomer
	}{
		"most idle first":              {[]crowd{{office, 10, old}, {bot, 90, fresh}}, other, 1},
		"oldest first":                 {[]crowd{{bot, 50, fresh}, {bot, 1, old}, {bot, 49, fresh}}, bot, 1},
		"a large busy office is safe":  {[]crowd{{office, 60, busy}, {office, 1, fresh}, {bot, 39, fresh}}, office, 2},
		"stale before busy":            {[]crowd{{bot, 99, busy}, {office, 1, old}}, other, 1},
		"busy before about to speak":   {[]crowd{{bot, 97, busy}, {office, 3, fresh}}, other, 0},
		"the heaviest gets no more":    {[]crowd{{bot, 97, busy}, {office, 3, fresh}}, bot, -1},
		"equals do not cut each other": {[]crowd{{office, 55, busy}, {other, 45, busy}}, other, -1},
		"a balancer's idle go last":    {[]crowd{{balancer, 98, old}, {bot, 2, old}}, other, 1},
		"but they do go":               {[]crowd{{balancer, 98, old}, {bot, 2, busy}}, other, 0},
		"a balancer is never cut":      {[]crowd{{balancer, 100, busy}}, other, -1},
		"a balancer has room made":     {[]crowd{{balancer, 80, busy}, {bot, 20, busy}}, balancer, 1},
		"one /64 is one peer":          {[]crowd{{"2001:db8::1", 30, old}, {"2001:db8::2", 30, fresh}, {office, 40, old}}, other, 0},
	} {
		p, crowdOf := newPool(100), map[*conn]int{}
		add := func(from string, i int) (added, loser *conn) {
			added = new(conn)
			crowdOf[added] = i
			loser, _ = p.add(added, netip.MustParseAddr(from), from == balancer)
			return added, loser
		}
		for i, crowd := range c.open {
			for range crowd.count {
				added, loser := add(crowd.from, i)
				if loser != nil {
					t.Fatalf("%s: closed one below capacity", name)
				}
				if added.idleSince.Add(-int64(crowd.idle)); crowd.idle == busy {
					added.SetBusy()
				}
			}
		}
		if _, loser := add(c.newcomer, -1); loser == nil || crowdOf[loser] != c.want || p.size() != 100 {
			t.Errorf("%s: closed one of crowd %d, want %d; %d are open", name, crowdOf[loser], c.want, p.size())
		}
	}
}

// BenchmarkFullPool is the cost of a newcomer, surveys included.
func BenchmarkFullPool(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			p, addr := newPool(size), netip.MustParseAddr("192.0.2.1")
			for range size {
				p.add(new(conn), addr, false)
			}
			for b.Loop() {
				p.add(new(conn), addr, false)
			}
		})
	}
}
