package admin_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint"
	"github.com/stint/stint/admin"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

const (
	fileKey   = "Legacy+Key/0f3a=9c1d"
	jwtSecret = "0123456789abcdef0123456789abcdef"
)

// identities reads tokens, stored keys, and fileKey, which is fay's.
func identities(t testing.TB) string {
	file := filepath.Join(t.TempDir(), "keys.yaml")
	entry := fmt.Sprintf(`- {hash: "sha256:%x", name: legacy, user: fay, org: acme, plan: pro}`, sha256.Sum256([]byte(fileKey)))
	if err := os.WriteFile(file, []byte(entry), 0o600); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("identity: {api_keys: {header: X-API-Key, file: %q}, jwt: {secret: %s, org: org, plan: plan}}\n", file, jwtSecret)
}

func tokenFor(claims jwt.MapClaims) string {
	text, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(jwtSecret))
	return text
}

func (n *node) lookUp(text string) adminapi.Usages {
	n.t.Helper()
	return call[adminapi.Usages](n, "usage", toJSON(adminapi.KeyQuery{Key: text}))
}

// post sends a JSON body, if there is one, and otherwise a GET.
func (n *node) post(address, path, body string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	if body != "" {
		r = httptest.NewRequest(http.MethodPost, path, strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
	}
	r.RemoteAddr = address + ":1234"
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	n.service.ServeHTTP(w, r)
	return w
}

// shows checks that a look-up's JSON has each of some parts.
func shows(t testing.TB, reply adminapi.Usages, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got := toJSON(reply); !strings.Contains(got, part) {
			t.Errorf("no %s in %s", part, got)
		}
	}
}

func TestAPastedKeyIsFoundAndReset(t *testing.T) {
	n := start(t, nil, identities(t)+`rules:
  - {name: keys, by: api_key, rate: 5/day}
  - {name: hosts, by: host, rate: 99/day}
  - {name: quota, by: org, rate: 99/month}`, admin.Config{})
	stored := n.newKey(`{"name": "ci", "org": "acme"}`).Secret
	for key, name := range map[string]string{stored: "ci", fileKey: "legacy"} {
		for _, pasted := range []string{key, " " + key + "\r\n", "X-API-Key: " + key, `"Bearer ` + key + `"`, name} {
			n.visit(5, ann, "/", "X-API-Key", key)
			n.expect(429, ann, "/", "X-API-Key", key)
			shows(t, n.lookUp(pasted), `"status":"refused"`, `"api_key":"`+name+`"`, `"left":"0 of 5"`, `"command":"stint reset --rule keys `+name+`"`)
			after := call[adminapi.Usages](n, "reset", toJSON(adminapi.KeyQuery{Key: pasted}))
			shows(t, after, `"status":"allowed"`, `"changed":[{"rule":"keys","key":"`+name+`"}]`)
			n.expect(200, ann, "/", "X-API-Key", key)
		}
		if strings.Contains(n.log.String(), key) {
			t.Errorf("the key is in the log:\n%s", n.log.String())
		}
	}
	// The resets left the org's quota alone, which others share.
	shows(t, n.lookUp("acme"), `"kind":"org"`, `"left":"47 of 99"`)
	n.ask("POST reset", `{"key": "ci", "rule": "quota"}`, 400, "give the key acme")
}

