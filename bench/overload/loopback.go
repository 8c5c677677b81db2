package main

import (
	"crypto/sha256"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
	"github.com/stint/stint/shed"
	"github.com/stint/stint/stinthttp"
)

// gateway puts the binary before a pool of workers that take 25 to 75 ms.
func gateway(t *compare.T) {
	const workers, mean = 32, 50 * time.Millisecond
	pool, closing := make(chan struct{}, workers), make(chan struct{})
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case pool <- struct{}{}:
			time.Sleep(mean/2 + rand.N(mean))
			<-pool
		case <-closing:
		}
	}))
	defer upstream.Close()
	defer close(closing)

	dir, addr := t.TempDir(), testkit.FreeAddr(t)
	config := filepath.Join(dir, "stint.yaml")
	compare.Must(os.WriteFile(config, []byte("rules: []\noverload: adaptive\n"), 0o600))
	defer testkit.Start(t, exec.Command(testkit.Binary(t), "serve",
		"--config", config, "--upstream", upstream.URL, "--listen", addr, "--state-dir", dir), addr).Kill()
	confirm("The gateway before 32 workers", "http://"+addr, upstream.URL, workers/mean.Seconds())
}

// cpuBound runs this program again as a service that is short of CPU: in the
// cgroup if one is given, and else with one core and with a stand-in for a quota.
func cpuBound(t *compare.T, cgroup string) {
	run := func(title string, env []string, confine func(*os.Process) (release func())) {
		addr := testkit.FreeAddr(t)
		cmd := exec.Command(load.Self(), "-serve-cpu", addr)
		cmd.Env = append(os.Environ(), env...)
		defer testkit.Start(t, cmd, addr).Kill()
		defer confine(cmd.Process)()
		bare := "http://" + addr + "/bare"
		confirm(title, "http://"+addr+"/guarded", bare, saturate(bare))
	}
	if cgroup != "" {
		run("The middleware under a cgroup's CPU quota", nil, func(process *os.Process) func() {
			compare.Must(os.WriteFile(filepath.Join(cgroup, "cgroup.procs"), []byte(strconv.Itoa(process.Pid)), 0o600))
			return func() {}
		})
		return
	}
	oneCore := []string{"GOMAXPROCS=1"}
	run("The middleware in a CPU-bound service", oneCore, func(*os.Process) func() { return func() {} })
	run("The same, paused for 50 ms in every 100 as by a CPU quota", oneCore, throttle)
}

// serveCPU hashes for some milliseconds on each request.
func serveCPU(addr string) {
	work := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var sum [sha256.Size]byte
		for range 60_000 {
			sum = sha256.Sum256(sum[:])
		}
		_, _ = w.Write(sum[:])
	})
	mux := http.NewServeMux()
	mux.Handle("/bare", work)
	mux.Handle("/guarded", stinthttp.Middleware(shed.New(shed.Config{}), stinthttp.Config{})(work))
	server := http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: time.Minute}
	compare.Must(server.ListenAndServe())
}

// saturate measures capacity, with just enough callers to keep a core busy.
func saturate(url string) float64 {
	var served atomic.Int64
	var callers sync.WaitGroup
	start := time.Now()
	for range 2 {
		callers.Go(func() {
			for time.Since(start) < 2*time.Second {
				if get(http.DefaultClient, url) {
					served.Add(1)
				}
			}
		})
	}
	callers.Wait()
	return float64(served.Load()) / time.Since(start).Seconds()
}

// throttle stops and starts a process, as the kernel does to a container that
// has used its quota. A real quota needs the right to make a cgroup.
func throttle(process *os.Process) (stop func()) {
	done := make(chan struct{})
	var pauser sync.WaitGroup
	pauser.Go(func() {
		for {
			for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
				compare.Must(process.Signal(signal))
				select {
				case <-done:
					return
				case <-time.After(50 * time.Millisecond):
				}
			}
		}
	})
	return func() {
		close(done)
		pauser.Wait()
	}
}
