package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// A cost is the processor time that one input of a size takes. Unlike the time
// on the clock, it changes little with what else the machine is doing.
type cost func(size int) time.Duration

// busyFor is the processor time that the node has used.
func (n *node) busyFor() (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", n.Cmd.Process.Pid))
	must(n.t, err)
	for _, path := range threads {
		text, err := os.ReadFile(path)
		must(n.t, err)
		var nanos time.Duration
		_, err = fmt.Sscan(string(text), &nanos)
		must(n.t, err)
		total += nanos
	}
	return total
}

// costOf averages over enough calls to take in the collector's share.
func (n *node) costOf(call func()) time.Duration {
	start, calls := n.busyFor(), time.Duration(0)
	for deadline := time.Now().Add(300 * time.Millisecond); calls < 5 || time.Now().Before(deadline); calls++ {
		call()
	}
	return (n.busyFor() - start) / calls
}

// numbered repeats a format with the numbers up to count.
func numbered(format string, count int) string {
	var text []byte
	for i := range count {
		text = fmt.Appendf(text, format, i)
	}
	return string(text)
}

// request is the cost of a request that must be served.
func (n *node) request(build func(size int) (target, headers, body string)) cost {
	return func(size int) time.Duration {
		target, headers, body := build(size)
		text := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: a\r\n%sContent-Length: %d\r\n\r\n%s", target, headers, len(body), body)
		conn := n.dial("")
		return n.costOf(func() {
			_, err := conn.Write(text)
			must(n.t, err)
			if status, answer := answerOn(n.t, conn); status != 200 {
				n.t.Fatalf("%.80q: got %d %s", text, status, answer)
			}
		})
	}
}

// descriptors is the cost of a call from Envoy.
func (n *node) descriptors(shape func(size int) (descriptors, entries, bytes int)) cost {
	conn, err := grpc.NewClient(n.addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() })
	return func(size int) time.Duration {
		descriptors, entries, bytes := shape(size)
		request := &rlsv3.RateLimitRequest{Domain: "edge"}
		for d := range descriptors {
			descriptor := new(commonv3.RateLimitDescriptor)
			for e := range entries {
				entry := &commonv3.RateLimitDescriptor_Entry{Key: fmt.Sprint("k", e), Value: fmt.Sprint(d, strings.Repeat("x", bytes))}
				descriptor.Entries = append(descriptor.Entries, entry)
			}
			request.Descriptors = append(request.Descriptors, descriptor)
		}
		return n.costOf(func() {
			_, err := rlsv3.NewRateLimitServiceClient(conn).ShouldRateLimit(n.t.Context(), request)
			must(n.t, err)
		})
	}
}