func TestTheCauseComesFirstAndItsActionClearsIt(t *testing.T) {
	const email = `{"email": "Ann@Example.com"}`
	for _, c := range []struct {
		name, rule, temporary string
		names                 []string
		want                  string
	}{
		{"her org's quota", `{name: quota, by: org, rate: 2/month}`, "", []string{"fay", "legacy", fileKey, "acme", ann}, "Rule quota allows 2/month for org acme, and that is used up."},
		{"a global rule", `{name: all, by: global, rate: 2/day}`, "", []string{"fay", fileKey, "acme", ann, bob}, "for all callers together"},
		{"several parts", `{name: login, by: [ip, "json:email"], rate: 2/day}`, "", []string{"ann@example.com", "ANN@example.com", ann, "fay", ann + ",ann@example.com"}, "address 192.0.2.1 and email ann@example.com"},
		{"a temporary limit", "", `"action": "limit", "match": {"path": "/login"}, "rate": "2/day"`, []string{"fay", ann}, "An operator has limited path /login to 2/day"},
		{"a block on a range", "", `"action": "block", "match": {"ip": "192.0.2.0/24"}, "note": "abuse"`, []string{"fay", ann, "192.0.2.77"}, "blocked ip 192.0.2.0/24. Note: abuse"},
		{"a block on an agent", "", `"action": "block", "match": {"header": {"User-Agent": "Bot*"}}`, []string{"fay", ann}, "blocked header:User-Agent Bot*"},
		{"a block on a body field", "", `"action": "block", "match": {"json": {"email": "ann@*"}}`, []string{"fay", ann}, "blocked json:email ann@*"},
		{"a block on a key", "", `"action": "block", "rule": "users", "key": "fay"`, []string{"fay", fileKey, ann}, "blocked user fay under rule users"},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := start(t, nil, identities(t)+"rules: [{name: users, by: user, rate: 99/day}, "+c.rule+"]", admin.Config{})
			if c.temporary != "" {
				n.ask("POST temporary", `{"for": "1h", `+c.temporary+`}`, 200, "")
			}
			login := func() int { return n.post(ann, "/login", email, "X-API-Key", fileKey, "User-Agent", "Bot/1").Code }
			if login(); login() == 0 || login() == http.StatusOK {
				t.Fatal("the caller is not refused")
			}
			for _, name := range c.names {
				if got := n.lookUp(name); len(got.Causes) != 1 || !strings.Contains(got.Causes[0].Summary, c.want) {
					t.Fatalf("%s: want the one cause %q in %s", name, c.want, toJSON(got))
				}
			}
			got := n.lookUp("fay")
			shows(t, got, `"request":"POST /login"`)
			n.ask("POST "+got.Causes[0].Action.Path, toJSON(got.Causes[0].Action.Body), 200, "")
			if status := login(); status != http.StatusOK {
				t.Errorf("after the action: %d", status)
			}
		})
	}
}

func TestOneCallersTroubleIsNotAnothers(t *testing.T) {
	n := start(t, nil, identities(t)+`block: [{path: /admin}, {ip: 203.0.113.0/24}]
rules:
  - {name: users, by: user, rate: 1/day}
  - {name: tenants, match: {path: /t}, by: "header:X-Tenant", rate: 9/day}
  - {name: free, match: {not: {plan: pro}}, by: global, rate: 1/day}`, admin.Config{})
	bo := "Bearer " + tokenFor(jwt.MapClaims{"sub": "bo", "org": "acme"})
	n.visit(2, bob, "/t", "Authorization", bo, "X-Tenant", "fay")
	n.expect(403, "203.0.113.9", "/", "X-Tenant", "fay")
	shows(t, n.lookUp("fay"), `"status":"allowed"`, `"refusals":[]`)
	shows(t, n.lookUp("203.0.113.9"), `"status":"refused"`, "The policy file blocks ip 203.0.113.0/24")
	if got := n.lookUp("acme"); len(got.Refusals) != 1 || strings.Contains(toJSON(got.Causes), "users") {
		t.Errorf("an org lists its members' refusals, and has only its own causes: %s", toJSON(got))
	}
}

func TestALookUpFindsThePlan(t *testing.T) {
	n := start(t, nil, identities(t)+`rules: [{name: users, by: user, rate: 2/day, plans: {pro: 5/day, max: 9/day}}]`, admin.Config{})
	signed := tokenFor(jwt.MapClaims{"sub": "tom", "plan": "max"})
	unnamed := n.newKey(`{"user": "kim", "plan": "pro"}`).Name
	n.newKey(`{"name": "cd", "user": "olga", "org": "big"}`)
	n.ask("PUT accounts/org/big", `{"plan": "max"}`, 200, "")
	n.ask("PUT accounts/user/ada", `{"plan": "pro"}`, 200, "")
	shows(t, n.lookUp("Bearer "+signed), `"kind":"token"`, `"left":"9 of 9"`)
	shows(t, n.lookUp("tom"), `"status":"unknown"`)
	n.visit(3, ann, "/", "Authorization", "Bearer "+signed)
	for name, left := range map[string]string{"tom": "6 of 9", "fay": "5 of 5", "kim": "5 of 5", unnamed: "5 of 5", "olga": "9 of 9", "ada": "5 of 5"} {
		shows(t, n.lookUp(name), `"status":"allowed"`, `"notes":[]`, `"left":"`+left+`"`)
	}
	shows(t, n.lookUp("kim"), `"api_key":"`+unnamed+`"`)
	n.ask("POST usage", `{"key": "fay", "plan": "por"}`, 200, `No rule names the plan \"por\"`)
	n.ask("POST usage", `{"key": "ada", "plan": "max"}`, 200, `plan, pro, wins`)
	shows(t, n.lookUp("Fay"), `"status":"unknown"`, "This caller is unknown")
	shows(t, call[adminapi.Usages](n, "reset", `{"key": "Fay"}`), `"status":"unknown"`)
}

func TestACredentialThatIsNotAcceptedSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, nil, identities(t)+guests, admin.Config{})
		soon := time.Now().Add(time.Minute)
		key := n.newKey(toJSON(map[string]any{"expires": soon})).Secret
		signed := tokenFor(jwt.MapClaims{"sub": "tom", "exp": soon.Unix()})
		shows(t, n.lookUp(key), `"status":"allowed"`)
		time.Sleep(2 * time.Minute)
		for text, want := range map[string]string{
			key: "This key expired on 1 Jan 2000 at 00:01 UTC", signed: "This token expired on 1 Jan 2000 at 00:01 UTC",
			"stint_" + strings.Repeat("a", 26): "mistyped or revoked", tokenFor(jwt.MapClaims{"sub": "tom"}) + "x": "Check its signature",
		} {
			shows(t, n.lookUp(text), `"status":"anonymous"`, want)
		}
	})
}

func TestALookUpTellsWhenEachCauseClears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, nil, `rules: [{name: guests, by: ip, rate: 10/h, algorithm: token_bucket, ban: {after: 3/min, for: 30m}}]`, admin.Config{})
		n.visit(11, ann, "/")
		n.visit(14, bob, "/")
		shows(t, n.lookUp(ann), `"retry_after":360,"until":"2000-01-01T00:06:00Z"`)
		time.Sleep(time.Minute)
		got := n.lookUp(bob)
		if len(got.Causes) != 2 || got.Causes[0].Code != "BANNED" || got.RetryAfter != 29*60 || got.Causes[1].RetryAfter != 5*60 {
			t.Errorf("want a ban for 29 minutes, and a limit for 5: %s", toJSON(got))
		}
		time.Sleep(5 * time.Minute)
		shows(t, n.lookUp(ann), `"status":"allowed"`, `"summary":"Over a rate limit (guests)"`)
	})
}

func TestAQueueThatHasRoomIsNoCauseAndFullSlotsAreOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := start(t, nil, `rules:
  - {name: paced, match: {path: /paced}, by: ip, rate: 1/min, algorithm: token_bucket, over: wait, max_wait: 10s}
  - {name: jobs, match: {path: /job}, by: ip, concurrency: 1}`, admin.Config{})
		n.visit(2, ann, "/paced")
		shows(t, n.lookUp(ann), `"status":"partly_refused"`, `"retry_after":60`)
		time.Sleep(51 * time.Second)
		shows(t, n.lookUp(ann), `"status":"allowed"`)
		n.expect(200, ann, "/paced")

		held, _ := n.policy.Admit(t.Context(), &stint.Request{Client: netip.MustParseAddr(bob), Path: "/job"})
		shows(t, n.lookUp(bob), `"code":"CONCURRENCY_LIMIT_EXCEEDED"`, "allows 1 at once for address "+bob)
		held.End(stint.Outcome{})
		shows(t, n.lookUp(bob), `"status":"allowed"`)
	})
}

func TestTopUpsAndMoneyAreShownAsSuch(t *testing.T) {
	n := start(t, nil, identities(t)+`prices: {default: {input: 1, output: 1}}
rules:
  - {name: quota, by: org, rate: 5/month}
  - {name: budget, by: org, rate: $20/month, cost: llm}`, admin.Config{})
	n.ask("POST accounts/org/acme/top-up", `{"rule": "quota", "amount": 500, "id": "p"}`, 200, "")
	shows(t, n.lookUp("acme"), `"remaining":505,"top_up":500`, `"left":"5 of 5, plus 500 in top-ups"`, `"capacity":20,`, `"left":"$20 of $20"`)
}

func TestANameThatLooksLikeACredentialIsStillFound(t *testing.T) {
	const name = "sk-0123456789abcdefghij0123"
	n := start(t, nil, `rules: [{name: keys, by: api_key, rate: 1/day}]
identity: {application: true}`, admin.Config{})
	admit := func() bool {
		ticket, err := n.policy.Admit(t.Context(), &stint.Request{Identity: stint.Identity{APIKey: name}})
		return err == nil && ticket.Allowed
	}
	if !admit() || admit() {
		t.Fatal("want one request admitted")
	}
	shows(t, n.lookUp(name), `"status":"refused"`)
	if n.ask("POST reset", toJSON(adminapi.KeyQuery{Key: name}), 200, `"changed"`); !admit() {
		t.Error("the reset changed nothing")
	}
}

