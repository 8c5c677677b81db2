// Package load drives servers on loopback with wrk, for benchmarks.
package load

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/internal/testing/testkit"
)

// A Core is where a program runs. The server that is measured has one to
// itself, and all that drives or backs it shares the other.
type Core int

// The two cores.
const (
	Measured Core = iota
	Helping
)

// Command is a program held to one core: by taskset on Linux, and elsewhere
// only by GOMAXPROCS.
func Command(t testkit.T, core Core, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	if runtime.GOOS == "linux" && runtime.NumCPU() > 1 {
		cmd = exec.Command(testkit.Program(t, "taskset"), append([]string{"-c", strconv.Itoa(int(core)), program}, args...)...)
	}
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	return cmd
}

// Self is the path of this program, for a suite that runs itself as a server or a client.
func Self() string {
	path, err := os.Executable()
	compare.Must(err)
	return path
}

// File writes a configuration file that lasts as long as the suite.
func File(t testkit.T, name, format string, args ...any) string {
	path := filepath.Join(t.TempDir(), name)
	compare.Must(os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}

// Nginx runs nginx as one process with this http block, which listens on addrs.
func Nginx(t testkit.T, core Core, httpBlock string, addrs ...string) *testkit.Process {
	const config = `daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events { worker_connections 8192; }
http {
	access_log off; keepalive_requests 1000000000;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	%s
}`
	file := File(t, "nginx.conf", config, httpBlock)
	return testkit.Start(t, Command(t, core, testkit.Program(t, "nginx"), "-e", "stderr", "-p", filepath.Dir(file), "-c", file), addrs...)
}

// Upstream starts a server that answers "ok" for almost nothing, and returns its address.
func Upstream(t testkit.T) string {
	addr := testkit.FreeAddr(t)
	Nginx(t, Helping, fmt.Sprintf(`server { listen %s; location / { return 200 "ok"; } }`, addr), addr)
	return addr
}

// Stint runs "stint serve" on the measured core with a state folder of its
// own, and waits until it listens on addr.
func Stint(t testkit.T, addr string, args ...string) *testkit.Process {
	args = append([]string{"serve", "--state-dir", t.TempDir()}, args...)
	return testkit.Start(t, Command(t, Measured, testkit.Binary(t), args...), addr)
}

// CPU is the processor time that a process has used. It is 0 where there is no /proc.
func CPU(p *testkit.Process) time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Cmd.Process.Pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.Atoi(fields[11])
	system, _ := strconv.Atoi(fields[12])
	return time.Duration(user+system) * 10 * time.Millisecond
}

// Resident is the memory that a process has in use, in bytes. It is 0 where there is no /proc.
func Resident(p *testkit.Process) int {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Cmd.Process.Pid))
	var size, resident int
	_, _ = fmt.Sscan(string(stat), &size, &resident)
	return resident * os.Getpagesize()
}

// A Result is what wrk saw.
type Result struct {
	PerSecond float64
	// Requests were answered, and Refused of them with a status of 400 or more.
	Requests, Refused int
}

// Wrk sends requests over 64 connections for some seconds. Any socket error
// ends the suite. The args are wrk's, such as "-H", "Name: value".
func Wrk(t testkit.T, url string, seconds int, args ...string) Result {
	args = append([]string{"-t1", "-c64", "--timeout", "30", "-d", strconv.Itoa(seconds), url}, args...)
	out, err := Command(t, Helping, testkit.Program(t, "wrk"), args...).CombinedOutput()
	find := func(pattern string) string {
		if match := regexp.MustCompile(pattern).FindSubmatch(out); match != nil {
			return string(match[1])
		}
		return "0"
	}
	var r Result // a figure that is missing stays 0
	r.PerSecond, _ = strconv.ParseFloat(find(`Requests/sec:\s+(\S+)`), 64)
	r.Requests, _ = strconv.Atoi(find(`(\d+) requests in`))
	r.Refused, _ = strconv.Atoi(find(`Non-2xx or 3xx responses: (\d+)`))
	if err != nil || r.PerSecond == 0 || find(`(Socket errors)`) != "0" {
		t.Fatalf("wrk %s: %v\n%s", url, err, out)
	}
	return r
}
