package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/admin"
	"github.com/stint/stint/internal/logs/accesslog"
	"github.com/stint/stint/internal/logs/replay"
	"github.com/stint/stint/internal/rules/spec"
	"github.com/stint/stint/internal/testing/redistest"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/redisstore"
)

func TestActionsInABrowser(t *testing.T) {
	t.Parallel()
	redis := redistest.Start(t)
	n := start(t, redisstore.New(redis.Client(), redisstore.Config{Timeout: 5 * time.Second}), `trusted_proxies: [127.0.0.1]
rules:
  - {name: guests, by: ip, rate: 5/day, algorithm: token_bucket} # which midnight does not reset
  - {name: login, match: {path: /login}, by: ip, rate: 1/day, algorithm: token_bucket, ban: {after: 1/min, for: 1h}}`, admin.Config{Node: "web-1"})
	n.HandleFunc("/arrange/bans", func(http.ResponseWriter, *http.Request) {
		for i := range 120 {
			n.visit(2, fmt.Sprint("10.0.0.", 100+i), "/login")
		}
	})
	n.HandleFunc("/arrange/mistakes", func(w http.ResponseWriter, _ *http.Request) {
		n.write("rules:\n  - {name: a, by: ip, rate: 1/fortnight}\n  - {name: b, by: ip, rate: 1/eon}")
		if n.policy.Reload() == nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	n.HandleFunc("/arrange/outage", func(http.ResponseWriter, *http.Request) { redis.Kill() })
	server := httptest.NewServer(n)
	defer server.Close()
	runNode(t, "actions.js", testkit.Program(t, "chromium"), server.URL, token)
}

func TestManagingAccountsInABrowser(t *testing.T) {
	t.Parallel()
	n := start(t, nil, `identity: {api_keys: {header: X-API-Key}}
rules: [{name: quota, by: org, rate: 10/month, plans: {pro: 20/month}, meter: true}, {name: sessions, by: "header:X-Session", rate: 99/s}]`, admin.Config{})
	server := httptest.NewServer(n)
	defer server.Close()
	runNode(t, "directory.js", testkit.Program(t, "chromium"), server.URL, token)
}

// This test is here because the browser's driver is.
func TestPrintingAReplayReport(t *testing.T) {
	t.Parallel()
	var lines strings.Builder
	for i, caller := range []int{1, 1, 2, 2, 2, 3} {
		fmt.Fprintf(&lines, "192.0.2.%d - - [03/Mar/2025:12:00:0%d +0000] \"GET / HTTP/1.1\" 200 5\n", caller, i)
	}
	log, err := accesslog.Open([]string{"-"}, accesslog.Config{Stdin: strings.NewReader(lines.String())})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	report, err := replay.Run(t.Context(), log, replay.Config{Policy: spec.Parse("stint.yaml", []byte("rules: [{name: all, by: global, rate: 2/day}]")), Top: 10})
	if err != nil {
		t.Fatal(err)
	}
	page := filepath.Join(t.TempDir(), "report.html")
	if err := report.SavePage(page); err != nil {
		t.Fatal(err)
	}
	runNode(t, "report.js", testkit.Program(t, "chromium"), "file://"+page)
}
