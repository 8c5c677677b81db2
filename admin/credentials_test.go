package admin_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint/admin"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

const secretRules = `rules:
  - {name: keys, by: api_key, rate: 1/day, ban: {after: 2/min, for: 10m}}
  - {name: quota, by: org, rate: 99/month, meter: true}
  - {name: users, by: user, rate: 99/day}
  - {name: tenants, by: "header:X-Tenant", rate: 99/day}
  - {name: login, by: [ip, "json:email"], rate: 99/day}
  - {name: sessions, by: "header:X-Session", rate: 99/day}`

// everyField has each call of the API, once for each place in it that takes text. That place is §.
var everyField = []string{
	`POST usage {"key": "§"}`, `POST usage {"key": "§", "rule": "users"}`, `POST usage {"key": "§", "rule": "tenants"}`,
	`POST usage {"key": "192.0.2.1,§", "rule": "login"}`, `POST usage {"key": "fay", "rule": "§"}`, `POST usage {"key": "fay", "plan": "§"}`,
	`POST usage {"§": "fay"}`, `POST find {"name": "§"}`,
	`POST reset {"key": "§"}`, `POST reset {"key": "§", "rule": "tenants"}`, `POST reset {"key": "§", "rule": "quota"}`, `POST reset {"key": "fay", "rule": "§"}`,
	`POST credit {"key": "§", "rule": "users", "amount": 1}`, `POST credit {"key": "§", "rule": "tenants", "amount": 1}`,
	`POST lift {"what": "§"}`, `POST lift {"what": "§", "undo": true}`,
	`PUT accounts/user/§ {}`, `PUT accounts/api_key/§ {}`, `PUT accounts/§/a {}`, `GET accounts/org/§`, `DELETE accounts/org/§`,
	`PUT accounts/org/a {"plan": "§"}`, `PUT accounts/org/a {"limits": {"§": "1/day"}}`, `PUT accounts/org/a {"limits": {"quota": "§"}}`,
	`POST accounts/org/§/top-up {"rule": "quota", "amount": 1, "id": "p"}`, `POST accounts/org/a/top-up {"rule": "quota", "amount": 1, "id": "§"}`,
	`POST accounts/org/a/top-up {"rule": "§", "amount": 1, "id": "p"}`,
	`POST accounts/import {"kind": "org", "name": "§"}`, `POST accounts/import {"§": "org"}`, `POST accounts/import {"kind": "org", "name": "a\u0062", "plan": "§"}`,
	`POST keys {"name": "§"}`, `POST keys {"user": "§"}`, `POST keys {"org": "§"}`, `POST keys {"plan": "§"}`, `POST keys {"expires": "§"}`, `DELETE keys/§`,
	`GET metered?rule=quota&key=§`, `GET metered?rule=§`, `GET metered?rule=quota&period=§`, `GET metered?§=1`,
	`GET accounts?after=§`, `GET keys?after=§`, `GET top?window=§`, `GET temporary?n=§`, `GET status?since=§`, `GET §`,
}

// temporaryFields are the same for a temporary rule, which two calls take.
var temporaryFields = []string{
	`"match": {"api_key": "§"}`, `"match": {"user": ["a", "§"]}`, `"match": {"ip": "§"}`, `"match": {"path": "/§"}`, `"match": {"not": {"org": "§"}}`,
	`"match": {"header": {"X-API-Key": "§"}}`, `"match": {"header": {"X-Client": "§"}}`, `"match": {"header": {"User-Agent": "§*"}}`,
	`"match": {"header": {"§": "1"}}`, `"match": {"query": {"q": "§"}}`, `"match": {"json": {"email": "§"}}`, `"Match": {"plan": "§"}`,
	`"rule": "keys", "key": "§"`, `"rule": "tenants", "key": "§"`, `"rule": "sessions", "key": "§"`, `"rule": "login", "key": "192.0.2.1,§"`, `"rule": "§", "key": "a"`,
	`"match": {"ip": "10.0.0.1"}, "note": "leaked: §."`, `"match": {"ip": "10.0.0.1"}, "rate": "§"`, `"match": {"ip": "10.0.0.1"}, "rate": "1/s", "by": ["§"]`,
}

