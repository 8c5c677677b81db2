package match

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/fakerequest"
)

// Items with several matches, and conditions with many values, agree with trying every pattern.
func TestLongListsAgreeWithTryingEach(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(pieces string, most int) (text string) {
		list := strings.Fields(pieces)
		for range 1 + random.IntN(most) {
			text += list[random.IntN(len(list))]
		}
		return text
	}
	token, _ := Named(Header, "X-Token")
	const words = "task TASK ta%73k taſK café .json .css a"
	kinds := []struct {
		Condition
		value func() string
	}{
		{Condition{Field: Field{Kind: Path}}, func() string { return "/" + text(words+" / /task /* * {id} %2F", 4) }},
		{Condition{Field: Field{Kind: Path}, Regexp: true}, func() string {
			return text(`^/ / task TASK (?i:task) café \.json (task)? (task)+ (task){0,2} (a|task) .* [^a] task/ $`, 4)
		}},
		{Condition{Field: agent}, func() string { return text(words+" * * *", 4) }},
		{Condition{Field: token}, func() string { return Mask(text(words, 2)) }},
	}
	for _, mode := range []Mode{Restricting, Favouring} {
		var items, plain []List
		for range 100 {
			var item, same List
			for range random.IntN(3) {
				kind, size := kinds[random.IntN(len(kinds))], 1+2*fewValues*random.IntN(2)
				c := kind.Condition
				for len(c.paths)+len(c.globs)+len(c.exact)+len(c.digests) < size {
					_ = c.Add(kind.value(), mode) // some are not valid
				}
				same = append(same, &Match{Conditions: []Condition{c}})
				c.Index()
				item = append(item, &Match{Conditions: []Condition{c}})
			}
			items, plain = append(items, item), append(plain, same)
		}
		index := NewIndex(items, mode)
		for range 200 {
			r := fakerequest.New("", "User-Agent", text(words, 3), "X-Token", text(words, 2))
			r.Method, r.Path = "GET", "/"+text(words+" / / /task /../ %2f ;", 4)
			view := View{Request: r}
			var want []int
			for id, item := range plain {
				if len(item) == 0 || item.Holds(&view, mode) {
					want = append(want, id)
				}
			}
			if got := index.Find(&view); !slices.Equal(got, want) {
				t.Fatalf("%s %q in mode %v:\n got %v\nwant %v", r.Path, r.Header("User-Agent"), mode, got, want)
			}
		}
		for id, item := range items {
			if len(item) > 0 && !slices.Contains(index.Around(item[0]), id) {
				t.Errorf("%s is not around itself", item)
			}
		}
	}
}
