package admin_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/admin"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/observe/alert"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/redisstore"
)

const (
	threeADay = "rules: [{name: guests, by: ip, rate: 3/day}]"
	fourADay  = "rules: [{name: guests, by: ip, rate: 4/day}]"
)

func openStore(t *testing.T, url string, clock func() time.Time) stint.Store {
	t.Helper()
	store, err := redisstore.Open(url, redisstore.Config{Timeout: 5 * time.Second, Clock: clock, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	return store
}

// longApart starts two nodes whose rule has had different rates for a minute.
func longApart(t *testing.T, url string, first, second admin.Config) (a, b *node) {
	var ahead atomic.Int64
	clock := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	a, b = start(t, openStore(t, url, clock), threeADay, first), start(t, openStore(t, url, clock), fourADay, second)
	call[adminapi.Fleet](a, "fleet", "")
	call[adminapi.Fleet](b, "fleet", "")
	ahead.Store(int64(time.Minute))
	return a, b
}

func TestAFloodOnOneNodeShowsOnAnother(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"one Redis": func(t *testing.T) string { return redistest.Start(t).URL() },
		"Sentinel":  func(t *testing.T) string { return redistest.StartReplicated(t).URL() },
		"Cluster":   func(t *testing.T) string { return redistest.StartCluster(t).URL() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := url(t)
			a := start(t, openStore(t, url, nil), threeADay, admin.Config{Node: "a"})
			b := start(t, openStore(t, url, nil), threeADay, admin.Config{Node: "b", Version: "v9"})
			b.visit(50, ann, "/")
			flood := adminapi.Traffic{Admitted: 3, Refused: 47}
			var f adminapi.Fleet
			testkit.Eventually(t, "the flood on the other node's chart", func() bool {
				f = call[adminapi.Fleet](a, "fleet", "")
				var charted uint64
				for _, p := range f.Seconds {
					charted += p.Refused
				}
				return charted == flood.Refused && f.Counted == 2 && call[adminapi.Top](a, "top", "").Keys.Total == 47
			})
			if own, other := f.Nodes[0], f.Nodes[1]; f.LastHour != flood || !own.Self || own.LastHour != (adminapi.Traffic{}) ||
				other.LastHour != flood || other.State != adminapi.Healthy || other.Version != "v9" || other.Policy != own.Policy {
				t.Errorf("the nodes are %+v, with %+v in all", f.Nodes, f.LastHour)
			}
			call[policy.Temporary](a, "temporary", `{"action":"block","match":{"path":"/x"},"for":"1h"}`)
			_ = b.admin.Close()
			testkit.Eventually(t, "the block to reach the other node", func() bool { return b.visit(1, bob, "/x") == http.StatusForbidden })

			testkit.Eventually(t, "the stop to show", func() bool { return call[adminapi.Fleet](a, "fleet", "").Nodes[1].State != adminapi.Healthy })
			if rule := call[adminapi.Policy](a, "policy", "").Rules[0]; rule.Fleet.LastHour.Refused != 47 || rule.Total.Refused != 0 {
				t.Errorf("after the other node stopped, the rule has %+v", rule)
			}
		})
	}
}

func TestTwoRatesForOneRuleAreOneAlertAtAPacedWebhook(t *testing.T) {
	t.Parallel()
	var received lockedBuffer
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) }))
	t.Cleanup(hook.Close)
	alerts := admin.Alerts{Webhook: hook.URL, Format: "feishu"}
	a, b := longApart(t, redistest.Start(t).URL(), admin.Config{Node: "a", Alerts: alerts}, admin.Config{Node: "b", Alerts: alerts})
	const summary = "Nodes disagree about rule guests. Its limit is 3/day on a, but 4/day on b."
	for _, n := range []*node{a, b} {
		testkit.Eventually(t, "the alert on each node", func() bool {
			return slices.ContainsFunc(call[adminapi.Status](n, "status", "").Alerts, func(m alert.Message) bool { return m.Summary == summary })
		})
	}
	_, _ = b.admin.Close(), a.admin.Close() // which sends all that is waiting
	if got := received.String(); strings.Count(got, "[FIRING]") != 1 || !strings.Contains(got, "[FIRING] Stint on a: "+summary) {
		t.Errorf("the webhook got %s", got)
	}
}

func TestTwentyBansOnTwoNodesReachAChatMerged(t *testing.T) {
	t.Parallel()
	var received lockedBuffer
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if received.String() == "" {
			_, _ = io.WriteString(&received, "throttled\n")
			_, _ = io.WriteString(w, `{"code":11232,"msg":"frequency limited"}`)
			return
		}
		_, _ = io.Copy(&received, r.Body)
	}))
	t.Cleanup(hook.Close)
	redis := redistest.Start(t)
	for i := range 2 {
		n := start(t, openStore(t, redis.URL(), nil), banning, admin.Config{Alerts: admin.Alerts{Webhook: hook.URL, Format: "feishu"}})
		for caller := range 10 {
			n.visit(10, fmt.Sprintf("203.0.%d.%d", i, caller), "/")
		}
	}
	testkit.Eventually(t, "all the bans", func() bool { return strings.Count(received.String(), " banned ") == 20 })
	if calls := strings.Count(received.String(), "msg_type"); calls > 10 {
		t.Errorf("they took %d calls", calls)
	}
}

