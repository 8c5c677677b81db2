package llmusage

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"iter"
)

// An inflater decompresses bytes that are pushed to it. The standard
// decompressors pull, so one runs as a coroutine, which hands control back each
// time it has used up a piece. Nothing is queued, and nothing runs between calls.
type inflater struct {
	pending []byte
	resume  func() (struct{}, bool)
	stop    func()
	pause   func(struct{}) bool
	err     error
}

// openGzip reads one member. Left to go on by itself, the reader would hold back the end
// of each member until it had the header of the next, which seldom comes.
func openGzip(r io.Reader) (io.Reader, error) {
	member, err := gzip.NewReader(r)
	if err == nil {
		member.Multistream(false)
	}
	return member, err
}

func openZlib(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }

func newInflater(open func(io.Reader) (io.Reader, error), emit func([]byte)) *inflater {
	f := &inflater{}
	f.resume, f.stop = iter.Pull(func(pause func(struct{}) bool) {
		f.pause = pause
		var reader io.Reader
		reader, f.err = open(f)
		for buffer := make([]byte, 1024); f.err == nil; {
			var n int
			n, f.err = reader.Read(buffer)
			emit(buffer[:n])
			if errors.Is(f.err, io.EOF) && f.await() {
				reader, f.err = open(f)
			}
		}
	})
	return f
}

func (f *inflater) feed(data []byte) {
	f.pending = data
	f.resume()
	f.pending = nil
}

// close reports whether the bytes were valid, even if they ended early.
func (f *inflater) close() bool {
	f.stop()
	return f.err == nil || errors.Is(f.err, io.EOF) || errors.Is(f.err, io.ErrUnexpectedEOF)
}

// ReadByte spares the decompressor a buffer of its own.
func (f *inflater) ReadByte() (byte, error) {
	var one [1]byte
	_, err := f.Read(one[:])
	return one[0], err
}

// Read is the decompressor's source.
func (f *inflater) Read(p []byte) (int, error) {
	if !f.await() {
		return 0, io.EOF
	}
	n := copy(p, f.pending)
	f.pending = f.pending[n:]
	return n, nil
}

// await pauses until there are bytes to read. It is false if the inflater is closed first.
func (f *inflater) await() bool {
	for len(f.pending) == 0 {
		if !f.pause(struct{}{}) {
			return false
		}
	}
	return true
}
