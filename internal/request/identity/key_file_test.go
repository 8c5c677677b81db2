package identity

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/testing/fakerequest"
)

const testKey = "stint_hunter2hunter2hunter2"

var testHash = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(testKey)))

func holderOf(t *testing.T, path, line string) stint.Identity {
	t.Helper()
	return only(resolver(t, Config{APIKeys: &APIKeysConfig{File: path}}).Resolve(t.Context(), fakerequest.New("", "X-Api-Key", line)))
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	want := stint.Identity{User: "007", Org: "no", Plan: "1.10", APIKey: "ci"}
	for name, text := range map[string]string{
		"flow":    "- {hash: 'HASH', name: ci, user: '007', org: 'no', plan: '1.10'}\n",
		"Windows": "\uFEFF# keys\r\n- hash: HASH\r\n  name: ci  # note\r\n  user: 007\r\n  org: no\r\n  plan: 1.10",
		"wrapped": "---\nkeys:\n  - {hash: HASH, name: ci, user: 007, org: no, plan: 1.10, expires: }\n",
		"merged":  "- &a {hash: " + strings.Repeat("1", 64) + ", user: 007, org: no, plan: 1.10}\n- {<<: *a, hash: HASH, name: ci}\n",
	} {
		for _, hash := range []string{testHash, strings.ToUpper(testHash[len(hashPrefix):])} {
			text := strings.Replace(text, "HASH", hash, 1)
			path, added := write(t, text), NewKey()
			if _, err := AddKey(path, added, Holder{User: "new"}); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			if got := holderOf(t, path, testKey); got != want || holderOf(t, path, added).User != "new" {
				t.Errorf("%s: %+v", name, got)
			}
			if !strings.HasPrefix(string(must(os.ReadFile(path))), text) {
				t.Errorf("%s: adding a key changed what was there", name)
			}
		}
	}
}

func TestKeyFileMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"- " + testKey:                        "1:3: each key is an entry",
		"- {hash: " + testKey + "}":           "1:10: hash: write sha256:",
		"- {key: " + testKey + "}":            "holds hashes, never keys",
		testKey + ": kim":                     "1:1: unknown field",
		"- {user: kim}":                       "has no hash",
		"- {hash: HASH}\n- {hash: HASH}":      "2:3: this hash is already on line 1",
		"- {hash: HASH, plan: [a, b]}":        "plan: give one value",
		"- {hash: HASH, expires: 01/02/2030}": "expires: write the year first",
		`- {hash: HASH, user: "a\nb"}`:        "user: write one line",
	} {
		path := write(t, strings.ReplaceAll(text, "HASH", testHash))
		_, err := New(Config{APIKeys: &APIKeysConfig{File: path}})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestExpiryAsPeopleTypeIt(t *testing.T) {
	for _, text := range []string{"2030-03-04", "2030/3/4", "4 Mar 2030", "March 4, 2030", "2030-03-04 00:00", "2030-03-04t01:00:00+01:00"} {
		if got, err := ParseExpiry(text); err != nil || !got.Equal(time.Date(2030, time.March, 4, 0, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: %v, %v", text, got, err)
		}
	}
}

func TestAnAddedKeyWorksUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, key := filepath.Join(t.TempDir(), "keys.yaml"), NewKey()
		holder := Holder{User: `k"im}, plan: vip, #\`, Org: "東京", Expires: time.Now().Add(time.Hour)}
		want := stint.Identity{User: holder.User, Org: holder.Org, APIKey: must(AddKey(path, key, holder))}
		for line, accepted := range map[string]bool{key: true, "bearer  " + key: true, key + "x": false, "": false} {
			if got := holderOf(t, path, line); (got == want) != accepted || !accepted && got != (stint.Identity{}) {
				t.Errorf("%q: %+v", line, got)
			}
		}
		if strings.Contains(string(must(os.ReadFile(path))), key[len("stint_"):]) {
			t.Error("the file holds the key")
		}
		time.Sleep(time.Hour)
		if got := holderOf(t, path, key); got != (stint.Identity{}) {
			t.Errorf("after it expired: %+v", got)
		}
	})
}

func TestAddKeyMakesItsFolder(t *testing.T) {
	if _, err := AddKey(filepath.Join(t.TempDir(), "keys", "llm.yaml"), NewKey(), Holder{User: "kim"}); err != nil {
		t.Error(err)
	}
}

func TestAddKeyLeavesAFileItCannotExtend(t *testing.T) {
	for _, test := range []struct{ text, key, want string }{
		{"[{hash: " + testHash + "}]", NewKey(), "cannot be added to"},
		{"- {hash: " + testHash + "}", testKey, "already listed"},
		{"- {user: kim}", NewKey(), "has no hash"},
		{"#" + strings.Repeat("x", 8<<20-10), NewKey(), "is full"},
		{"", "short", "16 to 512"},
	} {
		path := write(t, test.text)
		_, err := AddKey(path, test.key, Holder{})
		if err == nil || !strings.Contains(err.Error(), test.want) || string(must(os.ReadFile(path))) != test.text {
			t.Errorf("want %q and no change, got %v", test.want, err)
		}
	}
}

func TestKeysAddedAtOnceAreAllKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.yaml")
	var adding sync.WaitGroup
	for range 10 {
		adding.Go(func() {
			if _, err := AddKey(path, NewKey(), Holder{}); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	if entries, err := parseKeyFile(path, must(os.ReadFile(path))); len(entries) != 10 {
		t.Errorf("%d keys, %v", len(entries), err)
	}
}

func FuzzKeyFile(f *testing.F) {
	f.Add("- {hash: " + testHash + ", user: kim, expires: 2030-01-01}\n")
	f.Add("kim\u00a0\"lee\" \u200b#1")
	f.Add("%YAML 1.2")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseKeyFile("keys.yaml", []byte(text))
		for _, entry := range entries {
			if entry.User == "" || entry.Name == "" {
				t.Fatalf("a key with no holder: %+v", entry)
			}
		}
		if line, err := formatKey(digest{1}, Holder{Org: text}); err == nil {
			if entries, err := parseKeyFile("keys.yaml", []byte(line)); err == nil && entries[digest{1}].Org != strings.TrimSpace(text) {
				t.Fatalf("%q came back as %+v", text, entries)
			}
		}
	})
}
