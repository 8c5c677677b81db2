package server

import (
	"net/netip"
	"testing"
)

func TestADecisionServiceWithNoCredentialIsClosedToPublicAddresses(t *testing.T) {
	inside, outside := netip.MustParseAddr("10.1.2.3"), netip.MustParseAddr("203.0.113.9")
	for name, c := range map[string]struct {
		token, clientCA string
		decide, rls     bool // whether each is open to the outside
	}{
		"neither":    {},
		"a token":    {token: "s3cret", decide: true},
		"mutual TLS": {clientCA: "ca.pem", rls: true},
	} {
		config := Config{Decide: DecideConfig{Address: ":8081", Token: c.token}, RLS: RLSConfig{Address: ":8082", ClientCA: c.clientCA}}
		listeners, err := config.listeners(true)
		if err != nil {
			t.Fatal(err)
		}
		for i, want := range []bool{true, c.decide, c.rls} { // the first is the gateway
			l := listeners[i]
			allows := func(peer netip.Addr) bool { return l.callers == nil || l.callers.Contains(peer) }
			if !allows(inside) || allows(outside) != want {
				t.Errorf("%s: %s allows a private address: %t, and a public one: %t", name, l.name, allows(inside), allows(outside))
			}
		}
	}
}
