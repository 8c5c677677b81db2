package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/core/periodic"
)

// loadStep is how many entries one step stages or moves. In a table of a million, that takes under a millisecond.
const loadStep = 125

// loadLease is how long a dead node's load keeps others from starting one.
const loadLease = 10 * time.Second

// Load waits for any other load in the fleet to end.
func (t *tables) Load(ctx context.Context, ops iter.Seq2[ledger.Op, error]) error {
	if err := t.refuseIfEvicting(ctx); err != nil {
		return err
	}
	l := &loader{tables: t, token: rand.Text()}
	for {
		holder, err := t.settle(ctx, l.token)
		if err != nil {
			return err
		}
		if holder == l.token {
			break
		}
		time.Sleep(50 * time.Millisecond) // the next step notices if ctx has ended
	}
	err := l.stageAndCommit(ctx, ops)

	// The outcome is decided. If tidying up fails, a node's watcher does it later.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_, _ = t.step(ctx, t.keys(""), "discard", l.token)
	}
	_, _ = t.settle(ctx, "")
	return err
}

// settle starts a load with the token, unless that is "" or there is a load already.
// If that load is past staging, settle ends it. It returns the token of a load that is staging.
func (t *tables) settle(ctx context.Context, token string) (holder string, err error) {
	reply, err := t.step(ctx, t.keys(""), "begin", token)
	if err != nil || len(reply) == 0 {
		return "", err
	}
	fields := map[string]string{}
	for pair := range slices.Chunk(reply, 2) {
		fields[pair[0]] = pair[1]
	}
	if fields["state"] == "staging" {
		return fields["token"], nil
	}
	for field := range fields {
		table, more := strings.CutPrefix(field, "table:")
		for more {
			reply, err := t.step(ctx, t.keys("", table), "settle", fields["token"], loadStep, table)
			if err != nil {
				return "", err
			}
			more = reply[0] == "more"
		}
	}
	_, err = t.step(ctx, t.keys(""), "finish", fields["token"])
	return "", err
}

// A loader is one call of Load, once it is the fleet's only one.
type loader struct {
	*tables
	token  string
	chunks int // how many have been sent
	// sent gives the outcome of the last chunk, which Redis stages while the next is made. It is nil if none is under way.
	sent chan error
}

// A chunk is the keys and values, in turn, that are yet to be staged for one table.
type chunk struct {
	pairs []any
	bytes int
}

func (l *loader) stageAndCommit(ctx context.Context, ops iter.Seq2[ledger.Op, error]) error {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	renewing.Go(func() {
		periodic.Run(ctx, loadLease/4, nil, func() time.Duration {
			_, _ = l.step(ctx, l.keys(""), "renew", l.token) // the next chunk finds out if the lease is lost
			return loadLease / 4
		})
	})

	defer l.awaitChunk() //nolint:errcheck // one is left only if the load has failed already
	pending := map[string]chunk{}
	for op, err := range ops {
		if err = cmp.Or(err, op.CheckForLoad()); err != nil {
			return err
		}
		c := pending[op.Table]
		c.pairs, c.bytes = append(c.pairs, op.Key, op.Value), c.bytes+len(op.Key)+len(op.Value)
		pending[op.Table] = c
		if len(c.pairs) == 2*loadStep || c.bytes > ledger.MaxValue {
			if err := l.stage(ctx, op.Table, c); err != nil {
				return err
			}
			delete(pending, op.Table)
		}
	}
	for table, c := range pending {
		if err := l.stage(ctx, table, c); err != nil {
			return err
		}
	}
	if err := l.awaitChunk(); err != nil {
		return err
	}
	return stillHeld(l.write(ctx, true, l.keys(""), "commit", l.token, l.chunks))
}

func (l *loader) stage(ctx context.Context, table string, c chunk) error {
	args := append([]any{"stage", l.token, l.chunks, table}, c.pairs...)
	if err := l.awaitChunk(); err != nil {
		return err
	}
	sent := make(chan error, 1)
	l.chunks, l.sent = l.chunks+1, sent
	go func() { sent <- stillHeld(l.step(ctx, l.keys("", table), args...)) }()
	return nil
}

func (l *loader) awaitChunk() (err error) {
	if l.sent != nil {
		err, l.sent = <-l.sent, nil
	}
	return err
}

func stillHeld(reply []string, err error) error {
	if err == nil && reply[0] == "lost" {
		return fmt.Errorf("%w: Redis lost a part of the import, so none of it was applied; send it again", ledger.ErrUnavailable)
	}
	return err
}
