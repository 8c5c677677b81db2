// Package visits remembers each caller's last few refusals, and who the admitted callers
// were, for look-ups. Its memory and its work are both bounded, whatever the traffic.
//
// A visit is filed under each name that it has: its address, its user, org and API key,
// and values such as an email that a rule counts by. There are four tables, for refused
// and admitted visits under verified and other names, so that a flood in one leaves the
// others alone. Within a table, see [table].
package visits

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
)

// Noting a visit takes about as long as the gateway takes to refuse a request, so a flood is only sampled.
const (
	// perCaller is how many of one caller's requests with one outcome are noted in a second.
	perCaller = 4
	// perClass is how many visits for one table are noted in a second. Of the rest, 1 in sampleOneIn is.
	perClass    = 1000
	sampleOneIn = 256
	// floodSamples is how many of those in one second leave the next with only the sample. That is
	// about 16,000 requests from many callers, when noting more would only push each out sooner.
	floodSamples = 64
)

// A Name is the digest of what a visit is filed under. It may be sent to other nodes, even if the text is a secret.
type Name uint64

// NameOf digests a name.
func NameOf(text string) Name {
	sum := sha256.Sum256([]byte(text))
	return Name(binary.BigEndian.Uint64(sum[:]))
}

// A Log remembers visits. It is safe for concurrent use.
type Log struct {
	summarise func(*stint.Event) (*engine.Visit, []string)
	seed      maphash.Seed
	second    atomic.Uint64
	// recent has, for a caller and an outcome, a hash of them and the second, and below it a count.
	recent            [4096]atomic.Uint64
	refused, admitted class
}

// A class is the visits with one outcome.
type class struct {
	verified, open           table
	notedVerified, notedOpen atomic.Int64 // in this second
}

// New returns an empty log. Summarise is [engine.Engine.VisitOf].
func New(summarise func(*stint.Event) (*engine.Visit, []string)) *Log {
	return &Log{summarise: summarise, seed: maphash.MakeSeed()}
}

// Tick starts a new second.
func (l *Log) Tick() {
	l.second.Add(1)
	for _, c := range []*class{&l.refused, &l.admitted} {
		for _, noted := range []*atomic.Int64{&c.notedVerified, &c.notedOpen} {
			if noted.Swap(0) >= perClass+floodSamples {
				noted.Store(perClass)
			}
		}
	}
}

// Observe may note an event as a visit, and allocates only then. Draw is a random number, by which a flood is sampled.
func (l *Log) Observe(e *stint.Event, draw uint32) {
	if e.Kind != stint.EventDecision {
		return
	}
	c := &l.admitted
	if e.Code != "" {
		c = &l.refused
	}
	noted := &c.notedOpen
	if e.Request != nil && e.Request.Identity != (stint.Identity{}) {
		noted = &c.notedVerified
	}
	if noted.Load() >= perClass && draw%sampleOneIn != 0 || !l.isFresh(e) {
		return
	}
	noted.Add(1)
	visit, names := l.summarise(e)
	for _, name := range names {
		c.open.add(l.seed, NameOf(name), visit)
	}
	id := visit.Identity
	for i, name := range [...]string{id.User, id.Org, id.APIKey} {
		if name != "" && (i == 0 || name != id.User) {
			c.verified.add(l.seed, NameOf(name), visit)
		}
	}
}

// isFresh reports whether the event's caller has had few of its outcome in this second, and counts it.
func (l *Log) isFresh(e *stint.Event) bool {
	const countMask = 0xf
	hash := uint64(len(e.Code))
	mix := func(more uint64) { hash = (hash ^ more) * 0x9e3779b97f4a7c15 }
	if r := e.Request; r != nil {
		address := r.Client.As16()
		if r.Client.Is6() {
			clear(address[8:]) // one caller has a whole /64
		}
		mix(maphash.Bytes(l.seed, address[:]))
		for _, name := range [...]string{r.Identity.User, r.Identity.APIKey} {
			if name != "" {
				mix(maphash.String(l.seed, name))
			}
		}
	}
	for i := range e.Results {
		switch r := &e.Results[i]; {
		case e.Request == nil:
			mix(maphash.String(l.seed, r.Key))
		case r.Effect == stint.Refused || r.Remaining < r.Cost: // its next request will be
			mix(maphash.String(l.seed, r.Rule))
		}
	}
	cell := &l.recent[hash>>32%uint64(len(l.recent))]
	tag := (hash + l.second.Load()*(countMask+1)) &^ countMask
	seen := cell.Load()
	if seen&^countMask != tag {
		seen = tag
	}
	if seen&countMask >= perCaller {
		return false
	}
	cell.Store(seen + 1) // a race loses a count, and one more visit is noted
	return true
}

// Find returns the visits that have any of the names, each once.
func (l *Log) Find(names []Name) (found []engine.Visit) {
	for _, t := range []*table{&l.refused.verified, &l.refused.open, &l.admitted.verified, &l.admitted.open} {
		for _, name := range names {
			for _, visit := range t.get(l.seed, name) {
				i := slices.IndexFunc(found, func(other engine.Visit) bool { return visit.Like(&other) })
				if i < 0 {
					found = append(found, visit)
				} else if visit.At.After(found[i].At) {
					found[i] = visit
				}
			}
		}
	}
	return found
}
