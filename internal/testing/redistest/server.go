// Package redistest runs real Redis servers on loopback for tests and
// benchmarks: one alone, a primary with a replica and Sentinels, or a Cluster.
// Each stops when its test ends.
package redistest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint/internal/testing/testkit"
)

// A Server is one Redis process. It saves nothing unless it is told to.
type Server struct {
	// Addr is the server's host:port.
	Addr string
	// Port is the port of Addr.
	Port int

	t       testkit.T
	command []string
	dir     string
	process *testkit.Process
	admin   *redis.Client
}

// Start runs the system's redis-server. Each setting is a line of redis.conf,
// such as "maxmemory 10mb".
func Start(t testkit.T, settings ...string) *Server {
	t.Helper()
	return StartProgram(t, "redis-server", settings...)
}

// StartProgram is [Start] for another build, named as for [testkit.Program].
func StartProgram(t testkit.T, program string, settings ...string) *Server {
	t.Helper()
	return start(t, []string{testkit.Program(t, program)}, append([]string{`save ""`}, settings...))
}

// start runs command, with a configuration file as its first argument.
func start(t testkit.T, command, settings []string) *Server {
	t.Helper()
	s := &Server{t: t, Port: testkit.FreePort(t), dir: t.TempDir()}
	s.Addr = "127.0.0.1:" + strconv.Itoa(s.Port)
	file := filepath.Join(s.dir, "redis.conf")
	lines := append([]string{"bind 127.0.0.1", "port " + strconv.Itoa(s.Port)}, settings...)
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatalf("configuring Redis: %v", err)
	}
	s.command = append([]string{command[0], file}, command[1:]...)
	s.admin = s.Client()
	s.Restart()
	return s
}

// URL is the server as "stint serve --store" takes it.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Client returns a new client with go-redis's defaults, closed when the test ends.
func (s *Server) Client() *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Do runs one command, and fails the test if that fails.
func (s *Server) Do(args ...any) *redis.Cmd {
	s.t.Helper()
	cmd := s.admin.Do(context.Background(), args...)
	if err := cmd.Err(); err != nil {
		s.t.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return cmd
}

// Info reads one field of a section of INFO. It is empty if there is none.
func (s *Server) Info(section, field string) string {
	for line := range strings.Lines(s.admin.Info(context.Background(), section).Val()) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// CPU is how much processor time the server has used.
func (s *Server) CPU() (total time.Duration) {
	s.t.Helper()
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		part, err := time.ParseDuration(s.Info("cpu", field) + "s")
		if err != nil {
			s.t.Fatalf("reading %s: %v", field, err)
		}
		total += part
	}
	return total
}

// Snapshot returns the bytes of the server's last snapshot, or "" if it has none.
func (s *Server) Snapshot() string {
	data, _ := os.ReadFile(filepath.Join(s.dir, "dump.rdb"))
	return string(data)
}

// Kill is kill -9.
func (s *Server) Kill() { s.process.Kill() }

// Restart starts a killed server again, on the same port.
func (s *Server) Restart() {
	s.t.Helper()
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Dir = s.dir
	s.process = testkit.Start(s.t, cmd, s.Addr)
	s.t.Cleanup(s.process.Kill) // a primary that is asked to stop waits for its replicas
}
