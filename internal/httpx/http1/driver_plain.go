package http1

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// maxAhead is the most that a plainDriver reads ahead. A hang-up behind more is not seen.
	maxAhead = 256 << 10
	// plainPiece is how much is written under one deadline.
	plainPiece = 32 << 10
)

// A plainDriver needs only net.Conn. To see a peer close, it reads ahead on a goroutine.
type plainDriver struct {
	socket *socket

	mu      sync.Mutex
	reading bool          // the socket's own reader is in read
	looking chan struct{} // closed when the goroutine has ended; nil if none was started
	ahead   []byte
	err     error // what ended the reading ahead, other than a deadline
}

func (d *plainDriver) read(dst []byte) (int, error) {
	d.stopLooking()
	defer d.endRead()
	if len(d.ahead) > 0 {
		n := copy(dst, d.ahead)
		d.ahead = d.ahead[n:]
		return n, nil
	}
	if d.err != nil {
		return 0, d.err
	}
	if d.socket.impatient { // a net.Conn cannot tell
		return 0, errWouldBlock
	}
	return d.socket.Conn.Read(dst)
}

func (d *plainDriver) write(data []byte, stall time.Duration) (n int, err error) {
	for piece := range slices.Chunk(data, plainPiece) {
		if stall > 0 {
			_ = d.socket.SetWriteDeadline(time.Now().Add(stall)) // if it is closed, the write fails
		}
		written, err := d.socket.Conn.Write(piece)
		n += written
		if err != nil {
			return n, err
		}
	}
	return n, nil
}

func (d *plainDriver) hungUp() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.reading && d.looking == nil && d.err == nil {
		d.looking = make(chan struct{})
		_ = d.socket.SetReadDeadline(time.Time{})
		go d.look(d.looking)
	}
	return d.err != nil
}

func (d *plainDriver) rest() { d.hungUp() }

func (d *plainDriver) ask(resting bool, send func() error) error {
	if resting {
		d.stopLooking()
		stale := len(d.ahead) > 0 || d.err != nil
		d.endRead()
		if stale {
			return errStale
		}
	}
	return send()
}

func (d *plainDriver) look(done chan struct{}) {
	defer close(done)
	buf := make([]byte, 2<<10)
	for more := true; more; {
		n, err := d.socket.Conn.Read(buf)
		d.mu.Lock()
		d.ahead = append(d.ahead, buf[:n]...)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			d.err = err
		}
		more = err == nil && len(d.ahead) < maxAhead
		d.mu.Unlock()
	}
}

// stopLooking gives the connection, ahead and err to the socket's reader, until endRead.
func (d *plainDriver) stopLooking() {
	d.mu.Lock()
	looking := d.looking
	d.reading, d.looking = true, nil
	d.mu.Unlock()
	if looking != nil {
		_ = d.socket.SetReadDeadline(epoch)
		<-looking
		d.socket.arm()
		if d.socket.interrupted.Load() { // arm has just undone it
			d.socket.interrupt()
		}
	}
}

func (d *plainDriver) endRead() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reading = false
}
