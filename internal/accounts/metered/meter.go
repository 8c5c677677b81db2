// Package metered records what each key used in each period, for bills.
//
// Usage reaches the ledger in three steps:
//
//  1. [Meter.Add] adds to a row of the node's buffer. It never waits for the ledger.
//  2. Each second the buffer is sealed into a flush, which never changes again. If
//     there is a spool folder, the flush is written there before it is sent.
//  3. The flush is added to the ledger's totals, and its file is removed.
//
// A flush counts once however often it is sent, and whichever process sends it.
// Each writer numbers its rows, and the batch that adds them also moves the
// writer's mark in the ledger. Say rows 0 to 99 are applied, but the reply is lost:
// the retry finds the mark at 100, and skips them. Say Redis fails over to a replica
// that never had them: the mark is back at 0, and the writer, which keeps a flush
// for a minute after it is sent, sends them again. While Redis is cut off from its replicas, the
// writer keeps each flush's file for hours, since any of them may have to be sent again.
package metered

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/core/periodic"
)

const (
	flushEvery = time.Second
	pruneEvery = time.Hour
	// callTimeout bounds one step of a send, and so what an outage adds to a stop.
	callTimeout = 3 * time.Second
	// resendFor is how long a flush is kept after it is sent, in case a failover loses it.
	resendFor = time.Minute
	// writerLasts is how long a writer takes new rows, so that old marks can be deleted by their age.
	writerLasts = 30 * 24 * time.Hour
	// maxHeld is how many rows of flushes are kept in memory.
	maxHeld = 200_000
)

// Config sets up a [Meter]. All its fields are needed.
type Config struct {
	Ledger ledger.Ledger
	// Now is the store's clock.
	Now func() time.Time
	Log *slog.Logger
}

