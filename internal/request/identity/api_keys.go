package identity

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/yamlfile"
)

const (
	// maxKeySize bounds an API key, in bytes.
	maxKeySize = 512
	// revokeAfter is how long a key must stay out of the file to be revoked.
	revokeAfter = time.Second
)

// APIKeysConfig says where API keys come from.
type APIKeysConfig struct {
	// Header carries the key, after an optional scheme. The default is X-API-Key.
	Header string
	// File lists the hashes of the keys, and who holds each. Stored keys work with or without it.
	File string
}

type apiKeys struct {
	header, path string // path is empty if there is no file
	fromSDKs     bool
	stored       func(context.Context, digest) Holder
	clock        func() time.Time
	// A look-up's timing can tell a caller about a hash, which is no use to it.
	entries atomic.Pointer[map[digest]keyEntry]
}

func newAPIKeys(all Config) (*apiKeys, error) {
	config := all.APIKeys
	header, err := headerName("header", cmp.Or(config.Header, defaultKeyHeader))
	if err != nil {
		return nil, err
	}
	a := &apiKeys{header: header, fromSDKs: all.ReadsSDKKeys(), stored: all.Stored, clock: all.Clock}
	if config.File != "" {
		a.path = all.locate(config.File)
	}
	entries, err := a.read(nil)
	if err != nil {
		return nil, err
	}
	// The file may be half written, so revoking is left to reload.
	if old := all.Previous; old != nil && old.apiKeys != nil && old.apiKeys.path == a.path {
		read := entries
		entries = maps.Clone(*old.apiKeys.entries.Load())
		maps.Copy(entries, read)
	}
	a.entries.Store(&entries)
	return a, nil
}

// read returns the file's keys. With an error, it returns those of old that may still be in it.
func (a *apiKeys) read(old map[digest]keyEntry) (map[digest]keyEntry, error) {
	if a.path == "" {
		return map[digest]keyEntry{}, nil
	}
	data, err := yamlfile.ReadFile(a.path)
	if err != nil {
		return old, fmt.Errorf("%w; make it with: stint apikey --file %s --user NAME", err, a.path)
	}
	entries, err := parseKeyFile(a.path, data)
	if err != nil {
		return stillListed(old, data), err
	}
	return entries, nil
}

// reload reads the file again. A file that is being written is empty or short for
// a moment, so a key is revoked only if every reading over revokeAfter lacks it.
// A file with a mistake still revokes keys, but adds and changes none.
func (a *apiKeys) reload() error {
	if info, err := os.Stat(a.path); err == nil && !info.Mode().IsRegular() {
		return nil // a pipe can be read only once
	}
	old, seen := *a.entries.Load(), map[digest]keyEntry{}
	for start := time.Now(); ; time.Sleep(revokeAfter / 10) {
		entries, err := a.read(old)
		maps.Copy(seen, entries)
		if hasAll(seen, old) || time.Since(start) >= revokeAfter {
			a.entries.Store(&seen)
			return err
		}
	}
}

func hasAll(entries, wanted map[digest]keyEntry) bool {
	for hash := range wanted {
		if _, ok := entries[hash]; !ok {
			return false
		}
	}
	return true
}

func (a *apiKeys) identify(ctx context.Context, r *stint.Request) stint.Identity {
	return firstVerified(a.sent(r), func(key string) stint.Identity {
		entry := a.holder(ctx, key)
		if !entry.Expires.IsZero() && !a.clock().Before(entry.Expires) {
			return stint.Identity{}
		}
		return stint.Identity{User: entry.User, Org: entry.Org, Plan: entry.Plan, APIKey: entry.Name}
	})
}

// holder is zero for a key that is in neither the file nor the store.
func (a *apiKeys) holder(ctx context.Context, key string) Holder {
	if len(key) > maxKeySize {
		return Holder{}
	}
	hash := hashOf(key)
	entry, listed := (*a.entries.Load())[hash]
	if !listed && a.stored != nil && len(key) >= minKeySize {
		return a.stored(ctx, hash)
	}
	return entry.Holder
}
