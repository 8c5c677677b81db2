package server

import (
	"context"
	"errors"

	"github.com/stint/stint"
)

func (n *node) openStore(context.Context) (stint.Store, error) {
	if n.config.Store != "" {
		return nil, errors.New("--store: this build has no shared store")
	}
	return stint.NewMemoryStore(stint.MemoryConfig{}), nil
}
