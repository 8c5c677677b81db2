package main

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/stint/stint/bench/internal/compare"
)

// A caller gives up after patience, which also bounds the connections of a run.
const patience = time.Second

// A stage of load is Poisson arrivals at a rate, whatever the server does.
type stage struct {
	rate   float64
	length time.Duration
}

// An experience is what the callers of one stage saw.
type experience struct {
	sent      int
	latencies []time.Duration // of those served, from when each was due
	length    time.Duration
}

func (e experience) throughput() float64 { return float64(len(e.latencies)) / e.length.Seconds() }

// p99 is in milliseconds.
func (e experience) p99() float64 {
	if len(e.latencies) == 0 {
		return math.Inf(1)
	}
	return slices.Sorted(slices.Values(e.latencies))[len(e.latencies)*99/100].Seconds() * 1000
}

// offer plays the stages one after another, and returns the last one's experience.
func offer(url string, stages ...stage) experience {
	client := &http.Client{Timeout: patience, Transport: &http.Transport{MaxIdleConnsPerHost: 4096}}
	defer client.CloseIdleConnections()
	random := rand.New(rand.NewPCG(1, 1))
	var mu sync.Mutex
	var callers sync.WaitGroup
	seen := make([]experience, len(stages))
	due := time.Now()
	for i, s := range stages {
		seen[i].length = s.length
		for end := due.Add(s.length); due.Before(end); due = due.Add(time.Duration(random.ExpFloat64() / s.rate * 1e9)) {
			time.Sleep(time.Until(due))
			seen[i].sent++
			began := due
			callers.Go(func() {
				if get(client, url) {
					mu.Lock()
					defer mu.Unlock()
					seen[i].latencies = append(seen[i].latencies, time.Since(began))
				}
			})
		}
	}
	callers.Wait()
	return seen[len(seen)-1]
}

func get(client *http.Client, url string) (served bool) {
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return err == nil && response.StatusCode == http.StatusOK
}

// confirm loads a service at three times its capacity, guarded and then bare.
// The bare run is last, as it leaves a backlog.
func confirm(title, guarded, bare string, capacity float64) {
	const s = time.Second
	table := compare.NewTable("", "sent", "served", "of capacity", "p99, ms")
	row := func(name string, e experience) experience {
		table.Row(name, e.sent, len(e.latencies), fmt.Sprintf("%.1f%%", 100*e.throughput()/capacity), fmt.Sprintf("%.0f", e.p99()))
		return e
	}
	unloaded := row("shedder, 30% load", offer(guarded, stage{0.3 * capacity, 2 * s}))
	loaded := row("shedder, 3× load", offer(guarded, stage{3 * capacity, 4 * s}, stage{3 * capacity, 5 * s}))
	row("no shedder, 3× load", offer(bare, stage{3 * capacity, s}, stage{3 * capacity, s}))
	table.Print(fmt.Sprintf("%s (%.0f requests a second; callers give up after %v)", title, capacity, patience))

	share, slowdown := loaded.throughput()/capacity, loaded.p99()/unloaded.p99()
	compare.Target("throughput", fmt.Sprintf("%.1f%%", 100*share), "95% in simulation", share >= 0.95)
	compare.Target("p99 over unloaded", compare.Times(slowdown), "2× in simulation", slowdown <= 2)
}
