package accounts

import (
	"errors"
	"testing"
)

// A file is either refused by its line, with nothing stored, or gives an export that another store takes unchanged.
func FuzzImport(f *testing.F) {
	f.Add(ExportStart + `{"kind":"org","name":"acme","plan":"pro","limits":{"quota":"5/month","b":{"rate":"1/s","burst":2}},"billing_day":17}` + "\n" + keyText(1, "ci") + ExportEnd)
	f.Add(`{"kind":"user","name":"é","billing_day":3,"period_ends":["2030-01-01","2030-02-01"],"top_ups":{"quota":5},"money_top_ups":{"budget":1.5}}`)
	f.Add(`{"kind":"top_up","account":"org/acme","id":"p1","rule":"quota","amount":5}` + "\r\n")
	f.Add("\xff\xfe{\x00}\x00")
	f.Fuzz(func(t *testing.T, text string) {
		first := open(t, inMemory())
		_, err := importInto(first, text)
		export := exportOf(t, first)
		if err != nil {
			if _, named := errors.AsType[*LineError](err); !named || export != ExportStart+ExportEnd {
				t.Fatalf("%v, and the store has:\n%s", err, export)
			}
			return
		}
		second := open(t, inMemory())
		if _, err := importInto(second, export); err != nil {
			t.Fatalf("%v in its own export:\n%s", err, export)
		}
		if again := exportOf(t, second); again != export {
			t.Fatalf("the export\n%s\ncomes back as\n%s", export, again)
		}
	})
}
