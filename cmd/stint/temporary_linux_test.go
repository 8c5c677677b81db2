package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stint/stint/internal/testing/testkit"
)

// terminalWith returns a terminal at which someone has typed some text.
func terminalWith(t *testing.T, typed string) *os.File {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { _ = keyboard.Close() })
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { _ = terminal.Close() })
	_, err = keyboard.WriteString(typed)
	check(err)
	return terminal
}

func TestABlockOnMostCallersAsksAtATerminal(t *testing.T) {
	o := newOperator(t)
	o.env = append(o.env, "STINT_TRUSTED_PROXIES=127.0.0.1")
	o.serve()
	for _, c := range []struct {
		args, typed  string
		asks, blocks bool
	}{
		{"0.0.0.0/0", "\n", true, false},
		{"0.0.0.0/0", "no\n", true, false},
		{"0.0.0.0/0", "\x04", true, false}, // Ctrl+D
		{"0.0.0.0/0", " Y \n", true, true},
		{"0.0.0.0/0 --yes", "no\n", false, true},
		{"192.0.2.1", "no\n", false, true},
	} {
		for _, address := range []string{"192.0.2.1", "192.0.2.2"} {
			o.get("/", "X-Forwarded-For", address)
		}
		args := strings.Fields(c.args)
		cmd := exec.Command(testkit.Binary(t), append([]string{"block"}, args...)...)
		cmd.Env, cmd.Stdin = o.env, terminalWith(t, c.typed)
		out, err := cmd.CombinedOutput()
		if strings.Contains(string(out), "[y/N]") != c.asks || (err == nil) != c.blocks {
			t.Fatalf("%+v: %v\n%s", c, err, out)
		}
		if c.blocks {
			o.run(`Lifted`, "lift", args[0])
		}
		o.run(`Nothing is blocked`, "lift")
	}
	o.run(`all of the traffic.*stint lift`, "block", "0.0.0.0/0") // a script is not asked
}

func TestASecretTypedAsANameAsksAtATerminal(t *testing.T) {
	const session = "an-opaque-session"
	o := newOperator(t)
	file := filepath.Join(t.TempDir(), "stint.yaml")
	if err := os.WriteFile(file, []byte(`rules: [{name: sessions, by: "header:X-Session", rate: 9/day}]`), 0o600); err != nil {
		t.Fatal(err)
	}
	o.env = append(o.env, "STINT_LIMIT=", "STINT_CONFIG="+file)
	o.serve()
	o.get("/", "X-Session", session)
	for _, step := range [][3]string{{"\n", "nothing has changed", "There are no accounts"}, {"y\n", "user/" + session, session}} {
		cmd := exec.Command(testkit.Binary(t), "account", "set", "user/"+session)
		cmd.Env, cmd.Stdin = o.env, terminalWith(t, step[0])
		if out, _ := cmd.CombinedOutput(); strings.Count(string(out), "looks like a secret") != 1 || !strings.Contains(string(out), step[1]) {
			t.Errorf("after %q: %s", step[0], out)
		}
		o.run(step[2], "account", "list")
	}
}