// run is the cost of a command that must succeed.
func run(t *testing.T, files func(size int) (policy, log string), args ...string) cost {
	return func(size int) time.Duration {
		policy, log := files(size)
		cmd := command(t, policy, log, args...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%.1000s", args, err, out)
		}
		return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
}

// Each input is tried near its limit, and at a tenth of that. Work that grew
// with the square of the size would cost up to a hundred times as much.
func TestTenTimesTheInputCostsAboutTenTimesAsMuch(t *testing.T) {
	skipUnlessSoaking(t)
	repeat := strings.Repeat
	gateway, decider := startGateway(t, inputPolicy), startDecider(t)
	envoy := startNode(t, `rules: [{name: a, match: {attr: {k0: "*"}}, by: "attr:k0", rate: 1M/s}]`, "--rls")
	target := func(start, piece string) cost {
		return gateway.request(func(n int) (_, _, _ string) { return start + repeat(piece, n), "", "" })
	}
	header := func(name, piece string) cost {
		return gateway.request(func(n int) (_, _, _ string) { return "/fields", name + ": " + repeat(piece, n) + "\r\n", "" })
	}
	lines := func(format string) cost {
		return gateway.request(func(n int) (_, _, _ string) { return "/fields", numbered(format, n), "" })
	}
	body := func(to *node, target, kind string, build func(int) string) cost {
		return to.request(func(n int) (_, _, _ string) { return target, "Content-Type: " + kind + "\r\n", build(n) })
	}
	filled := func(start, piece, end string) func(int) string {
		return func(n int) string { return start + repeat(piece, n) + end }
	}
	replay := func(log func(int) string) cost {
		return run(t, func(n int) (_, _ string) { return plainPolicy, log(n) }, "replay", "--config", "stint.yaml", "access.log")
	}
	const json, form = "application/json", "application/x-www-form-urlencoded"
	var ratios []float64
	for _, c := range []struct {
		what string
		size int
		cost cost
	}{
		{"bytes in a key", 50_000, header("Key", "x")},
		{"bytes against a wildcard", 50_000, header("Agent", "a")},
		{"bytes in a token", 16_000, header("Authorization", "x")},
		{"words in a credential", 25_000, header("Authorization", "x ")},
		{"cookies", 7000, header("Cookie", "key=a; ")},
		{"forwarding hops", 5000, header("X-Forwarded-For", "10.0.0.1, ")},
		{"headers", 990, lines("H%d: x\r\n")},
		{"values of a key", 990, lines("Key: %d\r\n")},
		{"path segments", 25_000, target("/files", "/a")},
		{"unclean path segments", 3000, target("/files/a", "/b;c/%2e%2e//%2F")},
		{"query fields", 8000, target("/fields?", "key=a&")},
		{"bytes in a JSON key", 1_000_000, body(gateway, "/body", json, filled(`{"email": "`, "x", `"}`))},
		{"JSON fields", 9000, body(gateway, "/body", json, filled("{", `"a": [{"b": 1}],`, `"email": "a"}`))},
		{"JSON nesting", 9000, body(gateway, "/body", json, func(n int) string { return `{"email": "a", "b": ` + repeat("[", n) + repeat("]", n) + "}" })},
		{"form fields", 9000, body(gateway, "/body", form, filled("", "a=%20&", "email=a"))},
		{"messages to a model", 100_000, body(gateway, "/llm", json, filled(`{"messages": [`, `{"role": "user", "content": "hello"},`, `{}]}`))},
		{"rules in a question", 60, body(decider, "/v1/allow", json, question)},
		{"bytes in a question's key", 4_000_000, body(decider, "/v1/allow", json, filled(`{"rules": [{"rule": "all", "key": "`, "x", `"}]}`))},
		{"bytes in a question's path", 4_000_000, body(decider, "/v1/allow", json, filled(`{"request": {"path": "/files//`, "x", `"}}`))},
		{"descriptors", 60, envoy.descriptors(func(n int) (_, _, _ int) { return n, 60, 10 })},
		{"entries in a descriptor", 60, envoy.descriptors(func(n int) (_, _, _ int) { return 60, n, 10 })},
		{"bytes in an entry", 4_000_000, envoy.descriptors(func(n int) (_, _, _ int) { return 1, 1, n })},
		{"bytes in each log line", 1_000_000, replay(func(n int) string { return repeat(logLine(repeat(`\"x`, n/3)), 30) })},
		{"log lines", 500_000, replay(filled("", logLine("a"), ""))},
		{"rules in a policy", 10_000, run(t, func(n int) (_, _ string) {
			return "rules:\n" + numbered("  - {name: r%[1]d, match: {path: /p%[1]d}, by: ip, rate: 1/s}\n", n), ""
		}, "check", "stint.yaml")},
	} {
		least := func(size int) time.Duration { return min(c.cost(size), c.cost(size)) }
		small, large := least(c.size/10), least(c.size)
		ratio := float64(large) / float64(small)
		t.Logf("%-27s %9d: %9v, %4.1f times the cost of a tenth as many", c.what, c.size, large.Round(time.Microsecond), ratio)
		if ratio > 20 {
			t.Errorf("the cost of %s grows too fast", c.what)
		}
		ratios = append(ratios, ratio)
	}
	figure(t, "%d kinds of input: %.1f to %.1f times the CPU", len(ratios), slices.Min(ratios), slices.Max(ratios))
}
