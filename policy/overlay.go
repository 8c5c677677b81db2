package policy

import (
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
)

// An overlay keeps the temporary rules of a store ready to decide.
type overlay struct {
	store    stint.Store
	records  stint.Records
	compiled atomic.Pointer[changes]
	building sync.Mutex
}

// changes are the temporary rules as of one version of their records.
type changes struct {
	version uint64
	until   time.Time // when the first of them ends; zero if there are none

	block      index
	blockEnds  []time.Time
	exempt     index
	limitIndex index
	limits     []*rule
	keyed      map[ruleKey]keyChange
	shadowed   map[string]bool // by rule, and "" for all
}

type ruleKey struct{ rule, key string }

type keyChange struct {
	blockEnds time.Time
	exempt    bool
}

func newOverlay(store stint.Store) *overlay {
	o := &overlay{store: store, records: store.Records("temporary")}
	o.compiled.Store(o.build())
	return o
}

// current costs two atomic loads while there are no temporary rules.
func (o *overlay) current() *changes {
	if c := o.compiled.Load(); o.fresh(c) {
		return c
	}
	o.building.Lock()
	defer o.building.Unlock()
	if !o.fresh(o.compiled.Load()) {
		o.compiled.Store(o.build())
	}
	return o.compiled.Load()
}

func (o *overlay) fresh(c *changes) bool {
	return c.version == o.records.Version() && (c.until.IsZero() || o.store.Now().Before(c.until))
}

// list leaves out a record that it cannot read, as one from a later release.
func (o *overlay) list() (list []Temporary) {
	for _, record := range o.records.List() {
		var t Temporary
		if json.Unmarshal([]byte(record.Value), &t) == nil {
			t.ID, t.Expires = record.Key, record.Expires
			list = append(list, t)
		}
	}
	slices.SortStableFunc(list, func(a, b Temporary) int { return a.Expires.Compare(b.Expires) })
	return list
}

func (o *overlay) build() *changes {
	c := &changes{version: o.records.Version(), keyed: map[ruleKey]keyChange{}, shadowed: map[string]bool{}}
	items := map[Action][]matches{}
	for i, t := range o.list() {
		if i == 0 {
			c.until = t.Expires
		}
		if len(t.Match) == 0 {
			c.addByName(t)
			continue
		}
		r, err := t.compile()
		if err != nil {
			continue
		}
		items[t.Action] = append(items[t.Action], r.when)
		switch t.Action {
		case ActionBlock:
			c.blockEnds = append(c.blockEnds, t.Expires)
		case ActionLimit:
			c.limits = append(c.limits, r)
		}
	}
	c.block = newIndex(items[ActionBlock], restricting)
	c.exempt = newIndex(items[ActionExempt], favouring)
	c.limitIndex = newIndex(items[ActionLimit], restricting)
	return c
}

func (c *changes) addByName(t Temporary) {
	at := ruleKey{t.Rule, t.Key}
	change := c.keyed[at]
	switch t.Action {
	case ActionShadow:
		c.shadowed[t.Rule] = true
		return
	case ActionBlock:
		change.blockEnds = t.Expires
	case ActionExempt:
		change.exempt = true
	}
	c.keyed[at] = change
}

// overOf is what a rule does, for now, to a request that is over it.
func (c *changes) overOf(r *rule) over {
	if len(c.shadowed) > 0 && r.name != temporaryRule && (c.shadowed[""] || c.shadowed[r.name]) {
		return overShadow
	}
	return r.over
}
