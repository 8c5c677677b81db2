package main

import (
	"strings"
	"testing"
)

func TestAMistakeOnTheCommandLineNamesTheWayOut(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("STINT_CONFIG", "")
	t.Setenv("STINT_ADMIN_TOKEN", "unused")
	t.Setenv("STINT_ADMIN", "127.0.0.1:0") // each fails before it makes a call
	for line, want := range map[string]string{
		"reset":                          `"stint reset" needs CALLER`,
		"account set org/a pro":          "--plan pro",
		"account top-up org/a":           "takes KIND/NAME AMOUNT, and got 1 argument",
		"account top-up org/a 5":         "needs --rule",
		"account sett":                   "did you mean set?",
		"account import .":               "is a folder",
		"serve stint.yaml":               "takes no arguments, only flags",
		"serve --upstrem x":              "did you mean --upstream?",
		"serve --drain-timeout 5":        "as in 30s",
		"top -json":                      "did you mean --json?",
		"check --config stint.yaml":      "stint check stint.yaml",
		"explain /":                      "name the policy with --config",
		"block 192.0.2.1 10m":            "write --for 10m",
		"block 192.0.2.1 --by user":      "add a rate",
		"reset ann --credit 5":           "add --rule",
		"apikey --stdin":                 "standard input is empty",
		"replay -c p --html none/r.html": "the folder none does not exist",
	} {
		root := rootCommand()
		root.SetArgs(strings.Fields(line))
		root.SetIn(strings.NewReader(""))
		if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("stint %s: %v, want %s", line, err, want)
		}
	}
}
