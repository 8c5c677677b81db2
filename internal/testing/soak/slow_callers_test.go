package soak

import (
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// misbehave keeps about 130 slow callers connected. Each moves a byte twice a second, and hangs up after 3 seconds.
func (b *balancer) misbehave(over <-chan struct{}) {
	head := func(target string) string {
		return fmt.Sprintf("%s HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: %s\r\nX-API-Key: %s\r\n", target, addressOf(slowCustomer), b.keys[slowCustomer])
	}
	const unfinished = "Content-Type: application/json\r\nContent-Length: 100000\r\n\r\n{"
	send := func(conn net.Conn) { _, _ = io.WriteString(conn, " ") }
	read := func(conn net.Conn) { _, _ = conn.Read(make([]byte, 1)) }
	var running sync.WaitGroup
	defer running.Wait()
	for _, kind := range []struct {
		perSecond time.Duration
		start     string
		step      func(net.Conn)
	}{
		{20, head("GET /polite") + "Slow: ", send},
		{10, head("POST /upload") + unfinished, send},   // it goes to the upstream as it comes
		{10, head("POST "+chatPath) + unfinished, send}, // a rule waits for all of it
		{2, head("GET /download") + "\r\n", read},
	} {
		dawdle := func() {
			conn, err := net.Dial("tcp", b.pick().addr)
			if err != nil {
				return // the node has been killed
			}
			defer conn.Close()
			b.slowCallers.Add(1)
			_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
			_, _ = io.WriteString(conn, kind.start) // the gateway is free to cut it off
			for range 6 {
				time.Sleep(500 * time.Millisecond)
				kind.step(conn)
			}
		}
		running.Go(func() { until(over, time.Second/kind.perSecond, func() { running.Go(dawdle) }) })
	}
}
