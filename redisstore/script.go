package redisstore

import (
	"context"
	"embed"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/algorithm"
	"github.com/stint/stint/internal/core/ledger"
)

//go:embed lua
var luaFiles embed.FS

// script is Lua source, with the hash that Redis knows it by.
type script struct {
	*redis.Script
	source string
	hash   any // an interface already, so that a call need not allocate one
}

// constants are the names in capitals that the Lua files use.
func constants() map[string]any {
	return map[string]any{
		"MAX_COUNT": algorithm.MaxCount, "MAX_USED": algorithm.MaxUsed, "MAX_WAIT": algorithm.MaxWait,
		"MAX_LATE": algorithm.MaxLate, "SLOT_HINT": algorithm.SlotHint, "NEVER": wireNever,
		"LEAKY_BUCKET": algorithm.LeakyBucket, "FIXED_WINDOW": algorithm.FixedWindow, "CONCURRENCY": algorithm.Concurrency,

		// What take does with a cost.
		"ASK": 0, "LOOK": 1, "SPEND": 2, "FORCE": 3,

		// An op, and a limit with the indexes of its fields: see wire.go.
		"OP_ENFORCE": stint.Enforce, "OP_OBSERVE": stint.Observe, "OP_PEEK": stint.Peek, "OP_RESET": stint.Reset,
		"OP_BORROW": borrow, "OP_HOLD": hold, "OP_RAISE": raise, "FLAG_EXTRA": flagExtra, "FLAG_LAST": flagLast, "FLAG_DRY": flagDry,
		"FLAG_AGAIN": flagAgain, "OP_TOP_UP": flagsOfBalance, "BALANCE_LIFE": fmt.Sprintf("'%d'", balanceLife.Milliseconds()),
		"KIND": 1, "COUNT": 2, "PERIOD": 3, "CAPACITY": 4, "SEGMENTS": 5,
		"FIRST_END": 6, "SECOND_END": 7, "ALGORITHM": 8, "TAKE": 9,

		// The indexes in a plain state.
		"AT": 1, "USED": 2, "CREDIT": 3, "EXPIRES": 4, "CHANGED": 5, "STORED": 6,

		// A ledger. A window's slices fit in a page, and running totals wrap
		// above any sum of live entries.
		"LEDGER_HEAD": 32, "ENTRY_SIZE": 16, "PAGE": 72, "FIRST_PAGE_END": fmt.Sprintf("'%d'", 32+16*72-1), "WRAP": 1 << 48,

		"MAX_REFUND_STEPS": algorithm.MaxRefundSteps,

		// The field of a concurrency key that holds the sum. A holder's field has 8 bytes, so none clashes.
		"SUMMARY": "'sum'",

		// The most records in one reply, roughly the most bytes, and how many are read at a time.
		"RECORD_PAGE": 1000, "RECORD_BYTES": bytesPerCall, "RECORD_GROUP": 16,
		"LEAST_STEP": fmt.Sprintf("'%d'", leastStep.Milliseconds()),

		"FEED_LENGTH": ledger.FeedLength, "LOAD_LEASE": loadLease.Microseconds(),
	}
}

func newScript(files ...string) *script {
	var joined strings.Builder
	for _, name := range files {
		text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // embedded, so it cannot fail
		joined.Write(text)
	}
	values := constants()
	source := mapNames(inline(joined.String()), func(name string) string {
		if value, known := values[name]; known {
			return fmt.Sprint(value)
		}
		return name
	})
	s := &script{Script: redis.NewScript(source), source: source}
	s.hash = s.Hash()
	return s
}

var (
	recordsScript = sync.OnceValue(func() *script { return newScript("records") })
	epochScript   = sync.OnceValue(func() *script { return newScript("epoch") })
)

// needs says which Lua files a call's script must include. Redis runs every line of a script
// for each call, so the rest are left out.
type needs uint8

const (
	needsPlain needs = 1 << iota
	needsSliding
	needsSlots
	needsTopUps
	needsRefundLog
	needsMany  // the call has more than one op
	needsBatch // the call has an op that is not simple, or many that are not all on plain keys
)

func needsOf(kind algorithm.Kind) needs {
	return [...]needs{needsPlain, needsPlain, needsPlain, needsSliding, needsSliding, needsSlots}[kind]
}

var decideScripts [2 * needsBatch]atomic.Pointer[script]

func (n needs) script() *script {
	if s := decideScripts[n].Load(); s != nil {
		return s
	}
	files := []string{"prelude", "limits", "common", "bucket", "fixed", "plain"}
	add := func(by needs, names ...string) {
		if n&by == by {
			files = append(files, names...)
		}
	}
	add(needsRefundLog, "refund_log")
	add(needsPlain|needsBatch, "plain_algorithms")
	add(needsSliding, "ledger", "sliding")
	add(needsSlots, "slots")
	add(needsTopUps, "top_up")
	switch {
	case n&needsBatch != 0:
		files = append(files, "batch")
	case n&needsMany != 0:
		files = append(files, "simple")
	default:
		files = append(files, "one")
	}
	decideScripts[n].Store(newScript(files...))
	return decideScripts[n].Load()
}

// atMostOnce stops go-redis from resending a command whose reply was lost,
// which would charge twice.
type atMostOnce struct{ *redis.StringCmd }

func (atMostOnce) NoRetry() bool { return true }

// sentOnce is [atMostOnce] for any command. It costs an allocation, so decisions do not use it.
type sentOnce struct{ redis.Cmder }

func (sentOnce) NoRetry() bool { return true }

// run sends calls of the decision script, in one pipeline if there are several,
// and leaves each one's reply or error in it.
func run(ctx context.Context, client redis.UniversalClient, calls []call) {
	transmit(ctx, client, calls, func(*call) bool { return true })

	// NOSCRIPT means that nothing ran, so those calls are safe to send again.
	unknown := func(c *call) bool { return redis.HasErrorPrefix(c.cmd.Err(), "NOSCRIPT") }
	resend := false
	for i := range calls {
		if c := &calls[i]; c.cmd.Err() != nil && unknown(c) {
			c.args[0], c.args[1], resend = "eval", c.script.source, true
		}
	}
	if resend && ctx.Err() == nil {
		transmit(ctx, client, calls, unknown)
	}
}

func transmit(ctx context.Context, client redis.UniversalClient, calls []call, wanted func(*call) bool) {
	if len(calls) == 1 {
		if c := &calls[0]; wanted(c) {
			c.cmd = redis.NewStringCmd(ctx, c.args...)
			c.cmd.SetErr(client.Process(ctx, atMostOnce{c.cmd}))
		}
		return
	}
	pipe := client.Pipeline()
	for i := range calls {
		if c := &calls[i]; wanted(c) {
			c.cmd = redis.NewStringCmd(ctx, c.args...)
			_ = pipe.Process(ctx, atMostOnce{c.cmd}) // it only queues
		}
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error
}
