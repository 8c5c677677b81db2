package admin_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/admin"
	"github.com/stint/stint/internal/observe/adminapi"
)

const customers = `identity: {api_keys: {header: X-API-Key}}
rules:
  - {name: quota, by: org, rate: 2/month, plans: {pro: 5/month, max: unlimited}}
  - {name: jobs, by: user, concurrency: 2}
  - {name: exports, match: {path: /export}, by: org, rate: 10/s, cost: 5}`

func startCustomers(t *testing.T) *node {
	now := time.Date(2030, 1, 20, 12, 0, 0, 0, time.UTC)
	return start(t, stint.NewMemoryStore(stint.MemoryConfig{Clock: func() time.Time { return now }}), customers, admin.Config{})
}

// ask makes a call, such as "PUT accounts/org/acme", and checks the answer's status and a part of its body.
func (n *node) ask(call, body string, status int, says string) string {
	n.t.Helper()
	method, path, _ := strings.Cut(call, " ")
	r, w := httptest.NewRequest(method, "/stint/api/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	n.ServeHTTP(w, r)
	if w.Code != status || !strings.Contains(w.Body.String(), says) {
		n.t.Errorf("%s %.100s: %d %s, want %d and %s", call, body, w.Code, w.Body, status, says)
	}
	return w.Body.String()
}

func (n *node) newKey(body string) (key adminapi.NewKey) {
	n.t.Helper()
	if err := json.Unmarshal([]byte(n.ask("POST keys", body, 200, `"key":"stint_`)), &key); err != nil {
		n.t.Fatal(err)
	}
	return key
}

func TestDeletingAnAccountRevokesItsKeysAndNoOthers(t *testing.T) {
	n := start(t, stint.NewMemoryStore(stint.MemoryConfig{}), "block: {anonymous: true}\n"+customers, admin.Config{})
	keys := map[string]adminapi.NewKey{
		"org/acme":   n.newKey(`{"user": "alice", "org": "acme"}`),
		"user/acme":  n.newKey(`{"user": "acme", "org": "b", "name": "deploy"}`),
		"api_key/ci": n.newKey(`{"user": "bob", "org": "c", "name": "ci"}`),
	}
	n.ask("PUT accounts/org/acme", `{"plan": "pro"}`, 200, "pro")
	n.ask("PUT accounts/api_key/ci", `{"plan": "pro"}`, 200, "pro") // and the user has a key but no account
	deleted := map[string]bool{}
	for _, account := range []string{"org/acme", "user/acme", "api_key/ci"} {
		n.ask("DELETE accounts/"+account, "", 200, `"revoked_keys":1`)
		n.ask("DELETE accounts/"+account, "", 404, "account")
		deleted[account] = true
		for holder, key := range keys {
			if got := n.visit(1, ann, "/", "X-API-Key", key.Secret); (got == http.StatusForbidden) != deleted[holder] {
				t.Errorf("after deleting %s, the key of %s gets %d", account, holder, got)
			}
		}
	}
	n.newKey(`{"name": "ci"}`) // the name is free again
}

func TestDeletingAnAccountWarnsOfItsKeysInTheFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys.yaml")
	if err := os.WriteFile(file, fmt.Appendf(nil, `[{hash: "sha256:%064d", org: acme}]`, 1), 0o600); err != nil {
		t.Fatal(err)
	}
	n := start(t, stint.NewMemoryStore(stint.MemoryConfig{}), strings.Replace(customers, "header: X-API-Key", fmt.Sprintf("file: %q", file), 1), admin.Config{})
	for org, want := range map[string]bool{"acme": true, "other": false} {
		n.ask("PUT accounts/org/"+org, `{}`, 200, org)
		if got := n.ask("DELETE accounts/org/"+org, "", 200, org); strings.Contains(got, "key file") != want {
			t.Errorf("deleting %s: %s", org, got)
		}
	}
}

