package identity

import (
	"context"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint/internal/testing/fakerequest"
)

// A flooded resolver takes a millisecond for each check, and has had enough bad ones from 2001:db8::/64.
type flooded struct {
	*Resolver
	checks, made atomic.Int64
}

func newFlooded(t *testing.T) *flooded {
	f := &flooded{Resolver: resolver(t, Config{JWT: &JWTConfig{Secret: []string{secret}}})}
	for n := range maxFailures {
		f.from(t.Context(), "2001:db8::"+strconv.Itoa(n), f.forged())
	}
	f.tokens.check = func(method jwt.SigningMethod, signed string, signature []byte, key any) error {
		f.checks.Add(1)
		time.Sleep(time.Millisecond)
		return method.Verify(signed, signature, key)
	}
	return f
}

func (f *flooded) forged() string {
	return sign("HS256", []byte("guess"), "", claims{"sub": f.made.Add(1)})
}

func (f *flooded) from(ctx context.Context, addr string, tokens ...string) (user string, unchecked bool, took time.Duration) {
	request, start := fakerequest.New("", "Authorization", strings.Join(tokens, " ")), time.Now()
	request.Client = netip.MustParseAddr(addr)
	id, doubt := f.Resolve(ctx, request)
	return id.User, doubt.Unchecked, time.Since(start)
}

func TestAFloodGetsAQuarterOfACoreAndShutsNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := newFlooded(t), time.Now()
		var flood sync.WaitGroup
		for range 16 {
			flood.Go(func() {
				for time.Since(start) < 800*time.Millisecond {
					f.from(t.Context(), "2001:db8::1", f.forged())
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
		neighbour := hmac(claims{"sub": "near"})
		if user, _, _ := f.from(t.Context(), "2001:db8::2", neighbour); user != "near" {
			t.Error("the flood shut out a new token from its address")
		}
		if user, _, took := f.from(t.Context(), "2001:db8::2", neighbour); user != "near" || took != 0 {
			t.Errorf("a known token took %v, and gave %q", took, user)
		}
		if user, _, took := f.from(t.Context(), "192.0.2.9", hmac(claims{"sub": "far"})); user != "far" || took != time.Millisecond {
			t.Errorf("a token from another address took %v, and gave %q", took, user)
		}
		flood.Wait()
		if busy := time.Duration(f.checks.Load()-2) * time.Millisecond; busy > time.Since(start)/4 {
			t.Errorf("checks took %v of %v", busy, time.Since(start))
		}
	})
}

func TestARequestWaitsOnceForAllItsTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, good := newFlooded(t), hmac(claims{"sub": "kim"})
		f.tokens.guard.lane <- struct{}{}
		if _, unchecked, took := f.from(t.Context(), "2001:db8::1", f.forged(), f.forged(), good); !unchecked || took != maxLaneWait {
			t.Errorf("unchecked = %v after %v", unchecked, took)
		}
		hurried, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if _, unchecked, took := f.from(hurried, "2001:db8::1", good); !unchecked || took != 10*time.Millisecond {
			t.Errorf("with a deadline, unchecked = %v after %v", unchecked, took)
		}
		time.Sleep(time.Second)
		if user, _, _ := f.from(t.Context(), "2001:db8::1", good); user != "kim" {
			t.Error("the address is still in the lane after its flood")
		}
	})
}

func TestOneBadTokenRepeatedIsNoFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFlooded(t)
		bad := f.forged()
		for range 2 * maxFailures {
			f.from(t.Context(), "192.0.2.9", bad)
		}
		if f.checks.Load() != 1 || f.tokens.guard.floods(netip.MustParseAddr("192.0.2.9"), time.Now()) {
			t.Errorf("it took %d checks, or counted as a flood", f.checks.Load())
		}
	})
}
