package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/server/statefile"
)

// fleetSaveEvery leaves a save two seconds to finish within the five that the docs promise.
const fleetSaveEvery = 3 * time.Second

// fleetStore is what the Redis store offers for keeping a node's knowledge on disk.
type fleetStore interface {
	Save(io.Writer) error
	Restore(io.Reader) error
	Changes() uint64
	BeforeCharging(save func() bool)
}

// fleetState keeps what a node needs if it restarts while Redis is down or empty: the fleet's
// size, the usage that it knew, bans, temporary rules and its debts.
//
// A node gives up the file as it starts to drain, so that the next process need not wait. The
// debts in the file are then the next process's to charge.
type fleetState struct {
	store fleetStore
	path  string
	file  *statefile.File
	log   *slog.Logger

	mu       sync.Mutex
	saved    uint64 // the store's changes at the last save
	failing  bool
	released bool
	left     os.FileInfo // the file as it was released
}

// openFleetState restores a fleet node's state, and keeps saving it until the node drains.
// The node can serve without it, so a failure is only logged.
func (n *node) openFleetState(ctx context.Context) {
	store := hidden.Of[fleetStore](n.limiter.Store())
	if store == nil || n.config.StateDir == "" {
		return
	}
	s := &fleetState{store: store}
	for _, s.path = range n.fleetStatePaths() {
		s.file, s.log = statefile.New(s.path), n.log.With("file", s.path)
		err := s.file.Lock(ctx) // the first save reports any other error, such as a read-only disk
		if !errors.Is(err, statefile.ErrInUse) && ctx.Err() == nil {
			n.fleet = s
			break
		}
		s.file.Close()
	}
	if n.fleet == nil {
		s.log.Warn("another process has the state file, so this node's state is not saved")
		return
	}
	store.BeforeCharging(s.save)
	if err := s.file.Load(store.Restore); err != nil {
		aside, _ := s.file.SetAside() // if it cannot be renamed, neither can a save replace it
		s.log.Error("cannot restore this node's state; starting without it", "error", err, "kept", aside)
	}
	n.spawn(s.keepSaved)
}

// fleetStatePaths lists the files that the node may use, best first. A name has a digest of the
// Redis and the namespace, so that one fleet's bans never reach another. Nodes may share a
// folder, and all but the first then add their address.
func (n *node) fleetStatePaths() []string {
	stem := filepath.Join(n.config.StateDir, n.fleetName())
	own := stem + "-" + fileNameOf(n.namesake().socket.Addr()) + ".state"
	if _, err := os.Stat(own); err == nil || n.config.StateByAddress {
		return []string{own}
	}
	return []string{stem + ".state", own}
}

func (n *node) fleetName() string {
	_, where, _ := strings.Cut(strings.TrimSpace(n.config.Store), "://")
	where, _, _ = strings.Cut(where, "?")
	where = where[strings.LastIndex(where, "@")+1:] // a new password is the same fleet
	digest := sha256.Sum256([]byte(where + " " + n.config.Namespace))
	return fmt.Sprintf("fleet-%x", digest[:4])
}

func (s *fleetState) keepSaved(ctx context.Context) {
	s.save()
	periodic.Run(ctx, fleetSaveEvery, nil, func() time.Duration {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.released && (s.failing || s.store.Changes() != s.saved) {
			s.saveLocked()
		}
		return fleetSaveEvery
	})
	s.saveLast()
}

// save reports false if the file has been released. A disk that fails must not stop debts from
// being charged, so that is only logged.
func (s *fleetState) save() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.released {
		s.saveLocked()
	}
	return !s.released
}

// saveLocked logs only the first of a run of failures, and then the recovery.
func (s *fleetState) saveLocked() {
	s.saved = s.store.Changes()
	err := s.file.Save(s.store.Save)
	switch {
	case err != nil && !s.failing:
		s.log.Error("cannot save this node's state, which it needs if it restarts while Redis is down; serving goes on", "error", err)
	case err == nil && s.failing:
		s.log.Info("saving this node's state again")
	}
	s.failing = err != nil
}

// release saves, and leaves the file to the next process.
func (s *fleetState) release() {
	s.file.Retire()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.saveLocked()
	s.released = true
	s.left, _ = os.Stat(s.path) // with no file there is nothing to add to
	s.file.Close()
}

// saveLast adds what happened during the drain, unless another process has had the file.
func (s *fleetState) saveLast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.file.Close()
	untouched := func() bool {
		now, err := os.Stat(s.path)
		return err == nil && s.left != nil && now.ModTime().Equal(s.left.ModTime())
	}
	if s.store.Changes() == s.saved || !untouched() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	if s.file.Lock(ctx) == nil && untouched() {
		s.file.Retire()
		s.saveLocked()
	}
}
