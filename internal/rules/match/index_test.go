package match

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stint/stint/internal/testing/fakerequest"
)

var (
	agent     = Field{Kind: Header, Name: "User-Agent"}
	pathField = Field{Kind: Path}
)

func accepting(t *testing.T, c Condition, values ...string) List {
	t.Helper()
	for _, value := range values {
		if err := c.Add(value, Restricting); err != nil {
			t.Fatalf("%q: %v", value, err)
		}
	}
	return List{{Conditions: []Condition{c}}}
}

func TestAnIndexOfPatternsFindsWhatTryingEachWould(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	join := func(most int, pieces ...string) (text string) {
		for range 1 + random.IntN(most) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	var items []List
	for range 100 {
		glob := func() string { return join(4, "*", "a", "K", "s", "é", `\*`) }
		expression := join(1, "", "^/", "(?i)") + join(4, "a", "K", "s/", "/", `\.`, "é", "\u212a", "[ak]", "(a|ks)", "(ka)+", "(sk)?", "a*", ".") + join(1, "", "$")
		path := join(2, "/a", "/{}", "/K*", "/*.s", "/a*k", "/é*", "/a%2Fk*") + join(1, "", "/", "/*")
		path = strings.Replace(strings.Replace(path, "{}", "{x}", 1), "{}", "{y}:s", 1)
		items = append(items,
			accepting(t, Condition{Field: agent}, glob(), glob()),
			accepting(t, Condition{Field: pathField, Regexp: true}, expression),
			accepting(t, Condition{Field: pathField}, path))
	}
	for _, mode := range []Mode{Restricting, Favouring} {
		index := NewIndex(items, mode)
		for range 1500 {
			line := func() string { return join(5, "a", "k", "K", "S", "É", "*", "\u212a") }
			r := fakerequest.New("", slices.Repeat([]string{agent.Name, line()}, random.IntN(2))...)
			r.Path = "/" + join(6, "a", "k", "K", "s", "/", "/", ".s", ":s", "%61", "%2f", "é", "\u212a", "ſ", "/../", ";a", "\xff")
			var view View
			view.Reset(r)
			var want []int
			for id, item := range items {
				if item.Holds(&view, mode) {
					want = append(want, id)
				}
			}
			if got := index.Find(&view); !slices.Equal(got, want) {
				t.Fatalf("%q with %q: found %v, want %v", r.Path, r.Header(agent.Name), got, want)
			}
		}
		for _, narrow := range items {
			around := index.Around(narrow[0])
			for id, wide := range items {
				if wide.Covers(narrow) && !slices.Contains(around, id) {
					t.Fatalf("%s covers %s, but is not around it", wide, narrow)
				}
			}
		}
	}
}

func TestOfAThousandPatternsOnlyAFewAreTried(t *testing.T) {
	for _, shape := range []struct {
		condition Condition
		pattern   string
	}{
		{Condition{Field: agent}, "*compatible; *bot%dx*"},
		{Condition{Field: pathField}, "/v1/models/{model}:verb%dx"},
		{Condition{Field: pathField, Regexp: true}, `^/v1/(models|files)/.*verb%dx$`},
	} {
		var items []List
		for i := range 1000 {
			items = append(items, accepting(t, shape.condition, fmt.Sprintf(shape.pattern, i)))
		}
		r := fakerequest.New("", agent.Name, "Mozilla/5.0 (compatible; Bot512x/2.1)")
		r.Path = "/v1/models/large:verb512x"
		var view View
		view.Reset(r)
		index := NewIndex(items, Restricting)
		if tried := index.candidates(&view); !slices.Equal(tried, []int{512}) {
			t.Errorf("%s: tried %d patterns, want only the one that fits", shape.pattern, len(tried))
		}
	}
}
