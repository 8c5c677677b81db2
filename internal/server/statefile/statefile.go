// Package statefile keeps one process's state in a file that is never seen half
// written, and never written by two processes.
package statefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// handover is how long an owner that was just told to stop gets to retire.
	handover = time.Second
	lockPoll = 20 * time.Millisecond

	previousSuffix = ".previous"
)

// ErrInUse says that another running process owns the file.
var ErrInUse = errors.New("another running process keeps its state there")

// A File is a state file with two locks, which the system frees if the process
// dies. A process holds the owner lock until it is asked to stop, and the writer
// lock until its last save. So a new process waits for one that is stopping, but
// fails at once if the other means to keep running.
type File struct {
	// KeepPrevious keeps the save before the last, in case the disk damages that one.
	KeepPrevious bool

	path          string
	owner, writer *flock.Flock
}

// New touches nothing on disk.
func New(path string) *File {
	return &File{path: path, owner: flock.New(path + ".owner"), writer: flock.New(path + ".writer")}
}

// Move renames a file that no process owns, with the save before it. It never replaces another file.
func Move(from, to string) error {
	if _, err := os.Stat(from); err != nil {
		return err
	}
	if _, err := os.Stat(to); err == nil {
		return os.ErrExist
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	_ = os.Rename(from+previousSuffix, to+previousSuffix) // there may be none
	return nil
}

// Lock makes this process the owner, waiting for one that has retired to close.
func (f *File) Lock(ctx context.Context) error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, handover)
	defer cancel()
	_, err := f.owner.TryLockContext(brief, lockPoll)
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrInUse
	} else if err != nil {
		return err
	}
	_, err = f.writer.TryLockContext(ctx, lockPoll)
	return err
}

// Retire frees the owner lock, so that a new process can wait for the file.
// This process may save until it closes the file.
func (f *File) Retire() { _ = f.owner.Unlock() } // at worst it is freed at exit

// Close frees the locks.
func (f *File) Close() {
	f.Retire()
	_ = f.writer.Unlock()
}

// Load gives the file to restore, if there is one. It changes nothing on disk.
func (f *File) Load(restore func(io.Reader) error) error {
	if _, err := os.Stat(f.path); err != nil {
		return nil //nolint:nilerr // there is none, or no folder that a save could reach
	}
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	return restore(file)
}

// SetAside renames a file that cannot be restored, so that no save replaces it, and returns
// its new name. The save before it takes its place, if that was kept.
func (f *File) SetAside() (aside string, err error) {
	for n := 1; err == nil; n++ {
		aside = fmt.Sprintf("%s.damaged-%s-%d", f.path, time.Now().UTC().Format("20060102T150405"), n)
		_, err = os.Lstat(aside)
	}
	if err := os.Rename(f.path, aside); err != nil {
		return "", err
	}
	_ = os.Rename(f.path+previousSuffix, f.path) // there may be none
	return aside, nil
}

// Save replaces the file with what write gives, or leaves it as it was. It
// takes the locks first, if the disk did not allow that before.
func (f *File) Save(write func(io.Writer) error) error {
	if !f.writer.Locked() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*handover)
		defer cancel()
		if err := f.Lock(ctx); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
		return err
	}
	// The lock makes a fixed name safe, and with one, crashes do not pile up temporary files.
	temp, err := os.OpenFile(f.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(write(temp), temp.Sync(), temp.Close())
	if err == nil && f.KeepPrevious { // as a link, so that the file is never missing; the save matters more than this
		_ = os.Remove(f.path + previousSuffix)
		_ = os.Link(f.path, f.path+previousSuffix)
	}
	if err == nil {
		err = os.Rename(temp.Name(), f.path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // frees a full disk; else the next save reuses it
	}
	return err
}