// A node of the first release shares only its heavy hitters, as ordinary records.
func TestAnOlderNodeIsListedAndCanReadTheNewerOnesHitters(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	older := openStore(t, redis.URL(), nil)
	defer older.Close()
	const report = `{"keys":{"total":4,"top":[]},"routes":{"total":4,"top":[]},"addresses":{"total":9,"top":[]},"subnets":{"total":9,"top":[]},"user_agents":{"total":9,"top":[]}}`
	_ = older.Records("top-minute").Put(t.Context(), "OLDERNODE", report, time.Hour)
	n := start(t, openStore(t, redis.URL(), nil), threeADay, admin.Config{Node: "a"})
	n.visit(1, ann, "/")
	testkit.Eventually(t, "each to see the other", func() bool {
		f := call[adminapi.Fleet](n, "fleet", "")
		return f.Uncounted == 1 && len(f.Nodes) == 2 && f.Nodes[1].State == adminapi.Older && f.Nodes[1].LastMinute == adminapi.Traffic{Admitted: 5, Refused: 4} &&
			strings.Contains(fmt.Sprint(older.Records("top-minute").List()), `"key":"`+ann+`","count":1`)
	})
}

// startNginx ends TLS in front of an admin handler: at the root, and under /ops/stint/. The client trusts it.
func startNginx(t *testing.T, h http.Handler) (origin string, client *http.Client) {
	behind, lender := httptest.NewServer(h), httptest.NewTLSServer(nil) // the second lends its certificate
	t.Cleanup(behind.Close)
	t.Cleanup(lender.Close)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir, addr := t.TempDir(), testkit.FreeAddr(t)
	for name, text := range map[string][]byte{
		"cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}),
		"key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"nginx.conf": fmt.Appendf(nil, `daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
  access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen %s ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
    location / { proxy_pass %[2]s; }
    location /ops/stint/ { proxy_pass %[2]s/; }
  }
}`, addr, behind.URL),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testkit.Start(t, exec.CommandContext(t.Context(), testkit.Program(t, "nginx"), "-e", "stderr", "-p", dir, "-c", "nginx.conf"), addr)
	return "https://" + addr, lender.Client()
}

func TestTheAPIBehindNginxWithTLS(t *testing.T) {
	t.Parallel()
	n := start(t, nil, threeADay, admin.Config{})
	origin, client := startNginx(t, n.admin)
	for _, prefix := range []string{"", "/ops/stint"} {
		for _, c := range []struct {
			path, token, body string
			status            int
			want              string
		}{
			{"", "", "", 200, "<title>Stint"}, // nginx adds the slash
			{"/index.html", "", "", 200, "<title>Stint"},
			{"/api/fleet", "wrong", "", 401, "admin token"},
			{"/api/fleet", token, "", 200, `"counted":1`},
			{"/api/temporary", token, `{"action":"block","match":{"path":"` + prefix + `/x"},"for":"1h"}`, 200, `"block"`},
		} {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, origin+prefix+c.path, strings.NewReader(c.body))
			if c.body != "" {
				r.Method = http.MethodPost
			}
			r.Header.Set("Authorization", "Bearer "+c.token)
			resp, err := client.Do(r)
			if err != nil {
				t.Fatal(err)
			}
			body, _ := io.ReadAll(resp.Body)
			_ = resp.Body.Close()
			if resp.StatusCode != c.status || !strings.Contains(string(body), c.want) || !strings.HasPrefix(resp.Request.URL.String(), origin+prefix) {
				t.Errorf("%s%s: %d from %s: %.200s", prefix, c.path, resp.StatusCode, resp.Request.URL, body)
			}
		}
		n.expect(http.StatusForbidden, ann, prefix+"/x")
	}
}

func TestTheFleetInABrowserBehindNginx(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	a, b := longApart(t, redis.URL(), admin.Config{Node: "web-1", Version: "v1.0"}, admin.Config{Node: "<b>web-2", Version: "v2.0"})
	origin, _ := startNginx(t, a.admin)
	kill := sync.OnceFunc(redis.Kill)
	flooded, stopRedis := httptest.NewServer(b), httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		kill()
		a.visit(5, bob, "/")
	}))
	defer flooded.Close()
	defer stopRedis.Close()
	runNode(t, "fleet.js", testkit.Program(t, "chromium"), origin+"/ops/stint/", token, flooded.URL, stopRedis.URL)
}
