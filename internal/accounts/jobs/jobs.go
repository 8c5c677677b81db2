// Package jobs keeps the reservations of work that ends after its call, such as a
// response in the background or a batch, until some node sees what it used.
//
// Say a call on node A reserves 1,034 tokens, and is answered "queued". Before the
// caller has that answer, A stores a [Record] under the job's ID. The caller polls
// node B, which sees a usage of 40,000. B deletes the record, on condition that it has
// not changed, and charges the other 38,966 to the keys in it. Any other node that
// sees the same usage finds no record, or fails that condition, and charges nothing.
//
// The caller need not poll. Each minute, every gateway looks for records that are due. The one
// that moves a record's AskAt fetches the job from the provider, and settles it in the same way.
package jobs

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/request/teams"
)

const (
	// MaxPerCaller is how many open jobs one caller may have. Once all have crowdedAt
	// together it is fewPerCaller, so that a few callers cannot use up maxOpen.
	MaxPerCaller = 10_000
	fewPerCaller = 10
	crowdedAt    = 100_000
	maxOpen      = 200_000
	maxRecord    = 16 << 10
	maxOrigin    = 4 << 10
	// billAfter is when the reservation of an open job goes into metered usage. A batch has a day to run.
	billAfter = 25 * time.Hour
	// keepFor is as long as providers keep results.
	keepFor = 30 * 24 * time.Hour

	callTimeout = 2 * time.Second
)

// The stored format, whose version is in each table's name.
//
//	jobs1/open     a digest of the job's ID   its Record, as JSON
//	jobs1/counts   a digest of a caller       how many jobs it has open; "all" has the sum
//	jobs1/results  a Record's Results         that record's key in jobs1/open
const (
	openTable    = "jobs1/open"
	countsTable  = "jobs1/counts"
	resultsTable = "jobs1/results"
	allCallers   = "all"
)

var (
	errFull   = errors.New("too many are open")
	errAbsent = errors.New("no such job")
)

// A Record is an open job, and what its caller has been charged for it so far.
type Record struct {
	llmusage.Job
	// Caller is from [CallerOf].
	Caller  string    `json:"caller"`
	Plan    string    `json:"plan,omitempty"`
	Started time.Time `json:"started"`
	Charges []Charge  `json:"charges"`
	// Origin is nil if the provider cannot be asked about the job. AskAt is when it next may be.
	Origin *Origin   `json:"origin,omitempty"`
	AskAt  time.Time `json:"ask_at,omitzero"`
	// Results is a digest of the ID of a batch's output file, while that waits to be read.
	Results string `json:"results,omitempty"`
}

// Config sets up a [Book]. All its fields are needed.
type Config struct {
	Ledger ledger.Ledger
	// Now is the store's clock.
	Now func() time.Time
	Log *slog.Logger
	// Price is what a usage costs under a charge's rule.
	Price func(*Record, *Charge, llmusage.Usage) int64
	// Settle applies a change to a job's charges. One node calls it, once for each change.
	Settle func(before, after *Record)
}

// A Book is a node's way to the fleet's open jobs. It is safe for concurrent use.
type Book struct {
	config   Config
	provider atomic.Pointer[Provider]
	getting  sync.Map // a caller, and a channel that closes when its Get ends
	// ctx ends when the book closes.
	ctx    context.Context
	cancel context.CancelFunc

	mu sync.Mutex
	// waiting has the changes that the store was down for, oldest first.
	waiting           []*change
	retry, sweep      *time.Timer
	closed            bool
	working, sweeping sync.Mutex // held by a retry, and by a sweep
	lastWarning       time.Time
}

// New returns a book that does nothing in the background until it is used.
func New(config Config) *Book {
	ctx, cancel := context.WithCancel(context.Background())
	return &Book{config: config, ctx: ctx, cancel: cancel}
}

// CallerOf is the name under which a caller's jobs are counted.
func CallerOf(name string) string { return digest(name) }

// Full reports whether a caller has as many jobs open as it may.
func (b *Book) Full(ctx context.Context, caller string) bool {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	own, all, _ := b.count(ctx, caller) // a store that is down refuses nobody
	return own >= MaxPerCaller || all >= crowdedAt && own >= fewPerCaller || all >= maxOpen
}

// Start opens a job. If it reports false, the job's call must be settled like any other.
func (b *Book) Start(r *Record) bool {
	if r.Origin == nil {
		r.UsagePath = ""
	}
	value := encode(r)
	return len(value) <= maxRecord && b.submit(&change{key: keyOf(r.ID), start: r})
}

// Sight charges a job for what a response has shown of it, if it is open.
func (b *Book) Sight(s llmusage.Sighting) {
	b.submit(&change{key: keyOf(s.ID), edit: func(r *Record) (over bool) {
		if r.Origin != nil && b.Asks() && b.needsOutput(r, s) {
			r.AskAt, r.Results = time.Time{}, keyOf(s.Results) // the file may be large, so it is left to the next sweep
			return false
		}
		return b.charge(r, s)
	}})
}

