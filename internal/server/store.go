package server

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9/logging"

	"github.com/stint/stint"
	"github.com/stint/stint/redisstore"
)

// quietRedis stops go-redis from printing each failed dial. The store logs an outage once.
var quietRedis = sync.OnceFunc(logging.Disable)

func (n *node) openStore(ctx context.Context) (stint.Store, error) {
	if n.config.Store == "" {
		accounts, err := n.openLedger(ctx)
		if err != nil {
			return nil, err
		}
		return stint.NewMemoryStore(stint.MemoryConfig{Ledger: accounts}), nil
	}
	quietRedis()
	store, err := redisstore.Open(n.config.Store, redisstore.Config{Namespace: n.config.Namespace, Logger: n.log})
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	if err := store.Check(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("--store: %w", err), store.Close())
	}
	return store, nil
}
