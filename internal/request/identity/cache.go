package identity

import (
	"crypto/sha256"
	"sync"
	"time"
	"unsafe"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint"
)

// cacheGeneration is the size of one generation. Good and bad tokens have two each.
const cacheGeneration = 32_768

type digest = [sha256.Size]byte

// hashOf does not copy the text, which for a token over 1 KiB would allocate: see BenchmarkCachedToken.
func hashOf(text string) digest {
	return sha256.Sum256(unsafe.Slice(unsafe.StringData(text), len(text))) //nolint:gosec // the bytes are only read
}

// A verdict is what checking a token's signature showed.
type verdict struct {
	identity     stint.Identity   // zero if the signature is bad
	starts, ends *jwt.NumericDate // each is nil if the token has none
	keys         *keySet          // the fetched keys that it was checked against
	local        *keySet          // and the local ones
	digested     bool             // identity has a digest in place of a name that is too long
	// onlyCounts says that identity is a [Doubt]'s holder, and the caller is anonymous.
	onlyCounts bool
}

func (v *verdict) holdsAt(now time.Time, slack time.Duration) bool {
	return (v.starts == nil || !now.Before(v.starts.Add(-slack))) && (v.ends == nil || now.Before(v.ends.Add(slack)))
}

// at sets onlyCounts for a time.
func (v verdict) at(now time.Time) verdict {
	v.onlyCounts = v.digested || !v.holdsAt(now, leeway)
	return v
}

// tokenCache keeps bad tokens apart from good ones, which they then cannot evict.
type tokenCache struct{ good, bad generations }

func (c *tokenCache) get(d digest) (verdict, bool) {
	if v, ok := c.good.get(d); ok {
		return v, true
	}
	return c.bad.get(d)
}

func (c *tokenCache) put(d digest, v verdict) {
	into, other := &c.good, &c.bad
	if v.identity.User == "" {
		into, other = other, into
	}
	other.forget(d)
	into.put(d, v)
}

// generations is a bounded map that keeps what was used lately. When the young
// half is full it becomes the old one, so a hit seldom needs the write lock.
type generations struct {
	mu         sync.RWMutex
	young, old map[digest]verdict
}

func (g *generations) get(d digest) (verdict, bool) {
	g.mu.RLock()
	v, young := g.young[d]
	old := false
	if !young {
		v, old = g.old[d]
	}
	g.mu.RUnlock()
	if old {
		g.put(d, v)
	}
	return v, young || old
}

func (g *generations) put(d digest, v verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.young == nil || len(g.young) >= cacheGeneration {
		g.young, g.old = map[digest]verdict{}, g.young
	}
	g.young[d] = v
}

func (g *generations) forget(d digest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.young, d)
	delete(g.old, d)
}