// watch returns all the commands that Redis has had, with their arguments.
func watch(t *testing.T, redis *redistest.Server) func() string {
	conn, err := net.Dial("tcp", redis.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	fmt.Fprint(conn, "MONITOR\r\n")
	reader := bufio.NewReader(conn)
	if line, _ := reader.ReadString('\n'); line != "+OK\r\n" {
		t.Fatal(line)
	}
	var heard lockedBuffer
	go io.Copy(&heard, reader) //nolint:errcheck // it ends with the connection
	return func() string {
		redis.Do("ECHO", "that is all")
		testkit.Eventually(t, "the last command", func() bool { return strings.Contains(heard.String(), "that is all") })
		return heard.String()
	}
}

func TestNoCredentialReachesAnAnswerTheLogOrRedis(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	commands := watch(t, redis)
	const readToken = "a-read-only-token-0123456789"
	n := start(t, redisstore.New(redis.Client(), redisstore.Config{Timeout: 5 * time.Second}), identities(t)+secretRules, admin.Config{ReadToken: readToken})
	signed := tokenFor(jwt.MapClaims{"sub": "tom"})
	secrets := []string{
		n.newKey(`{"name": "ci", "org": "acme"}`).Secret, fileKey, signed, readToken,
		"stint_" + strings.Repeat("r", 26), "sk-proj-MARKED0123456789abcdefgh",
	}
	calls := everyField
	for _, fields := range temporaryFields {
		calls = append(calls, `POST temporary {"for": "1h", "action": "block", `+fields+`}`, `POST temporary {"for": "1h", "action": "limit", `+fields+`}`)
	}
	calls = append(calls, `POST preview {"for": "§", "action": "§"}`, `POST temporary {"for": "1h", "action": "exempt", "match": {"header": {"X-Client": "§*"}}}`)
	var shown strings.Builder
	do := func(call, secret string) {
		method, rest, _ := strings.Cut(call, " ")
		path, body, _ := strings.Cut(rest, " ")
		escape := url.PathEscape
		if strings.Contains(path, "?") {
			escape = url.QueryEscape
		}
		r := httptest.NewRequest(method, "/api/"+strings.ReplaceAll(path, "§", escape(secret)), strings.NewReader(strings.ReplaceAll(body, "§", secret)))
		r.Header.Set("Authorization", "Bearer "+token)
		w := httptest.NewRecorder()
		n.admin.ServeHTTP(w, r)
		fmt.Fprintln(&shown, call, w.Code, w.Header(), w.Body)
	}
	for _, secret := range secrets {
		n.visit(4, ann, "/", "X-API-Key", secret, "Authorization", "Bearer "+secret, "X-Session", secret)
		for _, call := range calls {
			do(call, secret)
		}
	}
	// Only a rule that counts by it knows this one for a secret.
	const opaque = "0paque-MARKED-session"
	n.visit(1, bob, "/", "X-Session", opaque)
	for _, call := range []string{
		`POST usage {"key": "§"}`, `POST temporary {"for": "1h", "action": "block", "rule": "sessions", "key": "§", "note": "stolen: §"}`,
		`POST temporary {"for": "1h", "action": "block", "match": {"header": {"X-Session": "§"}}}`, `POST reset {"key": "§"}`,
	} {
		do(call, opaque)
	}
	for _, list := range []string{"temporary", "accounts", "accounts/export", "keys", "top", "status", "policy", "metered?rule=quota"} {
		do("GET "+list, "")
	}

	for place, text := range map[string]string{"an answer": shown.String(), "the log": n.log.String(), "Redis": commands()} {
		if !strings.Contains(text, "leaked: (the key legacy).") {
			t.Errorf("%s lacks even the note, so the test cannot see into it", place)
		}
		text = strings.ToLower(text)
		for _, secret := range append(secrets, opaque) {
			if i := strings.Index(text, strings.ToLower(secret[len(secret)-12:])); i >= 0 {
				t.Errorf("%s has %s: %s", place, secret, text[max(0, i-300):i+12])
			}
		}
	}
}

func TestAPastedKeyStillDoesWhatWasMeant(t *testing.T) {
	for _, target := range []string{
		`"match": {"api_key": "§"}`, `"rule": "keys", "key": "§"`, `"rule": "users", "key": "§"`,
		`"match": {"header": {"X-API-Key": "§"}}`, `"match": {"header": {"X-Client": "§"}}`, `"rule": "sessions", "key": "§"`,
	} {
		n := start(t, nil, identities(t)+secretRules, admin.Config{})
		n.ask("POST temporary", `{"for": "1h", "action": "block", `+strings.ReplaceAll(target, "§", fileKey)+`}`, 200, "")
		n.expect(403, ann, "/", "X-API-Key", fileKey, "X-Client", fileKey, "X-Session", fileKey)
		n.expect(200, ann, "/")
	}
}

func TestACallerCannotMakeANameCountAsACredential(t *testing.T) {
	n := start(t, nil, identities(t)+secretRules, admin.Config{})
	const org = "7d444840-9dc0-11d1-b245-5ffdce74fad2"
	n.visit(1, bob, "/", "X-Session", org)
	n.ask("PUT accounts/org/"+org, `{"plan": "pro"}`, 200, org)
	n.ask("POST temporary", `{"for": "1h", "action": "block", "match": {"org": "`+org+`"}}`, 200, org)
	shows(t, n.lookUp(org), `"kind":"org"`, `"status":"refused"`)
}

func TestAPersonWhoTypesASecretAsANameIsAskedFirst(t *testing.T) {
	n := start(t, nil, identities(t)+secretRules+`
  - {name: pairs, by: [ip, "header:X-Auth"], rate: 1000000/s}`, admin.Config{})
	const session, brief, known = "0paque-session-1", "0paque-session-2", "a-customer-of-ours"
	n.ask("PUT accounts/org/"+known, `{}`, 200, known)
	n.visit(1, bob, "/", "X-Session", session, "X-Auth", brief) // the second leaves no usage to find
	n.visit(1, ann, "/", "X-Session", known)
	typed := func(path, body, text string) string {
		r, w := httptest.NewRequest(http.MethodPost, "/api/"+path, strings.NewReader(strings.ReplaceAll(body, "§", text))), httptest.NewRecorder()
		r.Header = map[string][]string{"Authorization": {"Bearer " + token}, "Stint-Typed": {"true"}}
		n.admin.ServeHTTP(w, r)
		return fmt.Sprint(w.Code, w.Body)
	}
	const block = `{"for": "1h", "action": "block", `
	for _, c := range [][2]string{
		{"screen", `{"url": "accounts/user/§"}`}, {"screen", `{"url": "metered?key=§"}`}, {"keys", `{"user": "§"}`},
		{"preview", block + `"match": {"org": "§"}}`}, {"temporary", block + `"match": {"user": ["a", "§"]}}`}, {"temporary", block + `"rule": "users", "key": "§"}`},
	} {
		for text, want := range map[string]string{session: "MAYBE_CREDENTIAL", brief: "MAYBE_CREDENTIAL", known: "200 ", "a-new-customer": "200 "} {
			if got := typed(c[0], c[1], text); !strings.Contains(got, want) {
				t.Errorf("%s with %s: %s, want %s", c, text, got, want)
			}
		}
	}
	for _, target := range []string{`"rule": "sessions", "key": "§"}`, `"match": {"header": {"X-Session": "§"}}}`} {
		if got := typed("temporary", block+target, session); !strings.HasPrefix(got, "200 ") {
			t.Errorf("a block on the secret itself, by %s: %s", target, got)
		}
	}
	if log := n.log.String(); strings.Contains(log, "0paque") || !strings.Contains(log, "a-new-customer") {
		t.Errorf("the log is %s", log)
	}
}
