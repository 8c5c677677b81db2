package main

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"os"
	"os/exec"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/stint/stint/bench/internal/compare"
	"github.com/stint/stint/bench/internal/load"
	"github.com/stint/stint/internal/testing/testkit"
)

const goodCallers = "-c16"

var browser = []string{
	"-H", "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"-H", "Accept: application/json, text/plain, */*",
	"-H", "Accept-Language: en-GB,en;q=0.9",
	"-H", "Accept-Encoding: gzip, deflate, br",
	"-H", "Cookie: session=6f1c0e5a9b7d4c3e8a2f1b0d9c8e7a6b; theme=dark",
}

// These are formats for load.File.
const (
	pipelining = `local batch
function init() batch = string.rep(wrk.format(), 32) end
function request() return batch end`

	// crowd asks as 100,000 clients in turn. It builds each request as it goes,
	// as building them all first would take part of the measurement.
	crowd = `local head, tail, i = nil, nil, 0
function init()
	wrk.headers["X-Forwarded-For"], wrk.headers["X-Forwarded-Method"], wrk.headers["X-Forwarded-Uri"] = "CLIENT", "GET", "/"
	head, tail = wrk.format():match("^(.*)CLIENT(.*)$")
end
function request()
	i = (i + 1) %% 100000
	return head .. "198." .. (18 + math.floor(i / 65536)) .. "." .. (math.floor(i / 256) %% 256) .. "." .. (i %% 256) .. tail
end`
)

func (r *rig) wrk(p *proxy, url string, args ...string) (sample, load.Result) {
	before := p.cpu()
	result := load.Wrk(r.t, url, *seconds, append(args, browser...)...)
	return sample{result.PerSecond, float64((p.cpu() - before).Microseconds()) / float64(result.Requests)}, result
}

// admitted times requests that must all be served.
func (r *rig) admitted(p *proxy, scheme, addr, path string, args ...string) sample {
	if addr == "" {
		return sample{}
	}
	s, result := r.wrk(p, scheme+"://"+addr+path, args...)
	if result.Refused > 0 {
		r.t.Fatalf("%s refused %d of %d requests for %s", p.name, result.Refused, result.Requests, path)
	}
	return s
}

// refused counts only a run in which the clients had already had their request of the minute.
func (r *rig) refused(p *proxy) sample {
	if p.crowd == "" {
		return sample{}
	}
	for range 30 {
		s, result := r.wrk(p, "http://"+p.crowd+"/crowd", "-s", load.File(r.t, "crowd.lua", crowd))
		if result.Refused >= result.Requests*98/100 {
			return s
		}
	}
	r.t.Fatalf("%s goes on admitting clients that are over their limit", p.name)
	return sample{}
}

func (r *rig) checked(p *proxy) sample {
	if p.name == "nginx" {
		return r.refused(p)
	}
	return r.admitted(p, "http", p.check, "/check", "-s", load.File(r.t, "crowd.lua", crowd))
}

// flooded times the good callers while a flooder runs, which is nil if the proxy has no part.
func (r *rig) flooded(p *proxy, flooder *exec.Cmd) sample {
	if flooder == nil {
		return sample{}
	}
	r.expectRefusal(p)
	flooder.Stderr = os.Stderr
	compare.Must(flooder.Start())
	ended := make(chan error, 1)
	go func() { ended <- flooder.Wait() }()
	time.Sleep(time.Second) // until it has all its connections
	s := r.admitted(p, "http", p.plain, "/", goodCallers)
	if len(ended) > 0 {
		r.t.Fatalf("the flood of %s ended early: %v", p.name, <-ended)
	}
	compare.Must(flooder.Process.Kill())
	<-ended
	return s
}

func (r *rig) wrkFlood(p *proxy, args ...string) *exec.Cmd {
	if p.closed == "" {
		return nil
	}
	args = append([]string{"-t1", "-c256", "-d60", "--timeout", "60", "http://" + p.closed + "/closed"}, args...)
	return load.Command(r.t, load.Helping, testkit.Program(r.t, "wrk"), append(args, browser...)...)
}

func (r *rig) http2Flood(p *proxy) *exec.Cmd {
	if p.h2c == "" {
		return nil
	}
	return load.Command(r.t, load.Helping, load.Self(), "-flood-h2", p.h2c)
}

// floodOverHTTP2 keeps 64 requests open on each of 16 connections. It writes frames itself, as
// net/http's client would use up its own core before the proxy's.
func floodOverHTTP2(addr string) {
	for range 16 {
		go func() {
			for {
				conn, err := net.Dial("tcp", addr)
				compare.Must(err)
				floodConnection(conn)
				_ = conn.Close() // the proxy has
			}
		}()
	}
	time.Sleep(time.Minute)
}

// floodConnection returns when the proxy closes the connection. A failed write shows in the next read.
func floodConnection(conn net.Conn) {
	var block bytes.Buffer
	for _, f := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "bench"}, {":path", "/closed"}} {
		compare.Must(hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: f[0], Value: f[1], Sensitive: true}))
	}
	in, out := bufio.NewReaderSize(conn, 64<<10), bufio.NewWriter(conn)
	frames, id := http2.NewFramer(out, in), uint32(1)
	ask := func() {
		_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndStream: true, EndHeaders: true})
		id += 2
	}
	_, _ = io.WriteString(out, http2.ClientPreface)
	_, _ = frames.WriteSettings(), frames.WriteWindowUpdate(0, 1<<30)
	for range 64 {
		ask()
	}
	for {
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
		frame, err := frames.ReadFrame()
		if err != nil {
			return
		}
		switch head := frame.Header(); {
		case head.Type == http2.FrameGoAway:
			return
		case head.Type == http2.FrameSettings && !head.Flags.Has(http2.FlagSettingsAck):
			_ = frames.WriteSettingsAck()
		case head.Type == http2.FrameRSTStream, head.StreamID != 0 && head.Flags.Has(http2.FlagDataEndStream):
			ask()
		}
	}
}
