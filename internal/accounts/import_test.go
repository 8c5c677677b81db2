package accounts

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
)

func keyText(i int, name string) string {
	return fmt.Sprintf(`{"kind":"key","hash":"sha256:%x","name":%q}`+"\n", hashOf(i), name)
}

func TestAnImportReadsFilesAsPeopleSaveThem(t *testing.T) {
	clean := `{"kind":"org","name":"café","plan":"pro"}` + "\n" + keyText(1, "")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	must(t, err)
	for _, text := range []string{
		clean, wide, "\uFEFF" + clean, strings.TrimSpace(clean), strings.ReplaceAll(clean, "\n", " \r\n\r\n"),
		strings.Replace(clean, `"name":""`, `"expires":"2040-01-02"`, 1), strings.Replace(clean, `"name":""`, `"expires":"2040-01-02 03:04:05Z"`, 1),
		ExportStart + ExportEnd + "\uFEFF" + ExportStart + clean + ExportEnd,
	} {
		b := open(t, inMemory())
		count, err := importInto(b, text)
		if err != nil || count != (Imported{Accounts: 1, Keys: 1}) || planOf(b, "café") != "pro" || b.Holder(t.Context(), hashOf(1)).User == "" {
			t.Errorf("%q: %+v, %v", text, count, err)
		}
	}
}

func TestABadLineIsNamedAndNothingIsImported(t *testing.T) {
	const notAnObject = `line 3: it is not one JSON object with a kind, such as {"kind":"org","name":"acme","plan":"pro"}; `
	b := open(t, inMemory())
	addKey(t, b, 1, Key{Name: "ci"})
	before := exportOf(t, b)
	for text, want := range map[string]string{
		`{"kind":"org","name":"b"`:                                  "line 3: it is not one JSON object",
		`{"kind":"org","name":"b"} {}`:                              "line 3: it is not one JSON object",
		`{"kind":"team","name":"b"}`:                                `line 3: kind is "team"`,
		`{"kind":"org"}`:                                            "line 3: the account has no name",
		`{"kind":"org","name":"b","plans":"x"}`:                     `line 3: unknown field "plans"`,
		`{"kind":"org","name":"b","billing_day":"3"}`:               "line 3: billing_day cannot be a JSON string; write a whole number",
		`[{"kind":"org","name":"b"}]`:                               notAnObject + "to put each object on a line",
		`{"kind":"org","name":"b",}`:                                notAnObject + "at byte 26: invalid character '}'",
		"{\"kind\":\"org\"}\r{}":                                    notAnObject + "its lines end in CR alone",
		`{"kind":"org","name":"a"}`:                                 "line 3: this account is already on line 1",
		"{\"kind\":\"org\",\"name\":\"caf\xe9\"}":                   "line 3: it is not UTF-8",
		`{"kind":"key","hash":"stint_abc"}`:                         "line 3: hash: write sha256:",
		`{"kind":"export","version":2}`:                             "line 3: the export is not of version 1",
		`{"kind":"key","user":5}`:                                   "line 3: user cannot be a JSON number",
		strings.Replace(keyText(3, "1/2/40"), "name", "expires", 1): `line 3: expires "1/2/40": write the year first`,
		keyText(2, "other"):                                         "line 3: this key is already on line 2",
		keyText(3, "new"):                                           "line 3: this key's name is already on line 2",
		keyText(3, "ci"):                                            `line 3: another stored key is named "ci"`,
		keyText(1, "renamed"):                                       `line 3: this key is stored already, as "ci"`,
		ExportStart + keyText(3, ""):                                "line 4: the export stops here",
		ExportStart + ExportStart + ExportEnd:                       "line 3: the export stops here",
		`{"name":"` + strings.Repeat("a", maxLine) + `"}`:           "line 3: it is over 64 KiB",
	} {
		if _, err := importInto(b, `{"kind":"org","name":"a"}`+"\n"+keyText(2, "new")+text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", text, err, want)
		}
	}
	if _, err := importInto(b, ""); err == nil {
		t.Error("an empty file, as a failed export leaves, passed")
	}
	if _, err := importInto(b, before); err != nil || exportOf(t, b) != before {
		t.Errorf("%v; now stored:\n%s", err, exportOf(t, b))
	}
}

func TestAKeyCannotTakeANameThatAnImportIsStaging(t *testing.T) {
	for name, l := range map[string]ledger.Ledger{"memory": inMemory(), "Redis": onRedis(t, redistest.Start(t))} {
		b, ctx := open(t, l), t.Context()
		var file strings.Builder
		for i := range ledger.MaxBatch { // enough to be compared with what is stored before the account is read
			fmt.Fprintf(&file, `{"kind":"key","hash":"sha256:%x","name":"n%d"}`+"\n", hashOf(i), i)
		}
		var during error
		var waiting sync.WaitGroup
		_, err := b.Import(ctx, strings.NewReader(file.String()+`{"kind":"org","name":"acme"}`), func(Account) error {
			during = b.AddKey(ctx, &HashedKey{Key{Name: "n1", User: "u"}, hashOf(-1)})
			addKey(t, b, -2, Key{}) // a key with no name of its own need not wait
			waiting.Go(func() {
				_, err := importInto(b, fmt.Sprintf(`{"kind":"key","hash":"sha256:%x","name":"n1"}`, hashOf(-3)))
				if _, ok := errors.AsType[*LineError](err); !ok {
					t.Errorf("%s: a second import of the name: %v", name, err)
				}
			})
			return nil
		})
		waiting.Wait()
		if err != nil || !errors.Is(during, ledger.ErrUnavailable) {
			t.Fatalf("%s: the import ended with %v, and the key during it with %v", name, err, during)
		}
		_, err = b.DeleteKey(ctx, "n1")
		must(t, err)
		for _, i := range []int{1, -1, -3} {
			if got := b.Holder(ctx, hashOf(i)); got.Name != "" {
				t.Errorf("%s: key %d outlasts the revocation of its name", name, i)
			}
		}
	}
}
