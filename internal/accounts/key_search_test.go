package accounts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stint/stint/internal/core/ledger"
	"github.com/stint/stint/internal/testing/redistest"
)

func mirrorKey(tb testing.TB, b *Book, i int, k Key) Key {
	key := HashedKey{k, hashOf(i)}
	if err := key.Complete(); err != nil {
		tb.Fatal(err)
	}
	b.put(keysTable, key.row(), key.encode())
	return key.Key
}

// Keys are added, changed and revoked at random, with names that are parts of each other.
func TestKeysOfFindsWhatAPlainSearchDoes(t *testing.T) {
	b, random, stored := open(t, inMemory()), rand.New(rand.NewPCG(1, 2)), map[int]Key{}
	const limit = 3
	name := func() string { return []string{"", fmt.Sprint("n", random.IntN(300))}[min(random.IntN(4), 1)] }
	for step := range 12_000 {
		i := random.IntN(500)
		if random.IntN(5) == 0 {
			delete(stored, i)
			b.put(keysTable, keyRow(hashOf(i)), "")
		} else {
			own := []string{"", fmt.Sprint("n", i)}[random.IntN(2)]
			stored[i] = mirrorKey(t, b, i, Key{Name: own, User: name(), Org: name(), Plan: strings.Repeat("n1", 100)}) // long, so that the rows get compacted
		}
		if step%20 != 0 {
			continue
		}
		for _, wanted := range []string{fmt.Sprint("n", random.IntN(500)), defaultNamePrefix + keyRow(hashOf(i))} {
			var all []Key
			for _, k := range stored {
				if k.Name == wanted || k.User == wanted || k.Org == wanted {
					all = append(all, k)
				}
			}
			got, named := b.KeysOf(wanted, limit), func(k Key) bool { return k.Name == wanted }
			if len(got) < min(len(all), limit) || len(got) > min(len(all), limit+1) || slices.ContainsFunc(got, named) != slices.ContainsFunc(all, named) ||
				slices.ContainsFunc(got, func(k Key) bool { return !slices.Contains(all, k) }) {
				t.Fatalf("step %d: %s has %v, but found %v", step, wanted, all, got)
			}
		}
	}
}

func BenchmarkKeysOfAmongAMillion(b *testing.B) {
	book := Open(inMemory(), nil)
	for i := range 1_000_000 {
		mirrorKey(b, book, i, Key{Name: fmt.Sprint("ci-", i), User: fmt.Sprint("user-", i), Org: fmt.Sprint("org-", i%10)})
	}
	b.Run("first search", func(b *testing.B) {
		for b.Loop() {
			book.names = nil
			book.KeysOf("nobody", 8)
		}
	})
	for _, name := range []string{"nobody", "user-765432", "ci-765432", "org-7", "user"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				book.KeysOf(name, 8)
			}
		})
	}
}

func TestDeleteKeysOfFindsTheKeysThatAnotherNodeHasJustMade(t *testing.T) {
	const keys = ledger.MaxBatch // which takes several batches
	server := redistest.Start(t)
	maker, deleter := open(t, onRedis(t, server)), open(t, onRedis(t, server))
	addKey(t, maker, keys, Key{User: "acme", Org: "other"})
	must(t, deleter.catchUp(t.Context(), true))
	for i := range keys {
		addKey(t, maker, i, Key{Name: fmt.Sprint("n", i), User: "acme", Org: "acme"})
	}
	if revoked, err := deleter.DeleteKeysOf(t.Context(), Org, "acme"); err != nil || revoked != keys {
		t.Errorf("revoked %d, want %d: %v", revoked, keys, err)
	}
	if left, _, err := maker.ListKeys(t.Context(), "", MaxPage); err != nil || len(left) != 1 || left[0].Org != "other" {
		t.Errorf("%d keys are left, want only the other org's: %v", len(left), err)
	}
}
