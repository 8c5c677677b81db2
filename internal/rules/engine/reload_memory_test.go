package engine_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
	"github.com/stint/stint/internal/rules/rule"
	"github.com/stint/stint/internal/testing/fakerequest"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/policy"
)

// A rule can hold thousands of overrides and addresses, so an account that has not called since must not keep it alive.
func TestAReloadLetsGoOfTheOldRules(t *testing.T) {
	const text = "identity: {application: true}\nrules: [{name: quota, by: org, rate: 1000/month, meter: true}]"
	p := policytest.Load(t, text)
	var old []weak.Pointer[rule.Rule]
	for i := range 5 {
		org := fmt.Sprint("org-", i)
		if err := p.SetAccount(t.Context(), policy.Account{Kind: "org", Name: org, Limits: map[string]string{"quota": fmt.Sprint(10+i, "/month")}}); err != nil {
			t.Fatal(err)
		}
		r := fakerequest.New("")
		r.Identity = stint.Identity{User: "kim", Org: org}
		ticket, err := p.Admit(t.Context(), r)
		if err != nil || ticket.Remaining != int64(9+i) {
			t.Fatalf("the account's limit does not apply: %+v, %v", ticket, err)
		}
		ticket.End(stint.Outcome{Status: 200})
		old = append(old, weak.Make(engine.Of(p).Policy().Rules[0]))
		if err := policytest.Reload(t, p, text); err != nil {
			t.Fatal(err)
		}
	}
	for range 3 { // pools keep what they hold for two collections
		runtime.GC()
	}
	for i, r := range old {
		if r.Value() != nil {
			t.Errorf("the rule of policy %d is still in memory", i+1)
		}
	}
}
