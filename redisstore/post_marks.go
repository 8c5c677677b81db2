package redisstore

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A node that gives tickets leaves two things beside its inbox, so that others can end
// them once it is gone: the secret that signs them, and two marks for each, by its number.
const (
	// marksLast is longer than any ticket.
	marksLast = time.Hour + 5*time.Minute
	// othersMarksLast is for a mark on another node's ticket. That node may have stopped with the
	// ticket unbilled, and its next process must still learn that the ticket was ended.
	othersMarksLast = 35 * 24 * time.Hour
	marksPerPage    = 1 << 14
	// shareSecretEvery also bounds how long a Redis that has lost its data lacks the secret.
	shareSecretEvery = 10 * time.Second
)

var markScript = sync.OnceValue(func() *script { return newScript("mark") })

// Secret is this node's. Others can read it from shortly after Listen until no ticket can be open.
func (p *post) Secret() string { return p.secret }

func (p *post) shareSecret(ctx context.Context) error {
	_, err := withTimeout(ctx, p.store.config.Timeout, func(ctx context.Context) (string, error) {
		return p.store.client.Set(ctx, p.keys(p.Address())[0]+"secret", p.secret, marksLast).Result()
	})
	return err
}

// SecretOf is "" if there is no such node.
func (p *post) SecretOf(ctx context.Context, address string) (string, error) {
	if !addressPattern.MatchString(address) {
		return "", nil
	}
	secret, err := withTimeout(ctx, p.store.backgroundTimeout(), func(ctx context.Context) (string, error) {
		return p.store.client.Get(ctx, p.keys(address)[0]+"secret").Result()
	})
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return secret, err
}

// Mark gives a node's ticket the mark 1, the mark 2 or their sum, and returns the sum of those that it had.
// One that has mark 1 takes no other. If attempt is not empty and the call gave mark 1, a repeat with
// the same attempt gets the same answer.
func (p *post) Mark(ctx context.Context, address string, ticket int64, mark int, attempt string) (had int, err error) {
	if !p.store.allUp() {
		return 0, errors.New("Redis is not answering") //nolint:staticcheck // it is a name
	}
	page := p.keys(address)[0] + "marks:" + strconv.FormatInt(ticket/marksPerPage, 10)
	lasts := marksLast
	if address != p.Address() {
		lasts = othersMarksLast
	}
	return withTimeout(ctx, p.store.config.Timeout, func(ctx context.Context) (int, error) {
		run := func(verb string, script any) *redis.IntCmd {
			cmd := redis.NewIntCmd(ctx, verb, script, 2, page, page+":attempts", ticket%marksPerPage, mark, lasts.Milliseconds(), attempt)
			_ = p.store.client.Process(ctx, sentOnce{cmd}) // a mark that was resent would find itself
			return cmd
		}
		cmd := run("evalsha", markScript().hash)
		if redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
			cmd = run("eval", markScript().source)
		}
		return int(cmd.Val()), cmd.Err()
	})
}
