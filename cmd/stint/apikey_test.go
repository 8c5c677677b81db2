package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestAPIKeyListsOnlyHashes(t *testing.T) {
	t.Chdir(t.TempDir())
	const issued = "a-key-that-was-issued-before"
	made, err := typed(t, "apikey --user alice --expires 2999-01-01", "")
	if err != nil {
		t.Fatal(err)
	}
	if out, err := typed(t, "apikey --user bob --stdin", issued+"\r\n"); err != nil || out != "" {
		t.Fatalf("--stdin printed %q: %v", out, err)
	}
	for line, want := range map[string]string{
		"apikey --expires 2001-01-01": "in the past",
		"apikey --expires 01/02/2999": "year first",
		"apikey --stdin":              "already listed",
	} {
		if out, err := typed(t, line, issued); out != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s printed %q: %v", line, out, err)
		}
	}
	data, _ := os.ReadFile("keys.yaml")
	file := string(data)
	for _, key := range []string{strings.TrimSpace(made), issued} {
		if strings.Contains(file, key) || !strings.Contains(file, fmt.Sprintf("%x", sha256.Sum256([]byte(key)))) || strings.Count(file, "hash:") != 2 {
			t.Errorf("want two hashes and no key:\n%s", file)
		}
	}
}
