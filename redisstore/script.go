package redisstore

import (
	"context"
	"embed"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var luaFiles embed.FS

// script is Lua source, with the hash that Redis knows it by.
type script struct {
	*redis.Script
	source string
}

var (
	decideScript  = lazyScript("prelude", "bucket", "fixed", "ledger", "sliding", "slots", "decide")
	recordsScript = lazyScript("records")
)

func lazyScript(files ...string) func() script {
	return sync.OnceValue(func() script {
		var source strings.Builder
		for _, name := range files {
			text, _ := luaFiles.ReadFile("lua/" + name + ".lua") // embedded, so it cannot fail
			source.Write(text)
		}
		return script{redis.NewScript(source.String()), source.String()}
	})
}

// atMostOnce stops go-redis from resending a command whose reply was lost,
// which would charge twice.
type atMostOnce struct{ *redis.StringCmd }

func (atMostOnce) NoRetry() bool { return true }

// run sends calls of the decision script, in one pipeline if there are several,
// and leaves each one's reply or error in it.
func (s *Store) run(ctx context.Context, calls []call) {
	s.transmit(ctx, calls, func(*call) bool { return true })

	// NOSCRIPT means that nothing ran, so these are safe to send again.
	unknown := func(c *call) bool { return redis.HasErrorPrefix(c.cmd.Err(), "NOSCRIPT") }
	resend := false
	for i := range calls {
		if c := &calls[i]; c.cmd.Err() != nil && unknown(c) {
			if !resend { // the first loads it for the rest
				c.args[0], c.args[1] = "eval", decideScript().source
			}
			resend = true
		}
	}
	if resend && ctx.Err() == nil {
		s.transmit(ctx, calls, unknown)
		for i := range calls { // those that went to another server
			calls[i].args[0], calls[i].args[1] = "eval", decideScript().source
		}
		s.transmit(ctx, calls, unknown)
	}
}

func (s *Store) transmit(ctx context.Context, calls []call, wanted func(*call) bool) {
	if len(calls) == 1 {
		if c := &calls[0]; wanted(c) {
			c.cmd = redis.NewStringCmd(ctx, c.args...)
			c.cmd.SetErr(s.client.Process(ctx, atMostOnce{c.cmd}))
		}
		return
	}
	pipe := s.client.Pipeline()
	for i := range calls {
		if c := &calls[i]; wanted(c) {
			c.cmd = redis.NewStringCmd(ctx, c.args...)
			_ = pipe.Process(ctx, atMostOnce{c.cmd}) // it only queues
		}
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error
}