func TestAnOfferedCommandQuotesACallersText(t *testing.T) {
	n := start(t, nil, `rules: [{name: tenants, by: "header:X-Tenant", rate: 1/day}]`, admin.Config{})
	n.visit(2, ann, "/", "X-Tenant", "-x';$(id)")
	if got, want := n.lookUp(ann).Causes[0].Action.Command, `stint reset --rule tenants -- '-x'\'';$(id)'`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheReadOnlyTokenSeesNoCallersRequests(t *testing.T) {
	n := start(t, nil, identities(t)+`rules: [{name: users, by: user, rate: 1/day}]`, admin.Config{ReadToken: "reader"})
	n.visit(2, ann, "/private", "X-API-Key", fileKey)
	got := send(n.admin, "Bearer reader", "/api/usage", `{"key": "fay"}`).Body.String()
	if !strings.Contains(got, `"status":"refused"`) || strings.Contains(got, ann) || strings.Contains(got, "/private") {
		t.Error(got)
	}
}

// A usage page may show its answer to the customer.
func TestTheReadOnlyTokenSeesNoOperatorsTermsOrWhoUsedAnAddress(t *testing.T) {
	n := start(t, nil, identities(t)+`block: [{user: [fay, eve]}]
rules: [{name: users, by: user, rate: 9/day}]`, admin.Config{ReadToken: "reader"})
	n.ask("POST temporary", `{"action": "block", "match": {"user": ["fay", "eve"]}, "for": "1h", "note": "fraud"}`, 200, "")
	n.ask("POST temporary", `{"action": "block", "match": {"user": ["fay", "eve"], "path": "/x"}, "for": "1h"}`, 200, "")
	n.ask("POST temporary", `{"action": "exempt", "match": {"user": ["fay", "eve"]}, "for": "1h"}`, 200, "")
	n.visit(1, ann, "/", "X-API-Key", fileKey)
	read := func(text string) string {
		return send(n.admin, "Bearer reader", "/api/usage", `{"key": "`+text+`"}`).Body.String()
	}
	shows(t, n.lookUp("fay"), "fraud", "user fay or eve")
	if got := read("fay"); !strings.Contains(got, `"code":"BLOCKED"`) || regexp.MustCompile(`fraud|\beve\b|stint lift`).MatchString(got) {
		t.Error(got)
	}
	shows(t, n.lookUp(ann), `"user":"fay"`)
	if got := read(ann); !strings.Contains(got, `"kind":"address"`) || strings.Contains(got, "fay") {
		t.Error(got)
	}
}

func TestAnUnknownTextThatCannotBeACallerSaysWhy(t *testing.T) {
	n := start(t, nil, identities(t)+`rules: [{name: users, by: user, rate: 9/day}]`, admin.Config{})
	for text, note := range map[string]string{"192.0.2.0/24": "A range is", "org/acme": "Leave out org/", strings.Repeat("x", 300): "at most 256 bytes"} {
		shows(t, n.lookUp(text), `"status":"unknown"`, note)
	}
	shows(t, n.lookUp("2001:db8::/64"), `"notes":[]`)
}

func TestARefusalOnAnotherNodeIsFound(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	rules := identities(t) + `rules: [{name: login, by: [ip, "json:email"], rate: 1/day, plans: {pro: 2/day}}]`
	a := start(t, redisstore.New(redis.Client(), redisstore.Config{Timeout: 5 * time.Second}), rules, admin.Config{Node: "a"})
	b := start(t, redisstore.New(redis.Client(), redisstore.Config{Timeout: 5 * time.Second}), rules, admin.Config{Node: "b"})
	signed := "Bearer " + tokenFor(jwt.MapClaims{"sub": "tom", "plan": "pro"})
	login := func() int { return b.post(ann, "/login", `{"email": "tom@example.com"}`, "Authorization", signed).Code }
	testkit.Eventually(t, "a refusal", func() bool { return login() == http.StatusTooManyRequests })
	var got adminapi.Usages
	testkit.Eventually(t, "the other node's answer", func() bool {
		got = a.lookUp("tom@example.com")
		return len(got.Causes) == 1
	})
	shows(t, got, `"node":"b"`, `"plan":"pro"`, "Rule login allows 2/day")
	a.ask("POST reset", toJSON(got.Causes[0].Action.Body), 200, `"changed"`)
	testkit.Eventually(t, "the reset to reach the other node", func() bool { return login() == http.StatusOK })
}