// A Meter is one node's recorder and reader of usage. It is safe for concurrent use.
type Meter struct {
	config Config
	buffer buffer
	spool  atomic.Pointer[spool]
	// maxStrangers is how many keys that are not customers' get a row in one period.
	maxStrangers int64
	// maxCopies and maxCopyBytes bound the files that are kept after they are sent. A Redis
	// whose replica was removed on purpose looks cut off for good, and would fill the spool.
	maxCopies    int
	maxCopyBytes int64

	sealing  sync.Mutex // guards the three fields below
	writer   string     // empty until the next flush chooses one
	written  int64      // the rows that writer has sealed
	diskDown bool

	holding sync.Mutex
	held    map[string]*flush // by name

	sending chan struct{} // holds a token during a send
	// unconfirmed has the spool's files that were sent to a ledger that could lose them, by name. The token guards it.
	unconfirmed map[string]flushEnd
	sealed      chan struct{} // wakes the sender

	start   sync.Once
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New returns a meter that does nothing in the background until [Meter.Start].
func New(config Config) *Meter {
	m := &Meter{
		config: config, maxStrangers: 1_000_000, maxCopies: int(6 * time.Hour / flushEvery), maxCopyBytes: maxSpool / 2,
		held: map[string]*flush{}, unconfirmed: map[string]flushEnd{},
		sending: make(chan struct{}, 1), sealed: make(chan struct{}, 1),
	}
	m.buffer.init()
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Add records that a key used an amount, which is negative for a refund. The limit is
// what the key may use in the period, or [NoLimit]. A customer's key is one that no
// caller can make up, so it keeps its own row during a flood of those that they can.
func (m *Meter) Add(p *Period, key string, amount, limit int64, customer bool) {
	m.buffer.add(p, key, "", amount, limit, customer)
}

// AddForModel is [Meter.Add] for a rule whose usage can be split by model. The name may be any text, or empty.
func (m *Meter) AddForModel(p *Period, key, model string, amount, limit int64, customer bool) {
	m.buffer.add(p, key, modelRow(model), amount, limit, customer)
}

// Spool keeps flushes in a folder until the ledger has them, and sends any that are
// there already. Processes may share the folder only if they share the ledger.
func (m *Meter) Spool(dir string) {
	s := &spool{dir: dir}
	m.spool.Store(s)
	if len(s.list()) > 0 {
		m.Start()
	}
}

// Start begins to flush, and to delete old periods. Only the first call counts.
func (m *Meter) Start() {
	m.start.Do(func() {
		m.running.Go(func() {
			periodic.Run(m.ctx, flushEvery, m.buffer.filling, func() time.Duration {
				m.seal(false)
				signal(m.sealed)
				return flushEvery
			})
		})
		m.running.Go(m.keepSending)
	})
}

func (m *Meter) keepSending() {
	var failing bool
	var pruned time.Time
	periodic.Run(m.ctx, flushEvery, m.sealed, func() time.Duration {
		err := m.send(m.ctx)
		switch {
		case m.ctx.Err() != nil:
		case err != nil && !failing:
			m.config.Log.Warn("cannot record metered usage; this node keeps it and tries again", "error", err)
		case err == nil && failing:
			m.config.Log.Info("recording metered usage again")
		}
		failing = err != nil
		if !failing && time.Since(pruned) > pruneEvery && m.prune(m.ctx) == nil {
			pruned = time.Now()
		}
		return 2 * flushEvery // each seal comes sooner
	})
}

// Flush sends all that this node has recorded.
func (m *Meter) Flush(ctx context.Context) error {
	if !m.seal(false) {
		if err := m.send(ctx); err != nil {
			return err
		}
		m.seal(true)
	}
	return m.send(ctx)
}

// Close sends what is left. It fails only if some usage is then neither in the ledger nor in the spool.
func (m *Meter) Close() error {
	m.start.Do(func() {}) // nothing starts after this
	m.stop()
	m.running.Wait()
	m.seal(true)
	err := m.send(context.Background())
	if err == nil {
		return nil
	}
	m.holding.Lock()
	defer m.holding.Unlock()
	lost := 0
	for name, f := range m.held {
		if f.sent.IsZero() && !f.spooled && m.spool.Load().write(name, f) != nil {
			lost += f.rows()
		}
	}
	if lost > 0 {
		return fmt.Errorf("%d rows of metered usage are lost, since there is no state folder that can keep them: %w", lost, err)
	}
	if s := m.spool.Load(); len(s.list()) > 0 {
		m.config.Log.Warn("metered usage is left for the next start to record", "folder", s.dir, "reason", err)
	}
	return nil
}

// seal turns the buffer into a flush. Unless forced, it reports false and leaves usage to add
// up in the buffer if memory is full of flushes that are nowhere else.
func (m *Meter) seal(force bool) bool {
	m.sealing.Lock()
	defer m.sealing.Unlock()
	all, onlyHere := m.heldRows()
	if onlyHere >= maxHeld && !force {
		return false
	}
	f := &flush{Version: formatVersion, Parts: m.buffer.drain()}
	if len(f.Parts) == 0 {
		return true
	}
	if m.writer < stamp(m.config.Now().Add(-writerLasts)) { // which "" is too
		m.writer, m.written = m.newWriter(), 0
	}
	f.Writer, f.First = m.writer, m.written
	m.written += int64(f.rows())

	if s := m.spool.Load(); s != nil {
		err := s.write(f.name(), f)
		if err != nil && !m.diskDown {
			m.config.Log.Error("cannot write metered usage to the state folder, so a crash during an outage would lose it", "error", err)
		}
		f.spooled, m.diskDown = err == nil, err != nil
		if err != nil {
			// Another process could send this writer's later files, and move its mark past these rows.
			m.writer = ""
		}
	}
	if !f.spooled || all < maxHeld {
		m.holding.Lock()
		defer m.holding.Unlock()
		m.held[f.name()] = f
	}
	return true
}

// newWriter starts with the time, so that marks sort by age.
func (m *Meter) newWriter() string { return stamp(m.config.Now()) + "-" + rand.Text()[:12] }

func (m *Meter) heldRows() (all, onlyHere int) {
	m.holding.Lock()
	defer m.holding.Unlock()
	for _, f := range m.held {
		all += f.rows()
		if !f.spooled && f.sent.IsZero() {
			onlyHere += f.rows()
		}
	}
	return all, onlyHere
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
