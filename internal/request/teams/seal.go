package teams

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint/internal/core/ledger"
)

// A seal is "s", a mark, the version "1", 6 hex digits that name the provider's secret, and two MACs of 12 hex
// digits each. It has only digits and small letters, because Google's SDKs cut a file's ID at anything else.
//
// The first MAC counts while that secret is in use. Its key comes from the secret, so nodes agree on it though
// the store is down or empty. A team that learns the secret can forge it, but can then call the provider anyway.
//
// The second MAC counts once the secret has been changed. Its key is random, so to change a secret that has
// leaked ends the forging. Nodes share that key through the store, and one that cannot reach it adds its own later:
//
//	seals1/keys   the upstream's host, "/" and a secret's name   random keys, with spaces between
type seal string

const (
	sealSize  = 33
	macSize   = 12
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

func (s seal) mark() byte         { return s[1] }
func (s seal) secretName() string { return string(s[3:9]) }
func (s seal) firstMAC() string   { return string(s[9 : 9+macSize]) }
func (s seal) secondMAC() string  { return string(s[9+macSize:]) }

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

type key string

func (k key) mac(team, id string, mark byte) string {
	mac := hmac.New(sha256.New, []byte(k))
	fmt.Fprintf(mac, "%c%d:%s%s", mark, len(team), team, id)
	return hex.EncodeToString(mac.Sum(nil)[:macSize/2])
}

// A keyring has the keys of one upstream's host. Another server's are not taken, as a team may be able to choose the IDs there.
type keyring struct {
	host   string
	ledger ledger.Ledger
	// current returns the name of the secret in use, and the key that comes from it.
	current func() (name string, derived key)

	random  atomic.Pointer[key]
	first   sync.Once    // sets random
	storeAt atomic.Int64 // in Unix nanoseconds
	earlier sync.Map     // the rows of keysTable that have been read for other secrets, by their names
}

// SetSecret gives the account the provider's secret, and the ledger in which keys outlast it.
func (k *keyring) SetSecret(secret string, l ledger.Ledger) {
	k.ledger = l
	k.current = sync.OnceValues(func() (string, key) {
		derived, _ := pbkdf2.Key(sha256.New, secret, []byte("stint's seals, version 1"), stretching, sha256.Size) // these sizes are valid
		name := sha256.Sum256(derived)
		return hex.EncodeToString(name[:3]), key(derived)
	})
}

// sealOf waits for the store on a keyring's first calls, and then on one call in an hour.
func (k *keyring) sealOf(team, id string, mark byte) seal {
	k.first.Do(k.shareKey)
	now := time.Now()
	if due := k.storeAt.Load(); now.UnixNano() >= due && k.storeAt.CompareAndSwap(due, now.Add(storeRetry).UnixNano()) {
		k.shareKey()
	}
	name, derived := k.current()
	return seal("s" + string(rune(mark)) + "1" + name + derived.mac(team, id, mark) + k.random.Load().mac(team, id, mark))
}

// shareKey stores any random key that this node has sealed with, and goes on with the first that any node stored,
// so that a thing has one ID on all nodes. If the store is down, it keeps its own key, or makes one.
func (k *keyring) shareKey() {
	use, wait := k.random.Load(), storeRetry
	if first, err := k.storeKey(use); err == nil {
		use, wait = &first, storeEvery
	}
	k.random.Store(cmp.Or(use, new(key(rand.Text()))))
	k.storeAt.Store(time.Now().Add(wait).UnixNano())
}

// storeKey adds a key to the current secret's row, and returns the row's first. Given nil, it adds one only to an empty row.
func (k *keyring) storeKey(own *key) (first key, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	name, _ := k.current()
	for row := k.host + "/" + name; ; {
		values, err := k.ledger.Get(ctx, keysTable, row)
		if err != nil {
			return "", err
		}
		keys := strings.Fields(values[0])
		if len(keys) > 0 && (own == nil || slices.Contains(keys, string(*own))) {
			return key(keys[0]), nil
		}
		keys = append(keys, string(*cmp.Or(own, new(key(rand.Text())))))
		ops := []ledger.Op{ledger.Expect(keysTable, row, values[0]), ledger.Put(keysTable, row, strings.Join(keys, " "))}
		if _, err := k.ledger.Apply(ctx, ledger.Batch{Ops: ops}); !errors.Is(err, ledger.ErrConflict) {
			return key(keys[0]), err
		}
	}
}

// verify fails only if the seal is from another secret, and the ledger cannot be read.
func (k *keyring) verify(ctx context.Context, team, id string, s seal) (bool, error) {
	fits := func(with key, mac string) bool { return hmac.Equal([]byte(with.mac(team, id, s.mark())), []byte(mac)) }
	fitsRow := func(row string) bool {
		return slices.ContainsFunc(strings.Fields(row), func(with string) bool { return fits(key(with), s.secondMAC()) })
	}
	name := s.secretName()
	if current, derived := k.current(); name == current {
		return fits(derived, s.firstMAC()), nil
	}
	if row, known := k.earlier.Load(name); known && fitsRow(row.(string)) { // if not, a node may have added a key since
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	values, err := k.ledger.Get(ctx, keysTable, k.host+"/"+name)
	if err != nil || values[0] == "" {
		return false, err
	}
	k.earlier.Store(strings.Clone(name), values[0])
	return fitsRow(values[0]), nil
}
