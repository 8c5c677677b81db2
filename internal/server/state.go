package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/httpx/httpserver"
	"github.com/stint/stint/internal/server/statefile"
)

// maxLoss is how old the saved state may get. The docs promise 5 seconds, and this
// leaves a margin.
const maxLoss = 4500 * time.Millisecond

// DefaultStateDir is the user's folder for Stint's state, or "" if the user has
// no home: $XDG_STATE_HOME/stint, ~/.local/state/stint, or on macOS and Windows
// a folder beside other programs' settings.
func DefaultStateDir() string {
	base := os.Getenv("XDG_STATE_HOME")
	var err error
	switch {
	case filepath.IsAbs(base):
	case runtime.GOOS == "darwin" || runtime.GOOS == "windows":
		base, err = os.UserConfigDir()
	default:
		base, err = os.UserHomeDir()
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return ""
	}
	return filepath.Join(base, "stint")
}

// state keeps a memory store on disk.
type state struct {
	file    *statefile.File
	store   *stint.MemoryStore
	log     *slog.Logger
	failing bool

	saving   sync.Mutex
	released atomic.Bool
}

// openState restores usage, and keeps saving it until the node closes.
func (n *node) openState(ctx context.Context) error {
	store := n.memory()
	if store == nil {
		return nil
	}
	if n.config.StateDir == "" {
		n.log.Warn("there is no state folder, so a restart will forget usage and bans; name one with --state-dir")
		return nil
	}
	path := filepath.Join(n.config.StateDir, "usage.state")
	if n.config.StateByAddress {
		path = n.usagePath(fileNameOf(n.namesake().socket.Addr()))
	}
	s := &state{file: statefile.New(path), store: store, log: n.log.With("file", path)}
	s.file.KeepPrevious = true
	n.onClose(s.file.Close)

	if !n.restart.ownsState { // otherwise the first save takes the locks, and no request waits for them
		err := s.file.Lock(ctx) // the first save reports any other error, such as a read-only disk
		if errors.Is(err, statefile.ErrInUse) {
			return fmt.Errorf("%s: %w; give each server its own --state-dir, or let them share limits with --store", path, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if old := n.restart.predecessor; old == nil || !old.HasUsage() {
		if err := s.restore(); err != nil {
			return fmt.Errorf("cannot restore usage and bans from %s: %w; to start without them, delete that file", path, err)
		}
	}
	if keys := store.Stats().Keys; keys > 0 {
		s.log.Info("restored usage", "keys", keys)
	}
	n.state = s
	n.spawn(func(ctx context.Context) {
		s.keepSaved(ctx, func() (uint64, bool) {
			relaying := n.restart.relaying.Load()
			requests, idle := n.activity()
			return requests, idle && !relaying
		})
	})
	return nil
}

// usagePath is in the default folder, for an address from [fileNameOf].
func (n *node) usagePath(address string) string {
	return filepath.Join(n.config.StateDir, "usage-"+address+".state")
}

// restore gets past damage, which nobody could mend, with the save before. Any other failure,
// such as a later release's format or a lack of permission, is an error: the usage is still there.
func (s *state) restore() error {
	for {
		err := s.file.Load(s.store.Restore)
		if !errors.Is(err, stint.ErrStateDamaged) {
			return err
		}
		aside, renameErr := s.file.SetAside()
		if renameErr != nil {
			return errors.Join(err, renameErr)
		}
		s.log.Error("set a damaged state file aside; using the save before it, if there is one", "error", err, "kept", aside)
	}
}

func fileNameOf(addr net.Addr) string {
	return strings.NewReplacer("[::]", "any", ":", "-", "[", "", "]", "").Replace(addr.String())
}

// release leaves the file to the process that has taken the usage. It does not wait
// for a save that is under way, which frees the last lock as it ends.
func (s *state) release() {
	s.released.Store(true)
	s.file.Retire()
	go func() {
		s.saving.Lock()
		defer s.saving.Unlock()
		s.file.Close()
	}()
}

// keepSaved saves often enough for [maxLoss], unless nothing has happened, and
// once more when ctx ends.
func (s *state) keepSaved(ctx context.Context, activity func() (uint64, bool)) {
	var savedRequests uint64
	upToDate := false
	periodic.Run(ctx, 0, nil, func() time.Duration {
		start := time.Now()
		requests, idle := activity()
		if !upToDate || !idle || requests != savedRequests {
			s.save()
			savedRequests, upToDate = requests, idle && !s.failing
		}
		// A request that just missed this save is safe only when the next save
		// ends. So leave time for this save, and for a next one that takes twice as long.
		return min(max(maxLoss-3*time.Since(start), maxLoss/9), 2*maxLoss/3)
	})
	s.failing = false // so that a last failure is logged
	s.save()
}

// save logs only the first of a run of failures, and then the recovery.
func (s *state) save() {
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.released.Load() {
		return
	}
	err := s.file.Save(s.store.Save)
	switch {
	case err != nil && !s.failing:
		s.log.Error("cannot save usage and bans, so a restart would forget them; serving goes on", "error", err)
	case err == nil && s.failing:
		s.log.Info("saving usage and bans again")
	}
	s.failing = err != nil
}

// activity counts the requests at all listeners, and says whether none is under
// way. A listener that does not count is never idle.
func (n *node) activity() (requests uint64, idle bool) {
	for _, l := range n.listeners {
		s, counts := l.service.(*httpserver.Server)
		if !counts {
			return 0, false
		}
		count, idle := s.Activity()
		if !idle {
			return 0, false
		}
		requests += count
	}
	return requests, true
}
