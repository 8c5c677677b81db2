package metered

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// A flush is the usage of about a second. As JSON, it is a file of the spool.
type flush struct {
	Version int `json:"version"`
	// Writer and First number the rows: they are that writer's, from First on.
	Writer string `json:"writer"`
	First  int64  `json:"first"`
	Parts  []part `json:"parts"`

	spooled bool
	sent    time.Time // zero until the ledger has it, and its notices are raised
}

// A part has the rows of one period, in columns.
type part struct {
	Period    *Period  `json:"period"`
	Keys      []string `json:"keys"`
	Used      []int64  `json:"used"`
	Limits    []int64  `json:"limits"`
	Customers []bool   `json:"customers"`
	// Models is nil unless some row is split by model.
	Models []byModel `json:"models,omitempty"`
}

// name sorts a writer's flushes in order.
func (f *flush) name() string { return fmt.Sprintf("%s-%015d", f.Writer, f.First) }

func (f *flush) rows() (n int) {
	for i := range f.Parts {
		n += len(f.Parts[i].Keys)
	}
	return n
}

func (p part) slice(from, to int) part {
	p.Keys, p.Used, p.Limits, p.Customers = p.Keys[from:to], p.Used[from:to], p.Limits[from:to], p.Customers[from:to]
	if p.Models != nil {
		p.Models = p.Models[from:to]
	}
	return p
}

func (p part) modelsOf(row int) byModel {
	if p.Models == nil {
		return nil
	}
	return p.Models[row]
}

func (p part) damaged() bool {
	n := len(p.Keys)
	return p.Period == nil || len(p.Used) != n || len(p.Limits) != n || len(p.Customers) != n || slices.Contains(p.Keys, "") ||
		p.Models != nil && len(p.Models) != n
}

const (
	fileSuffix = ".json"
	// maxSpool is how many bytes a process writes to the spool during one outage.
	maxSpool = 1 << 30
)

// A spool is a folder of flushes. A file appears whole and never changes, so processes
// need no lock to share it. A nil spool is empty, and takes nothing.
type spool struct {
	dir     string
	backlog atomic.Int64 // the bytes written, less those removed, since a send last got through them all
}

func (s *spool) path(name string) string { return filepath.Join(s.dir, name+fileSuffix) }

func (s *spool) write(name string, f *flush) error {
	if s == nil {
		return errors.New("there is no state folder")
	}
	if s.backlog.Load() > maxSpool {
		return fmt.Errorf("%s holds over 1 GiB", s.dir)
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(f)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(s.path(name)+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Sync(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), s.path(name))
	}
	if err != nil {
		_ = os.Remove(file.Name()) // frees a full disk
		return err
	}
	s.backlog.Add(int64(len(data)))
	return nil
}

// remove is for a flush that has been sent. If its file stays, its writer's mark skips it.
func (s *spool) remove(name string) {
	if file, err := os.Stat(s.path(name)); err == nil && os.Remove(s.path(name)) == nil {
		s.backlog.Add(-min(file.Size(), s.backlog.Load())) // another process may have written it
	}
}

// list names the flushes. A folder that is read while another process writes to it can show
// a file and miss an earlier one, whose rows would then be skipped, so it is read until two
// readings agree.
func (s *spool) list() (names []string) {
	for s != nil {
		entries, _ := os.ReadDir(s.dir) // write reports what is wrong with the folder
		var again []string
		for _, entry := range entries {
			if name, ok := strings.CutSuffix(entry.Name(), fileSuffix); ok {
				again = append(again, name)
			}
		}
		if slices.Equal(names, again) {
			break
		}
		names = again
	}
	return names
}

// read sets a file aside if it is not a flush, and then fails with errFormat.
func (s *spool) read(name string) (*flush, error) {
	data, err := os.ReadFile(s.path(name))
	if err != nil {
		return nil, err
	}
	f := &flush{spooled: true}
	if json.Unmarshal(data, f) != nil || f.Version != formatVersion || f.Writer == "" || slices.ContainsFunc(f.Parts, part.damaged) {
		aside := s.path(name) + ".damaged"
		return nil, errors.Join(fmt.Errorf("%w; the file is kept as %s", errFormat, aside), os.Rename(s.path(name), aside))
	}
	return f, nil
}
