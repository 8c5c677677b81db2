package clues

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestFindListsTheCluesThatATextContains(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(most int) string {
		text := make([]byte, random.IntN(most+1))
		for i := range text {
			text[i] = "abc\xff"[random.IntN(4)]
		}
		return string(text)
	}
	narrowed := 0
	for range 2000 {
		var set Set
		var want []int
		text := word(8)
		for id := range 30 {
			clue := word(5)
			set.Add(clue, id)
			if strings.Contains(text, clue) {
				want = append(want, id)
			}
		}
		got := slices.Compact(slices.Sorted(slices.Values(set.Find(nil, text))))
		if slices.Equal(got, want) {
			narrowed++
		} else if len(got) != 30 {
			t.Fatalf("in %q, found %v, want %v", text, got, want)
		}
	}
	if narrowed < 1900 {
		t.Errorf("only %d of 2000 searches were narrowed down", narrowed)
	}
}

func TestATextThatRepeatsAClueGetsAShortList(t *testing.T) {
	var set Set
	for id := range 100 {
		set.Add("bot", id)
	}
	if got := set.Find([]int{-1}, strings.Repeat("bot", 100_000)); len(got) != 101 || got[0] != -1 {
		t.Errorf("found %d ids, want the earlier one and all 100", len(got))
	}
}
