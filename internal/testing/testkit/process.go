package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// A Process is a program that runs until it is stopped or the test ends.
type Process struct {
	Cmd    *exec.Cmd
	log    string
	exited chan struct{}
	err    error
}

// Start runs cmd, and waits until it listens on each of addrs.
func Start(t T, cmd *exec.Cmd, addrs ...string) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, log: filepath.Join(t.TempDir(), "output"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	if err == nil {
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("starting %s: %v", cmd.Path, err)
	}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() { _ = p.Stop() }) // a test that cares how it ends calls Stop itself
	for _, addr := range addrs {
		Eventually(t, cmd.Path+" to listen on "+addr, func() bool {
			select {
			case <-p.exited:
				t.Fatalf("%s exited (%v):\n%s", cmd.Path, p.err, p.Output())
			default:
			}
			return Listening(addr)
		})
	}
	return p
}

// Output is all that the program has printed so far.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(out)
}

// Stop sends SIGTERM, kills the program if it takes over 30 seconds, and
// returns how it exited. Stint gives its requests 20 to finish.
func (p *Process) Stop() error {
	_ = p.Cmd.Process.Signal(syscall.SIGTERM) // fails only if it has exited
	return p.Wait()
}

// Wait is Stop for a program that should exit by itself.
func (p *Process) Wait() error {
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.Kill()
	}
	return p.err
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}
