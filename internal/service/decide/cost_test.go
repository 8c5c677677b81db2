package decide

import (
	"encoding/json"
	"strings"
	"testing"
)

const moneyRules = `
identity: {application: true}
prices: {mini: {input: 0.15, cached_input: 0.075, output: 0.60}, default: {input: 5, output: 15}}
rules:
  - {name: tokens, by: org, rate: 1M/month, cost: llm}
  - {name: budget, by: org, rate: $20/month, cost: llm}
`

const (
	ofAcme       = `"request": {"org": "acme", "method": "POST", "path": "/v1/responses"}`
	acmesBudget  = `"rules": [{"rule": "budget", "key": "acme"}]`
	acmesTokens  = `"rules": [{"rule": "tokens", "key": "acme"}]`
	usageOfAMini = `"usage": {"model": "mini", "input": 1000, "cached_input": 2000, "output": 500}`
)

func leaves(t *testing.T, h *Handler, tokens, money string) {
	t.Helper()
	ask(t, h, "peek", `{`+acmesTokens+`, "cost": 0}`, `{"remaining": `+tokens+`, "money": null}`)
	ask(t, h, "peek", `{`+acmesBudget+`, "cost": 0}`, `{"limit": 20, "remaining": `+money+`, "money": true}`)
}

func TestMoneyIsChargedInUnitsOrByUsage(t *testing.T) {
	h := handlerFor(t, moneyRules)
	ask(t, h, "charge", `{`+acmesBudget+`, "cost": 7.5}`, `{"remaining": 12.5}`)
	ask(t, h, "refund", `{`+ofAcme+`, "cost": "$0.25"}`, `{"remaining": 12.75}`)
	ask(t, h, "charge", `{`+ofAcme+`, `+usageOfAMini+`}`, `{}`)
	ask(t, h, "charge", `{`+acmesBudget+`, "cost": 0.0000001}`, `{}`)
	leaves(t, h, "996500", "12.749399")
}

func TestATicketInMoneyEndsWithItsTrueCost(t *testing.T) {
	for ending, left := range map[string][2]string{
		usageOfAMini:                             {"996500", "19.9994"},
		`"cost": 70, "costs": {"budget": 0.07}`:  {"999930", "19.93"},
		`"cost": "$2", "costs": {"tokens": 100}`: {"999900", "18"},
	} {
		h := handlerFor(t, moneyRules)
		ticket := `{"ticket": "` + ask(t, h, "allow", `{`+ofAcme+`, "usage": {"output": 1000}}`, `{"allowed": true}`) + `", `
		leaves(t, h, "999000", "19.985")
		if w := send(h, "POST", "/v1/end", ticket+`"cost": 70}`); w.Code != 400 || !strings.Contains(w.Body.String(), "is in money") {
			t.Errorf("a count alone: %d %s", w.Code, w.Body)
		}
		var e endBody // as it is passed to the server that holds the ticket
		_ = json.Unmarshal([]byte(ticket+ending+`}`), &e)
		passed, _ := json.Marshal(e)
		if failure := h.relay.answer(passed); failure != nil {
			t.Errorf("%s: %s", passed, failure)
		}
		leaves(t, h, left[0], left[1])
	}
}

func TestAUsageMayHaveATierSoundAndFees(t *testing.T) {
	h := handlerFor(t, strings.Replace(moneyRules, "output: 0.60", "output: 0.60, audio_input: 10, tiers: {batch: 0.5}, fees: {web_search: 0.01}", 1))
	ask(t, h, "charge", `{`+ofAcme+`, "usage": {"model": "mini", "tier": "Batch", "audio_input": 1000, "uses": {"web_search": 2}}}`, `{}`)
	ask(t, h, "allow", `{`+acmesBudget+`, "usage": {"model": "mini", "tier": "priority", "input": 1}}`, `{"allowed": false}`)
	leaves(t, h, "999000", "19.975")
}

func TestACostThatCouldBeInEitherUnitIsRefused(t *testing.T) {
	h := handlerFor(t, moneyRules)
	for body, want := range map[string]string{
		`"rules": [{"rule": "budget", "key": "acme"}, {"rule": "tokens", "key": "acme"}], "cost": 5`: "both a count and money",
		ofAcme + `, "cost": 5`:                           "which is in money",
		ofAcme + `, "cost": 0.5`:                         "must be whole",
		acmesTokens + `, "cost": "$5"`:                   "is a count",
		acmesBudget + `, "cost": "€5"`:                   "whatever the currency",
		acmesBudget + `, "cost": 1000001`:                "not from 0 to 1000000;",
		ofAcme + `, "usage": {"input": -1}`:              "from 0 to",
		ofAcme + `, "usage": {"uses": {"websearch": 1}}`: "did you mean web_search?",
	} {
		if w := send(h, "POST", "/v1/charge", "{"+body+"}"); w.Code != 400 || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s: %d %s, want %q", body, w.Code, w.Body, want)
		}
	}
	leaves(t, h, "1000000", "20")
}
