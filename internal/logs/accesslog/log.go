package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

// Config says how to read a log. The zero value finds the format by itself.
type Config struct {
	// Format is an nginx log_format, bare or as it stands in nginx.conf.
	Format string
	// Timezone is the name of the zone of times that have none. The default is UTC.
	Timezone string
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Rereadable lets [Log.Each] be called more than once, by copying what
	// comes from a pipe to a temporary file.
	Rereadable bool
	// Progress, if set, is told how far a long reading has come.
	Progress io.Writer
	// OnTerminal says that Progress is a terminal.
	OnTerminal bool
}

// A Log is any number of files, read as one.
type Log struct {
	// Files are the names of the files, as they were given.
	Files []string
	// Recorded is what every file records.
	Recorded Recorded

	sources    []*source // the files that are not empty, earliest first
	noise      Summary   // of the files that have only lines such as "-", from clients that sent nothing
	read       atomic.Int64
	size       int64 // -1 if a pipe makes it unknown
	passes     int
	progress   io.Writer
	onTerminal bool
	cleanup    []func()
}

// Open looks at the start of each file. It fails if one is not an access log, or
// if none has a request.
func Open(paths []string, config Config) (*Log, error) {
	l := &Log{progress: config.Progress, onTerminal: config.OnTerminal}
	if err := l.open(paths, config); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Log) open(paths []string, config Config) (err error) {
	var how layout
	if how.zone, err = time.LoadLocation(config.Timezone); err != nil {
		return fmt.Errorf("--timezone %.80q: use a name from the tz database, such as Europe/Berlin, or Local", config.Timezone)
	}
	if config.Format != "" {
		if how.custom, err = parseFormat(config.Format); err != nil {
			return err
		}
	}
	var noise error // from the first file that has no request
	seen := seenFiles{}
	for _, path := range paths {
		s := &source{name: path, layout: how, read: new(atomic.Int64)}
		if err := l.locate(s, config, seen); err != nil {
			return err
		}
		l.Files = append(l.Files, s.name)
		if s.stream != nil {
			s.read = &l.read
		}
		err := s.sample()
		if none, ok := errors.AsType[noRequestError](err); ok && none.onlyNoise() {
			l.noise.add(none.summary)
			noise = cmp.Or(noise, err)
		} else if err != nil {
			return err
		}
		s.read = &l.read
		if s.empty {
			continue
		}
		if len(l.sources) == 0 {
			l.Recorded = s.recorded
		}
		l.Recorded = l.Recorded.intersect(s.recorded)
		l.sources = append(l.sources, s)
	}
	switch {
	case len(l.sources) > 0:
	case noise != nil:
		return noise
	case len(paths) == 1:
		return fmt.Errorf("%s is empty, or has only a heading, so there is no request to read", l.Files[0])
	default:
		return errors.New("every file is empty, so there is no request to read")
	}
	slices.SortStableFunc(l.sources, func(a, b *source) int { return cmp.Compare(a.first, b.first) })
	return nil
}

// locate gives a source its path or its stream.
func (l *Log) locate(s *source, config Config, seen seenFiles) error {
	if s.name == "-" {
		s.name, s.stream = "standard input", config.Stdin
		if slices.Contains(l.Files, s.name) {
			return errors.New(`"-" is given twice, but standard input can be read only once`)
		}
	} else {
		info, err := os.Stat(s.name)
		switch {
		case err != nil:
			return fmt.Errorf("cannot read %s: %w", s.name, errors.Unwrap(err))
		case info.IsDir():
			return fmt.Errorf("%s is a folder; name the logs in it, as in %s", s.name, filepath.Join(s.name, "access.log*"))
		case info.Mode().IsRegular():
			s.path = s.name
			l.grow(info.Size())
			return seen.add(s.name, info)
		}
		pipe, err := os.Open(s.name)
		if err != nil {
			return err
		}
		l.cleanup = append(l.cleanup, func() { _ = pipe.Close() })
		s.stream = pipe
	}
	if config.Rereadable {
		return l.spool(s)
	}
	l.size = -1
	return nil
}

func (l *Log) grow(bytes int64) {
	if l.size >= 0 {
		l.size += bytes
	}
}

// spool turns a stream into a temporary file that only this user can read.
func (l *Log) spool(s *source) error {
	file, err := os.CreateTemp("", "stint-log-")
	if err == nil {
		l.cleanup = append(l.cleanup, func() { _ = os.Remove(file.Name()) })
		var size int64
		size, err = io.Copy(file, s.stream)
		err = errors.Join(err, file.Close())
		l.grow(size)
		s.path, s.stream = file.Name(), nil
	}
	if err != nil {
		return fmt.Errorf("keeping a copy of %s, which is read more than once: %w", s.name, err)
	}
	return nil
}

// Close releases pipes and temporary files.
func (l *Log) Close() {
	for _, release := range l.cleanup {
		release()
	}
	l.cleanup = nil
}

// seenFiles catches a file that is given twice, under any name. It is keyed by
// size, so that thousands of files are not compared in pairs.
type seenFiles map[int64][]seenFile

type seenFile struct {
	name string
	info os.FileInfo
}

func (seen seenFiles) add(name string, info os.FileInfo) error {
	if info.Size() == 0 {
		return nil
	}
	for _, other := range seen[info.Size()] {
		if os.SameFile(info, other.info) {
			return fmt.Errorf("%s and %s are the same file, whose requests would count twice; give it once", other.name, name)
		}
	}
	seen[info.Size()] = append(seen[info.Size()], seenFile{name, info})
	return nil
}
