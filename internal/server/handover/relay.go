package handover

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/table"
)

// A call is a batch of ops to decide, or else a record that has changed. The answer
// is a verdict for each op.
type call struct {
	Ops []op

	Kind   string
	Record stint.Record // it has no expiry if it was deleted
}

// An op is a [stint.Op] with its limit spelled out, as the new process may have other rules.
type op struct {
	Limit               limit
	Key                 string
	Cost, Holder, Until int64
	SpentAt             int64
	TopUps              *stint.TopUps
	Drawn               int64
	Mode                stint.Mode
	Late                time.Duration
}

// A limit is the part of a [stint.LimitConfig] that a memory store reads.
type limit struct {
	Name      string
	Algorithm stint.Algorithm
	Rate      stint.Rate
	Burst     int64
	Segments  int
	Timezone  string
	StartDay  int
}

func limitOf(l stint.Limit) limit {
	c := l.Config()
	spelled := limit{Name: c.Name, Algorithm: c.Algorithm, Rate: c.Rate, Burst: c.Burst, Segments: c.Segments, StartDay: c.StartDay}
	if c.Timezone != nil {
		spelled.Timezone = c.Timezone.String()
	}
	return spelled
}

func (l limit) build() (built stint.Limit, err error) {
	c := stint.LimitConfig{Name: l.Name, Algorithm: l.Algorithm, Rate: l.Rate, Burst: l.Burst, Segments: l.Segments, StartDay: l.StartDay}
	if l.Timezone != "" {
		c.Timezone, err = time.LoadLocation(l.Timezone)
	}
	built = stint.NewLimit(c)
	return built, errors.Join(err, built.Err())
}

// A diverter is the private side of a [stint.MemoryStore].
type diverter interface {
	Divert(decide func([]stint.Op) bool, changed func(kind, key string))
	HeldSlots() []table.Key
	InheritSlots(held []table.Key) (free func())
}

// A forwarder sends the old process's decisions to the new one. Each caller sends without waiting
// for earlier answers, which come in order. On a busy machine, one turn of each process then serves them all.
type forwarder struct {
	store *stint.MemoryStore
	link  link

	mu       sync.Mutex    // orders the calls
	answered chan struct{} // closed once the latest call's answer has been read
}

// divert holds the store's decisions back until the forwarder resumes.
func divert(store *stint.MemoryStore, to link) *forwarder {
	f := &forwarder{store: store, link: to, answered: make(chan struct{})}
	close(f.answered)
	f.mu.Lock()
	hidden.Of[diverter](store).Divert(f.decide, f.changed)
	return f
}

func (f *forwarder) resume() { f.mu.Unlock() }

func (f *forwarder) decide(ops []stint.Op) bool {
	c := call{Ops: make([]op, len(ops))}
	for i, o := range ops {
		c.Ops[i] = op{Limit: limitOf(o.Limit), Key: o.Key, Cost: o.Cost, Holder: o.Holder, Until: o.Until, SpentAt: o.SpentAt, Mode: o.Mode, Late: o.Late, TopUps: o.TopUps, Drawn: o.Drawn}
	}
	verdicts, ok := f.call(func() call { return c })
	for i := range verdicts {
		ops[i].Verdict = verdicts[i]
	}
	return ok
}

func (f *forwarder) changed(kind, key string) {
	f.call(func() call { // under the lock, so that the last to be sent is the latest
		record, _ := f.store.Records(kind).Get(key)
		record.Key = key
		return call{Kind: kind, Record: record}
	})
}

// call sends what build returns, and waits for the answer. It closes the link at its
// first failure, so that later calls fail at once.
func (f *forwarder) call(build func() call) (verdicts []stint.Verdict, ok bool) {
	answered := make(chan struct{})
	defer close(answered)
	f.mu.Lock()
	c, earlier := build(), f.answered
	f.answered = answered
	_ = f.link.conn.SetWriteDeadline(time.Now().Add(timeout)) // if it is closed, the write fails
	err := f.link.out.Encode(c)
	f.mu.Unlock()

	<-earlier
	_ = f.link.conn.SetReadDeadline(time.Now().Add(timeout))
	if err != nil || f.link.in.Decode(&verdicts) != nil || len(verdicts) != len(c.Ops) {
		_ = f.link.Close()
		return nil, false
	}
	return verdicts, true
}

// Relay decides for the old process until it exits. Then it frees any concurrency
// slots that are still held for that process.
func (p *Predecessor) Relay(store *stint.MemoryStore) error {
	r := relay{store: store, limiter: stint.New(stint.Config{Store: store}), limits: map[limit]stint.Limit{}, slots: map[slot]stint.Op{}}
	defer r.freeSlots()
	defer p.Close()
	for {
		var c call
		_ = p.conn.SetDeadline(time.Time{}) // a stream may be silent for long
		err := p.in.Decode(&c)
		if errors.Is(err, io.EOF) {
			return nil
		}
		var verdicts []stint.Verdict
		if err == nil {
			verdicts, err = r.answer(c)
		}
		if err == nil {
			err = p.send(verdicts)
		}
		if err != nil {
			return err
		}
	}
}

type relay struct {
	store   *stint.MemoryStore
	limiter *stint.Limiter
	limits  map[limit]stint.Limit
	slots   map[slot]stint.Op // each has the op that frees it
}

type slot struct {
	limit, key string
	holder     int64
}

func (r *relay) answer(c call) ([]stint.Verdict, error) {
	ctx := context.Background()
	if c.Kind != "" {
		records := r.store.Records(c.Kind)
		if ttl := c.Record.Expires.Sub(r.store.Now()); ttl > 0 {
			_ = records.Put(ctx, c.Record.Key, c.Record.Value, ttl) // if there is no room, decisions must still go on
			return nil, nil
		}
		return nil, records.Delete(ctx, c.Record.Key)
	}
	ops := make([]stint.Op, len(c.Ops))
	for i, o := range c.Ops {
		l, known := r.limits[o.Limit]
		if !known {
			var err error
			if l, err = o.Limit.build(); err != nil {
				return nil, err
			}
			r.limits[o.Limit] = l
		}
		ops[i] = stint.Op{Claim: stint.Claim{Limit: l, Key: o.Key, Cost: o.Cost}, Mode: o.Mode, Holder: o.Holder, Until: o.Until, SpentAt: o.SpentAt, Late: o.Late, TopUps: o.TopUps, Drawn: o.Drawn}
	}
	if err := r.limiter.Decide(ctx, ops); err != nil {
		return nil, err
	}
	verdicts := make([]stint.Verdict, len(ops))
	for i := range ops {
		verdicts[i] = ops[i].Verdict
		r.noteSlot(&ops[i])
	}
	return verdicts, nil
}

// noteSlot may note a slot that a refused batch did not take. Freeing that does nothing.
func (r *relay) noteSlot(o *stint.Op) {
	if o.Limit.Config().Algorithm != stint.AlgorithmConcurrency {
		return
	}
	s := slot{o.Limit.ID(), o.Key, o.Holder}
	if o.Cost < 0 {
		delete(r.slots, s)
	} else if o.Verdict.Allowed && o.Mode != stint.Peek {
		r.slots[s] = o.Refund(o.Cost)
	}
}

func (r *relay) freeSlots() {
	for _, free := range r.slots {
		_ = r.store.Decide(context.Background(), []stint.Op{free}) // fails only with a clock that is out of range
	}
}
