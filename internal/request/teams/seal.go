package teams

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/ledger"
)

// A seal is "s", a mark, the version "1", 6 hex digits that name a key, and 16 of a MAC. It has only
// digits and small letters, because Google's SDKs cut a file's ID at anything else.
//
// The key comes from the provider's secret, so nodes agree on it though the store is down or empty.
// It is also stored, so that its seals still open after the secret has been changed:
//
//	seals1/keys   the upstream's host, "/" and a key's name   the key, in hex
type seal string

const (
	sealSize  = 25
	keysTable = "seals1/keys"

	// stretching makes it slow for a team to guess a weak secret from its seals.
	stretching   = 50_000
	storeTimeout = time.Second
	// A key is stored again each hour in which it is used, in case the store has lost its data.
	storeEvery, storeRetry = time.Hour, 10 * time.Second
)

// A mark says what else Stint knew of a thing when it sealed its ID.
const (
	markPlain  = 't'
	markInput  = 'b' // a file whose lines were checked as the calls of a batch
	markOutput = 'o' // a file of a batch's answers, which the provider wrote
	markSeen   = 'r' // perhaps a file of a shared thing, as makers.go explains
	markShared = '*' // never in a seal
)

func (s seal) mark() byte      { return s[1] }
func (s seal) keyName() string { return string(s[3:9]) }

// cutSeal goes by shape alone.
func cutSeal(id string) (raw string, s seal, found bool) {
	at := len(id) - sealSize
	if at < 1 || id[at] != 's' || id[at+2] != '1' || strings.Trim(id[at+3:], "0123456789abcdef") != "" {
		return id, "", false
	}
	return id[:at], seal(id[at:]), true
}

// Bare is an ID as the provider knows it. It does not check the seal.
func Bare(id string) string {
	raw, _, _ := cutSeal(id)
	return raw
}

type key struct {
	name  string
	bytes []byte
}

func (k *key) seal(team, id string, mark byte) seal {
	mac := hmac.New(sha256.New, k.bytes)
	fmt.Fprintf(mac, "%c%d:%s%s", mark, len(team), team, id)
	return seal("s" + string(rune(mark)) + "1" + k.name + hex.EncodeToString(mac.Sum(nil)[:8]))
}

// A keyring has the keys of one upstream's host. Another server's are not taken, as a team may be able to choose the IDs there.
type keyring struct {
	host    string
	ledger  ledger.Ledger
	current func() *key
	storeAt atomic.Int64 // in Unix nanoseconds
	others  sync.Map     // those that have been read from the ledger, by name
}

// SetSecret gives the account the provider's secret, and the ledger in which keys outlast it.
func (k *keyring) SetSecret(secret string, l ledger.Ledger) {
	k.ledger = l
	k.current = sync.OnceValue(func() *key {
		derived, _ := pbkdf2.Key(sha256.New, secret, []byte("stint's seals, version 1"), stretching, sha256.Size) // these sizes are valid
		name := sha256.Sum256(derived)
		return &key{hex.EncodeToString(name[:3]), derived}
	})
}

// sealing returns the key for new seals. One call in an hour waits for it to be stored.
func (k *keyring) sealing() *key {
	current, now := k.current(), time.Now()
	if due := k.storeAt.Load(); now.UnixNano() >= due && k.storeAt.CompareAndSwap(due, now.Add(storeRetry).UnixNano()) {
		if k.store(keysTable, k.host+"/"+current.name, hex.EncodeToString(current.bytes)) == nil {
			k.storeAt.Store(now.Add(storeEvery).UnixNano())
		}
	}
	return current
}

// verify fails only if the seal names another key, and the ledger cannot be read.
func (k *keyring) verify(ctx context.Context, team, id string, s seal) (bool, error) {
	with, err := k.named(ctx, s.keyName())
	return with != nil && hmac.Equal([]byte(with.seal(team, id, s.mark())), []byte(s)), err
}

func (k *keyring) named(ctx context.Context, name string) (*key, error) {
	if current := k.current(); name == current.name {
		return current, nil
	}
	if known, ok := k.others.Load(name); ok {
		return known.(*key), nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	values, err := k.ledger.Get(ctx, keysTable, k.host+"/"+name)
	if err != nil || values[0] == "" {
		return nil, err
	}
	found := &key{name: strings.Clone(name)}
	if found.bytes, err = hex.DecodeString(values[0]); err != nil {
		return nil, err
	}
	k.others.Store(found.name, found)
	return found, nil
}
