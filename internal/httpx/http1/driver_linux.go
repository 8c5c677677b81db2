package http1

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A rawDriver makes its own system calls. They never block, so it does not tell the
// scheduler of them. Go's poller still does the waiting. See bench/gateway.
//
// The callbacks are made once and take their arguments from fields, so nothing allocates.
type rawDriver struct {
	socket *socket
	raw    syscall.RawConn
	begun  bool

	onRead, onWrite, onAsk func(fd uintptr) bool

	in      []byte
	got     int
	readErr syscall.Errno

	out      []byte
	stall    time.Duration
	stalled  bool // a write deadline is set
	writeErr syscall.Errno

	resting bool
	send    func() error // nil once it has been called
	askErr  error
}

func newDriver(s *socket) driver {
	if conn, ok := s.Conn.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			d := &rawDriver{socket: s, raw: raw}
			d.onRead, d.onWrite, d.onAsk = d.tryRead, d.tryWrite, d.tryAsk
			return d
		}
	}
	return &plainDriver{socket: s}
}

// transfer is recv(2) or send(2), which skip the file layer that read and write pass through.
func transfer(call, fd uintptr, data []byte, flags uintptr) (int, syscall.Errno) {
	for {
		n, _, errno := syscall.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data)), flags, 0, 0)
		if errno != syscall.EINTR {
			return int(n), errno
		}
	}
}

func (d *rawDriver) read(dst []byte) (int, error) {
	if !d.begun { // a listener may want to see a connection's first bytes
		d.begun = true
		return d.socket.Conn.Read(dst)
	}
	d.in = dst
	err := d.raw.Read(d.onRead)
	d.in = nil
	switch {
	case err != nil:
		return 0, err
	case d.readErr == syscall.EAGAIN:
		return 0, errWouldBlock
	case d.readErr != 0:
		return 0, d.failure("read", d.readErr)
	case d.got == 0 && len(dst) > 0:
		return 0, io.EOF
	}
	return d.got, nil
}

func (d *rawDriver) tryRead(fd uintptr) bool {
	d.got, d.readErr = transfer(unix.SYS_RECVFROM, fd, d.in, 0)
	return d.readErr != syscall.EAGAIN || d.socket.impatient
}

func (d *rawDriver) write(data []byte, stall time.Duration) (int, error) {
	d.out, d.stall, d.writeErr = data, stall, 0
	err := d.raw.Write(d.onWrite)
	n := len(data) - len(d.out)
	d.out = nil
	if d.stalled {
		d.stalled = false
		_ = d.socket.SetWriteDeadline(time.Time{}) // if it is closed, the next write fails
	}
	if err == nil && d.writeErr != 0 {
		err = d.failure("write", d.writeErr)
	}
	return n, err
}

// tryWrite sets a deadline only when it must wait, and moves it only after progress.
func (d *rawDriver) tryWrite(fd uintptr) bool {
	progress := !d.stalled
	for len(d.out) > 0 {
		n, errno := transfer(unix.SYS_SENDTO, fd, d.out, unix.MSG_NOSIGNAL)
		if errno == syscall.EAGAIN {
			if progress && d.stall > 0 {
				d.stalled = true
				_ = d.socket.SetWriteDeadline(time.Now().Add(d.stall))
			}
			return false
		}
		if errno != 0 {
			d.writeErr = errno
			break
		}
		d.out, progress = d.out[n:], true
	}
	return true
}

func (d *rawDriver) failure(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Source: d.socket.LocalAddr(), Addr: d.socket.RemoteAddr(), Err: os.NewSyscallError(op, errno)}
}

// hungUp sees a close even behind bytes that nobody has read.
func (d *rawDriver) hungUp() (closed bool) {
	err := d.raw.Control(func(fd uintptr) {
		poll := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
		n, _ := unix.Poll(poll, 0) // after an error, the next call tries again
		closed = n > 0
	})
	return closed || err != nil
}

func (d *rawDriver) rest() {}

// ask sends from inside a wait for the answer. That saves the read that would otherwise
// come first, and find nothing.
func (d *rawDriver) ask(resting bool, send func() error) error {
	d.resting, d.send, d.askErr = resting, send, nil
	for retried := false; ; retried = true {
		err := d.raw.Read(d.onAsk)
		if d.send == nil { // whatever ended the wait will end the next read too
			return d.askErr
		}
		if retried {
			return err
		}
		d.socket.arm() // an old deadline had passed
	}
}

func (d *rawDriver) tryAsk(fd uintptr) bool {
	send := d.send
	if send == nil {
		return true
	}
	d.send = nil
	if !d.resting { // bytes may be waiting, and they would raise no new event
		d.askErr = send()
		return true
	}
	var one [1]byte
	if _, errno := transfer(unix.SYS_RECVFROM, fd, one[:], 0); errno != syscall.EAGAIN {
		d.askErr = errStale
		return true
	}
	d.askErr = send()
	return d.askErr != nil
}
