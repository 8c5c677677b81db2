package decide

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUnbilledTicketsThatCannotBeReadAreLoggedOnceAndKept(t *testing.T) {
	for text, cause := range map[string]string{`{"version":1,"marks":[{"addr`: "unexpected end", `{"version":2,"marks":{}}`: "later release"} {
		var logged strings.Builder
		l := lateMarks{folder: t.TempDir(), log: slog.New(slog.NewTextHandler(&logged, nil))}
		path := filepath.Join(l.folder, "a"+marksSuffix)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		l.inherit(t.Context())
		l.inherit(t.Context())
		if _, err := os.Stat(path); err != nil || strings.Count(logged.String(), cause) != 1 {
			t.Errorf("%s: the file: %v; the log: %s", text, err, &logged)
		}
	}
}
