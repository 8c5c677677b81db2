package accounts

import (
	"crypto/sha256"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
)

const (
	nameBuckets = 1 << 13
	// packedHashLen is the part of a key's hash that its packed form starts with.
	packedHashLen = sha256.Size - 8
)

// keyNames leads from a name to the keys that may have it. A bucket lists their hashes in the mirror, and only
// grows, so an entry may be another name's or out of date. It is made for the first search: decisions never need it.
type keyNames struct {
	seed         maphash.Seed
	own, holders [nameBuckets][]uint64 // by a key's own name, and by its user's and its org's
	added        int
}

func (n *keyNames) bucket(name string) uint64 { return maphash.String(n.seed, name) % nameBuckets }

// add takes a key as [packKey] gives it, which leaves out the names that have their defaults.
func (n *keyNames) add(hash uint64, packed string) {
	if packed == "" {
		return
	}
	n.added++
	rest := packed[packedHashLen:]
	for _, buckets := range [...]*[nameBuckets][]uint64{&n.own, &n.holders, &n.holders} {
		var name string
		name, rest, _ = strings.Cut(rest, "\t")
		if name != "" {
			at := n.bucket(name)
			buckets[at] = append(buckets[at], hash)
		}
	}
}

// noteKeyLocked is the key mirror's onPut.
func (b *Book) noteKeyLocked(hash uint64, packed string) {
	if b.names == nil {
		return
	}
	b.names.add(hash, packed)
	if b.names.added > 2*b.keys.rows.Load().index.live+nameBuckets {
		b.names = nil // most of it is out of date, and the next search makes another
	}
}

// candidates lists the keys that may have a name as their own, and as their user's or their org's.
func (b *Book) candidates(name string) (own, holders []uint64) {
	b.keys.mu.Lock() // no decision waits for it
	defer b.keys.mu.Unlock()
	rows := b.keys.rows.Load()
	if rows == nil {
		return nil, nil
	}
	if b.names == nil {
		b.names = &keyNames{seed: maphash.MakeSeed()}
		slots := rows.index.all()
		for i := range slots {
			if at := slots[i].value.Load(); at > removed {
				b.names.add(slots[i].hash(), string(rows.read(at&^seen)))
			}
		}
	}
	at := b.names.bucket(name)
	byDefaultName := b.keys.hash(strings.TrimPrefix(name, defaultNamePrefix))
	return append(slices.Clip(b.names.own[at]), byDefaultName), b.names.holders[at]
}

// KeysOf returns the stored key that has a name, and up to limit of those whose user or org has it.
// It reads only the node's memory, so the name never reaches the ledger.
func (b *Book) KeysOf(name string, limit int) (keys []Key) {
	own, holders := b.candidates(name)
	collect := func(hashes []uint64, most int, has func(Key) bool) {
		for _, hash := range hashes {
			if len(keys) >= most {
				return
			}
			if key := b.keyAt(hash); key != nil && has(key.Key) && !slices.Contains(keys, key.Key) {
				keys = append(keys, key.Key)
			}
		}
	}
	collect(own, 1, func(k Key) bool { return k.Name == name })
	collect(holders, len(keys)+limit, func(k Key) bool { return k.User == name || k.Org == name })
	return keys
}

// keyAt is nil if there is no such key. It passes by the values that are kept ready for decisions, so that a search pushes none of them out.
func (b *Book) keyAt(hash uint64) *HashedKey {
	const unmix = 0xf1de83e19937733d // the inverse of mix's factor
	rows := b.keys.rows.Load()
	at, listed := rows.index.get(hash)
	if !listed || len(rows.read(at&^seen)) == 0 {
		return nil
	}
	return unpackKey(fmt.Sprintf("%016x", hash*unmix), string(rows.read(at&^seen)))
}
