package decide

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/rules/engine"
)

const (
	marksVersion = 1
	marksSuffix  = ".json"
)

// lateMarks are the marks that Redis could not take, and so only of tickets that were open when
// it went down. They are tried again each second.
//
// A process that stops with some left writes them to a file in the state folder. Any process
// that runs there takes the file once Redis answers, so those tickets are still billed, and only once.
type lateMarks struct {
	registry registry
	engine   *engine.Engine
	folder   string // empty for none
	log      *slog.Logger
	stop     func() // nil until start

	unreadable []string // files that inherit has logged

	sending sync.Mutex // held by send, and taken before mu
	mu      sync.Mutex
	unsent  []lateMark
	behind  atomic.Bool // some marks are unsent, or being sent
}

type lateMark struct {
	Address string `json:"address"` // of the node that gave the ticket
	Number  int64  `json:"number"`
	Mark    int    `json:"mark"`
	// Attempt is set for another node's ticket. With it, a second try knows the first one's mark for its own.
	Attempt string `json:"attempt,omitempty"`
	// Copied is from that ticket's copy. It is what its node has billed, if it abandoned the ticket.
	Copied []engine.Reservation `json:"copied,omitempty"`
	// Reserved is what is left to bill or settle, once Redis says whether another node has ended the ticket.
	Reserved []engine.Reservation `json:"reserved,omitempty"`
}

type marksFile struct {
	Version int        `json:"version"`
	Marks   []lateMark `json:"marks"`
}

func (l *lateMarks) start(r registry, e *engine.Engine, folder string, log *slog.Logger) {
	l.registry, l.engine, l.folder, l.log = r, e, folder, log
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		periodic.Every(ctx, time.Second, func() {
			l.inherit(ctx)
			l.send()
		})
	})
	l.stop = func() {
		cancel()
		running.Wait()
	}
}

func (l *lateMarks) add(marks ...lateMark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsent = append(l.unsent, marks...)
	l.behind.Store(true)
}

func (l *lateMarks) takeAll() (marks []lateMark) {
	l.mu.Lock()
	defer l.mu.Unlock()
	marks, l.unsent = l.unsent, nil
	return marks
}

// send reports whether Redis now has all of the marks.
func (l *lateMarks) send() bool {
	l.sending.Lock()
	defer l.sending.Unlock()
	ctx, marks := context.Background(), l.takeAll()
	for i, m := range marks {
		had, err := l.registry.Mark(ctx, m.Address, m.Number, m.Mark, m.Attempt)
		if err != nil {
			l.add(marks[i:]...)
			return false
		}
		// If a ticket has both marks, an earlier try arrived after all. A node that ended an
		// abandoned ticket after that has taken the reservation back.
		switch endedElsewhere := had == markEnded; {
		case m.Mark == markAbandoned && !endedElsewhere:
			l.engine.BillReserved(ctx, m.Reserved, 1)
		case m.Mark == markEndedAtHome && !endedElsewhere:
			l.engine.SettleBilled(ctx, m.Reserved)
		case m.Mark == markEnded && had&markEnded == 0:
			l.engine.SettleBilled(ctx, m.Reserved)
			if had == markAbandoned {
				l.engine.BillReserved(ctx, m.Copied, -1)
			}
		case m.Mark != markAbandoned:
			l.engine.Unbill(ctx, m.Reserved)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.behind.Store(len(l.unsent) > 0)
	return true
}

// inherit takes the files of processes that have stopped. It leaves them on disk while Redis is
// down, where a crash cannot lose them. Of two processes, the one that removes a file has it.
func (l *lateMarks) inherit(ctx context.Context) {
	entries, _ := os.ReadDir(l.folder) // there is seldom a folder
	for _, entry := range entries {
		path := filepath.Join(l.folder, entry.Name())
		if !strings.HasSuffix(path, marksSuffix) || slices.Contains(l.unreadable, path) {
			continue
		}
		marks, err := readMarks(path)
		if errors.Is(err, fs.ErrNotExist) { // another process has taken it
			continue
		}
		if err != nil {
			l.unreadable = append(l.unreadable, path)
			l.log.Error("cannot read the tickets that a stopped server left unbilled; the file stays for the next start", "file", path, "error", err)
			continue
		}
		if _, err := l.registry.SecretOf(ctx, l.registry.Address()); err != nil {
			return
		}
		if os.Remove(path) == nil {
			l.add(marks...)
		}
	}
}

func readMarks(path string) ([]lateMark, error) {
	data, err := os.ReadFile(path) //nolint:gosec // in the state folder
	if err != nil {
		return nil, err
	}
	var file marksFile
	err = json.Unmarshal(data, &file)
	if file.Version > marksVersion {
		return nil, errors.New("it is from a later release")
	}
	return file.Marks, err
}

// close tries once more, and leaves the rest to the next process.
func (l *lateMarks) close() {
	if l.stop == nil {
		return
	}
	l.stop()
	if l.send() {
		return
	}
	marks := l.takeAll()
	if err := l.save(marks); err != nil {
		l.log.Error("cannot save the tickets that closed while Redis was down, so those that expired are not billed, and limits keep what the others reserved", "tickets", len(marks), "error", err)
	}
}

func (l *lateMarks) save(marks []lateMark) error {
	if l.folder == "" {
		return errors.New("there is no state folder")
	}
	if err := os.MkdirAll(l.folder, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(l.folder, "new")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // frees a full disk
	if err := errors.Join(json.NewEncoder(temp).Encode(marksFile{marksVersion, marks}), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), filepath.Join(l.folder, rand.Text()+marksSuffix))
}
