package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	adminToken = "the-admin-token-of-the-soak-tests"
	// parcel is how many requests each sale pays for.
	parcel = 30
	// slowCustomer never finishes a request, and idleCustomer buys top-ups and never spends one.
	slowCustomer, idleCustomer = "slow", "idle"
)

// An operator is a billing system. It changes accounts and keys through any node,
// whatever is happening to the fleet, and repeats a call until it is acknowledged.
type operator struct {
	t        *testing.T
	balancer *balancer

	// These may be read only while it is not at work.
	sales   int64
	keys    []storedKey
	spreads []span // from each change of a key until every node went by it
}

type storedKey struct {
	Name, Key string
	revoked   bool
}

func newOperator(t *testing.T, b *balancer) *operator {
	o := &operator{t: t, balancer: b}
	signUp := func(org, terms string) {
		o.call("PUT", "accounts/org/"+org, terms, nil)
		b.keys[org] = o.newKey(org).Key
	}
	signUp(slowCustomer, `{"plan": "pro"}`)
	for _, f := range flows {
		for i := 0; f.rule != "" && i < f.callers; i++ {
			if len(f.may) == len(honest) {
				signUp(f.caller(i), `{"plan": "pro", "billing_day": 1}`)
			} else {
				signUp(f.caller(i), `{}`)
			}
		}
	}
	o.sell()
	o.rotate() // when every node has this key, it has all that came before
	return o
}

func (o *operator) work(over <-chan struct{}) {
	var running sync.WaitGroup
	running.Go(func() { until(over, 3*time.Second, o.sell) })
	running.Go(func() { until(over, time.Second, o.rotate) })
	running.Wait()
}

// sell gives one more parcel to each customer that runs out: by a plan, by a limit
// of its own, or by a top-up. It moves another customer between two roomy plans.
func (o *operator) sell() {
	o.sales++
	terms := fmt.Sprintf(`{"plan": "small", "limits": {"calls": "%d/month"}}`, parcel*o.sales)
	if o.sales <= 2 {
		terms = []string{`{"plan": "small"}`, `{"plan": "large"}`}[o.sales-1]
	}
	o.call("PUT", "accounts/org/growing-0", terms, nil)
	o.call("PUT", "accounts/org/billed-0", []string{`{"plan": "scale"}`, `{"plan": "pro"}`}[o.sales%2], nil)
	for range 2 { // a payment's webhook can come twice
		const topUp = `{"rule": %q, "amount": %v, "id": "payment-%d"}`
		o.call("POST", "accounts/org/prepaid-0/top-up", fmt.Sprintf(topUp, "calls", parcel, o.sales), nil)
		o.call("POST", "accounts/org/"+idleCustomer+"/top-up", fmt.Sprintf(topUp, "calls", parcel, o.sales), nil)
		o.call("POST", "accounts/org/thrifty-0/top-up", fmt.Sprintf(topUp, "budget", parcel*chatCost/1e6, o.sales), nil)
	}
}

// rotate makes a key, and revokes every second one again.
func (o *operator) rotate() {
	key := o.newKey("rotating")
	o.awaitAll(key, served)
	if key.revoked = len(o.keys)%2 == 1; key.revoked {
		o.call("DELETE", "keys/"+key.Name, "", nil)
		o.awaitAll(key, unknownKey)
	}
	o.keys = append(o.keys, key)
}

func (o *operator) newKey(org string) (key storedKey) {
	o.call("POST", "keys", fmt.Sprintf(`{"user": %q, "org": %q}`, org, org), &key)
	return key
}

func (o *operator) try(key storedKey, on *target) (outcome string) {
	return o.balancer.send(on, flow{path: "/keyed"}, "operator", key.Key)
}

// awaitAll waits until a key has an outcome on every node.
func (o *operator) awaitAll(key storedKey, want string) {
	began := now()
	for _, target := range o.balancer.targets {
		for got := o.try(key, target); got != want; got = o.try(key, target) {
			if (span{began, now()}).length() > time.Minute {
				o.t.Errorf("after a minute, the key %s gets %q on %s; want %q", key.Name, got, target.addr, want)
				return
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
	o.spreads = append(o.spreads, span{began, now()})
}

// call asks the admin API, and decodes the answer if into is not nil.
func (o *operator) call(method, path, body string, into any) {
	var last string
	for try := range 600 {
		request, err := http.NewRequest(method, "http://"+o.balancer.pick().admin+"/api/"+path, strings.NewReader(body))
		if err != nil {
			panic(err)
		}
		request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Content-Type": {"application/json"}}
		status, answer, err := exchange(scraper, request)
		last = fmt.Sprint(status, " ", answer, " ", err)
		if err != nil || status == http.StatusServiceUnavailable {
			time.Sleep(100 * time.Millisecond)
			continue
		}
		if method == "DELETE" && status == http.StatusNotFound && try > 0 { // an earlier try was applied
			return
		}
		if status < 300 && (into == nil || json.Unmarshal([]byte(answer), into) == nil) {
			return
		}
		break
	}
	o.t.Errorf("%s %s %s: %s", method, path, body, last)
}