func TestACustomersLife(t *testing.T) {
	n := startCustomers(t)
	n.ask("PUT accounts/org/acme", `{"billing_day": 17}`, 200, `"billing_day":17`)
	key := n.newKey(`{"user": "alice", "org": "acme"}`)
	visit := func(times, want int) {
		t.Helper()
		if got := n.visit(times, ann, "/", "X-API-Key", key.Secret); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
	visit(2, http.StatusOK)
	visit(1, http.StatusTooManyRequests)

	n.ask("PUT accounts/org/acme", `{"plan": "pro", "billing_day": 17}`, 200, `"limit":5,"used":2,"remaining":3`)
	visit(3, http.StatusOK)
	visit(1, http.StatusTooManyRequests)
	got := n.ask("GET accounts/org/acme", "", 200, `"resets_at":"2030-02-17T00:00:00Z"`)
	n.ask("PUT accounts/org/acme", got, 200, got)

	n.ask("PUT accounts/org/acme", `{"plan": "pro", "limits": {"quota": "6/month"}}`, 200, `"limit":6,"used":5`)
	visit(1, http.StatusOK)
	visit(1, http.StatusTooManyRequests)
	n.ask("PUT accounts/org/acme", `{"plan": "max"}`, 200, `"unlimited":true`)
	visit(10, http.StatusOK)
	n.ask("PUT accounts/org/acme", `{}`, 200, `"limit":2`)
	visit(1, http.StatusTooManyRequests)

	listed := n.ask("GET keys", "", 200, `"user":"alice"`) + n.ask("GET accounts/export", "", 200, key.Name)
	n.ask("DELETE keys/"+key.Name, "", 200, key.Name)
	visit(1, http.StatusOK) // now anonymous, and counted by its address
	n.ask("DELETE keys/"+key.Name, "", 404, "no stored key")
	if strings.Contains(listed+n.log.String(), key.Secret) {
		t.Errorf("the key was shown again:\n%s%s", listed, n.log.String())
	}
}

func TestBadAccountCallsSayWhyAndChangeNothing(t *testing.T) {
	n := startCustomers(t)
	key := n.newKey(`{"name": "ci"}`)
	before := n.ask("GET accounts/export", "", 200, "")
	for _, c := range []struct {
		call, body string
		status     int
		says       string
	}{
		{"PUT accounts/team/a", `{}`, 400, "use user, org or api_key"},
		{"PUT accounts/org/a%0A", `{}`, 400, "one line of text"},
		{"PUT accounts/org/a%20", `{}`, 400, "ends with a space"},
		{"PUT accounts/org/a", `{"name": "b"}`, 400, "not the path's"},
		{"PUT accounts/org/a", `{"billing_day": 32}`, 400, "from 1 to 31"},
		{"PUT accounts/org/a", `{"billingDay": 3}`, 400, "billingDay"},
		{"PUT accounts/org/a", `{"limits": "5/month"}`, 400, "an allowance for each rule"},
		{"PUT accounts/org/a", `{"limits": {"qouta": "5/month"}}`, 400, "quota"},
		{"PUT accounts/org/a", `{"limits": {"quota": "5/fortnight"}}`, 400, "unknown period"},
		{"PUT accounts/org/a", `{"limits": {"quota": 5}}`, 400, "there is no rate"},
		{"PUT accounts/org/a", `{"limits": {"quota": null}}`, 400, "write an allowance"},
		{"PUT accounts/org/a", `{"limits": {"quota": "# none"}}`, 400, "quota"},
		{"PUT accounts/org/a", `{"limits": {"quota": {"rate": "5/month", "burst": 9}}}`, 400, "burst"},
		{"PUT accounts/org/a", `{"limits": {"exports": "4/s"}}`, 400, "can never pass"},
		{"PUT accounts/org/a", `{"limits": {"jobs": 4}}`, 400, "counts by user, and not by org"},
		{"PUT accounts/user/a", `{"limits": {"jobs": "4/s"}}`, 400, "give a number"},
		{"GET accounts/org/a", "", 404, "no account"},
		{"DELETE accounts/org/a", "", 404, "no account"},
		{"GET accounts?limit=501", "", 400, "1 to 500"},
		{"POST keys", `{"name": "ci"}`, 400, "stored already"},
		{"POST keys", `{"key": "` + key.Secret + `"}`, 400, "this key is stored already"},
		{"POST keys", `{"key": "short"}`, 400, "16 to 512"},
		{"POST keys", `{"name": "key-0123456789abcdef"}`, 400, "shape"},
		{"POST keys", `{"expires": "2001-01-01T00:00:00Z"}`, 400, "in the past"},
		{"POST keys", `{"expires": "2040-01-01"}`, 400, "such as 2030-12-31T18:00:00Z"},
		{"DELETE keys/" + key.Secret, "", 400, "key itself"},
		{"POST accounts/import", "{\"kind\":\"org\",\"name\":\"a\"}\n" + `{"kind":"org","name":"b","limits":{"jobs":1}}`, 400, "line 2: limits"},
	} {
		if got := n.ask(c.call, c.body, c.status, c.says); strings.Contains(got, key.Secret) {
			t.Errorf("%s quoted the key", c.call)
		}
	}
	n.ask("GET accounts/export", "", 200, before)
}

func TestAnyNameIsAnAccountsAndPagesMissNone(t *testing.T) {
	n := startCustomers(t)
	names := []string{"..", "a b", "a/b", "auth0|1", "é?#"}
	for _, name := range names {
		n.ask("PUT "+adminapi.AccountPath("user", name), `{"plan": "Pro", "limits": {"jobs": 7}}`, 200, `"warning":"no rule names the plan \"Pro\"`)
		n.ask("GET "+adminapi.AccountPath("user", name), "", 200, `"limit":7`)
	}
	var got []string
	for page := (adminapi.Accounts{Next: "user/"}); page.Next != ""; {
		page = call[adminapi.Accounts](n, "accounts?limit=2&after="+adminapi.Segment(page.Next), "")
		for _, a := range page.Accounts {
			got = append(got, a.Name)
		}
	}
	if toJSON(got) != toJSON(names) {
		t.Errorf("listed %q", got)
	}
}

func TestAKeyItselfIsRefusedAsAName(t *testing.T) {
	const issued, imported = "issued-elsewhere-1", "issued-elsewhere-2"
	n := startCustomers(t)
	made := n.newKey(`{}`).Secret
	n.ask("POST keys", `{"key": "`+issued+`"}`, 200, "key-")
	account := func(name string) string { return `{"kind":"api_key","name":"` + name + `"}` + "\n" }
	key := fmt.Sprintf(`{"kind":"key","hash":"sha256:%x"}`+"\n", sha256.Sum256([]byte(imported)))
	var shown string
	for _, c := range [][2]string{
		{"PUT accounts/api_key/" + made, `{}`},
		{"PUT accounts/api_key/" + made + "%20", `{}`},
		{"PUT accounts/api_key/" + issued, `{}`},
		{"PUT accounts/user/" + made, `{}`},
		{"POST accounts/api_key/" + issued + "/top-up", `{"rule": "quota", "amount": 1, "id": "1"}`},
		{"POST keys", `{"name": "` + made + `"}`},
		{"POST keys", `{"name": "` + issued + `"}`},
		{"POST keys", `{"org": "` + imported + `", "key": "` + imported + `"}`},
		{"POST accounts/import", account(made)},
		{"POST accounts/import", account(issued)},
		{"POST accounts/import", account(imported) + key},
		{"POST accounts/import", key + account(imported)},
	} {
		shown += n.ask(c[0], c[1], 400, "key itself")
	}
	shown += n.ask("GET accounts/export", "", 200, "") + n.log.String()
	if strings.Contains(shown, made) || strings.Contains(shown, "issued-elsewhere") {
		t.Errorf("a key was shown:\n%s", shown)
	}
}

func TestAMonthlyRuleThatAsksToSlideSaysThatItHasNoBillingDay(t *testing.T) {
	const rule = `{identity: {application: true}, rules: [{name: q, by: org, rate: 9/month, count: {status: 2xx}%s}]}`
	n := start(t, stint.NewMemoryStore(stint.MemoryConfig{}), fmt.Sprintf(rule, ", algorithm: sliding-log"), admin.Config{})
	n.ask("PUT accounts/org/a", `{"billing_day": 17}`, 200, `rule \"q\" does not renew on the billing day`)
	n = start(t, stint.NewMemoryStore(stint.MemoryConfig{}), fmt.Sprintf(rule, ""), admin.Config{})
	if got := n.ask("PUT accounts/org/a", `{"billing_day": 17}`, 200, "-17T00:00:00Z"); strings.Contains(got, "warning") {
		t.Error(got)
	}
}