// needsOutput reports whether a batch's output file could change what a sighting of its end would cost.
func (b *Book) needsOutput(r *Record, s llmusage.Sighting) bool {
	if r.OutputFile(s) == "" {
		return false
	}
	dearest, cheapest := r.Reckon(s).Used, r.Cheapest(s)
	return !s.Exact || slices.ContainsFunc(r.Charges, func(c Charge) bool { return b.config.Price(r, &c, dearest) != b.config.Price(r, &c, cheapest) })
}

func (b *Book) charge(r *Record, s llmusage.Sighting) (over bool) {
	s = r.Reckon(s)
	if s.Used.Model != "" && !slices.ContainsFunc(r.Charges, func(c Charge) bool { return c.Billed != 0 }) {
		r.Model = s.Used.Model // else the bill has it under the old name
	}
	for i := range r.Charges {
		c := &r.Charges[i]
		if cost := b.config.Price(r, c, s.Used); s.Exact || cost > c.Cost {
			c.Cost = cost
		}
	}
	if s.Over {
		r.bill()
	}
	return s.Over
}

// Forget closes a job, and charges nothing more for it.
func (b *Book) Forget(id string) {
	b.submit(&change{key: keyOf(id), edit: func(*Record) bool { return true }})
}

func (r *Record) bill() {
	for i := range r.Charges {
		if c := &r.Charges[i]; c.Metered {
			c.Billed = c.Cost
		}
	}
}

func (r *Record) clone() *Record {
	copied := *r
	copied.Charges = slices.Clone(r.Charges)
	return &copied
}

// A change starts a job, or edits an open one.
type change struct {
	key   string
	start *Record
	edit  func(*Record) (over bool)

	// batch has been sent, and may have been applied. It turns before into after.
	batch         *ledger.Batch
	before, after *Record
	failed        time.Time // when the store last failed it
}

// apply makes a change once, however often it is called after [ledger.ErrUnavailable].
func (b *Book) apply(c *change) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	for {
		if c.batch == nil {
			if err := b.prepare(ctx, c); err != nil || c.batch == nil {
				return err
			}
		}
		_, err := b.config.Ledger.Apply(ctx, *c.batch)
		switch {
		case c.start != nil:
			return err
		case errors.Is(err, ledger.ErrConflict): // another node was first
			c.batch = nil
		case err == nil:
			b.config.Settle(c.before, c.after)
			return nil
		default:
			return err
		}
	}
}

// prepare leaves the change's batch nil if there is nothing to write.
func (b *Book) prepare(ctx context.Context, c *change) error {
	if c.start != nil {
		own, all, err := b.count(ctx, c.start.Caller)
		if err != nil {
			return err
		}
		if own >= 2*MaxPerCaller || all >= maxOpen+MaxPerCaller { // calls that were admitted together may pass the limits
			return errFull
		}
		c.batch = batchOf(c.key, "", encode(c.start), c.start.Caller, 1)
		return nil
	}
	values, err := b.config.Ledger.Get(ctx, openTable, c.key)
	if err != nil {
		return err
	}
	if values[0] == "" {
		return errAbsent
	}
	c.before = new(Record)
	if err := json.Unmarshal([]byte(values[0]), c.before); err != nil {
		return err
	}
	c.after = c.before.clone()
	over := c.edit(c.after)
	if over {
		c.batch = batchOf(c.key, values[0], "", c.before.Caller, -1)
	} else if after := encode(c.after); after != values[0] {
		c.batch = batchOf(c.key, values[0], after, c.before.Caller, 0)
	}
	if was := c.before.Results; was != "" && (over || was != c.after.Results) {
		c.batch.Ops = append(c.batch.Ops, ledger.Delete(resultsTable, was))
	}
	if now := c.after.Results; now != c.before.Results {
		c.batch.Ops = append(c.batch.Ops, ledger.Put(resultsTable, now, c.key))
	}
	return nil
}

func batchOf(key, before, after, caller string, opened int64) *ledger.Batch {
	return &ledger.Batch{ID: "job/" + rand.Text(), Ops: []ledger.Op{
		ledger.Expect(openTable, key, before), ledger.Put(openTable, key, after),
		ledger.Add(countsTable, caller, opened), ledger.Add(countsTable, allCallers, opened),
	}}
}

func (b *Book) count(ctx context.Context, caller string) (own, all int64, err error) {
	values, err := b.config.Ledger.Get(ctx, countsTable, caller, allCallers)
	if err != nil {
		return 0, 0, err
	}
	own, _ = strconv.ParseInt(values[0], 10, 64) // an absent count is 0
	all, _ = strconv.ParseInt(values[1], 10, 64)
	return own, all, nil
}

func encode(r *Record) string {
	data, _ := json.Marshal(r) // the store's clock stays in years that JSON takes
	return string(data)
}

// keyOf is the same for an ID as the provider gave it, and with a team's seal on it.
func keyOf(id string) string {
	for teams.Bare(id) != id { // the provider may be another Stint
		id = teams.Bare(id)
	}
	return digest(id)
}

// digest gives a caller's text a fixed size.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}
