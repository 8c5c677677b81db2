package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stint/stint/internal/testing/redistest"
)

func TestAccountsAndKeysFromTheCommandLine(t *testing.T) {
	o := newOperator(t)
	o.env[len(o.env)-1] = "STINT_CONFIG=" + o.write("stint.yaml", `identity: {api_keys: {header: X-API-Key}}
rules: [{name: quota, by: org, rate: 1/month, plans: {pro: 3/month}}]`)
	o.serve()
	o.run(`no accounts`, "account", "list")
	o.run(`Plan: +pro.*quota +3/month +0 +3`, "account", "set", "org/a b/c", "--plan", "pro")
	o.run(`Plan: +pro\nBilling day: +17\nOwn limits: +quota=2/month`, "account", "set", "org/a b/c", "--billing-day", "17", "--limit", "quota=2/month")
	o.run(`exit: .*unknown period`, "account", "set", "org/a b/c", "--limit", "quota=2/fortnight")
	o.run(`exit: .*KIND/NAME`, "account", "show", "acme")
	key := regexp.MustCompile(`stint_\w+`).FindString(o.run(`Stored ci`, "apikey", "create", "--name", "ci", "--org", "a b/c"))
	o.gets("200", "X-API-Key", key)
	o.run(`quota +2/month +1 +1 +\d+-\d+-17 `, "account", "show", "org/a b/c")
	o.run(`ci +ci +a b/c`, "apikey", "list")
	export := o.run(`"end"}\n$`, "account", "export")

	o.stop()
	o.env[0] = "XDG_STATE_HOME=" + t.TempDir() // another store
	o.serve()
	o.run(`no stored keys`, "apikey", "list")
	o.run(`exit: .*cut.jsonl: line 3: the export stops`, "account", "import", o.write("cut.jsonl", export[:len(export)-len(`{"kind":"end"}`)-1]))
	o.run(`1 account.* 1 key`, "account", "import", o.write("all.jsonl", export))
	o.Kill()
	o.serve()
	for _, want := range []string{"200", "200", "429"} {
		o.gets(want, "X-API-Key", key)
	}
	o.run(`Own limits: +-`, "account", "set", "org/a b/c", "--limit", "quota=")
	o.run(`Plan: +-`, "account", "set", "org/a b/c", "--plan", "")
	o.gets("429", "X-API-Key", key)
	o.run(`Stored other`, "apikey", "create", "--name", "other", "--org", "a b/c")
	o.run(`Revoked other`, "apikey", "revoke", "other")
	o.run(`Deleted.*keys revoked: 1\.`, "account", "delete", "org/a b/c")
	o.gets("200", "X-API-Key", key) // now anonymous, and counted by its address
}

func TestStoredKeysThroughARedisOutage(t *testing.T) {
	o, redis := newOperator(t), redistest.Start(t, "appendonly yes", "appendfsync always")
	o.env[len(o.env)-1] = "STINT_CONFIG=" + o.write("stint.yaml", `identity: {api_keys: {header: X-API-Key}}
block: [{user: blocked}]
rules: [{name: quota, by: user, rate: 100/day}]`)
	o.env = append(o.env, "STINT_STORE=redis://"+redis.Addr, "STINT_ADMIN_TOKEN=a-token-for-this-test")
	o.serve()
	key := regexp.MustCompile(`stint_\w+`).FindString(o.run(`Stored`, "apikey", "create", "--user", "blocked"))

	redis.Kill()
	for _, call := range [][3]string{
		{http.MethodPut, "accounts/org/acme", `{}`},
		{http.MethodPost, "keys", `{}`},
		{http.MethodPost, "accounts/import", `{"kind":"org","name":"acme"}`},
	} {
		r, _ := http.NewRequestWithContext(t.Context(), call[0], "http://"+o.admin+"/api/"+call[1], strings.NewReader(call[2]))
		r.Header.Set("Authorization", "Bearer a-token-for-this-test")
		res, err := http.DefaultClient.Do(r)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if res.StatusCode != http.StatusServiceUnavailable {
			t.Errorf("%s: %s", call, res.Status)
		}
	}
	o.gets("403", "X-API-Key", key) // the node still knows whose it is

	o.stop()
	o.serve()
	if status, body := o.open("/readyz"); status != http.StatusServiceUnavailable {
		t.Errorf("with none of its keys, /readyz is %d %s", status, body)
	}
	redis.Restart()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if status, body := o.open("/readyz"); status == http.StatusOK {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("/readyz stays %d %s", status, body)
		}
	}
	o.gets("403", "X-API-Key", key)
}
