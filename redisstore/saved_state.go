package redisstore

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"time"

	"github.com/stint/stint"
)

// A node's saved state is savedMagic, a version byte, a savedNode in Go's gob encoding, and a
// CRC-32 of all that. The names of the fields below are part of the format. Times are Unix
// microseconds by Redis's clock.
const (
	savedMagic   = "stint fleet\n"
	savedVersion = 1
)

type savedNode struct {
	Nodes   int64
	Skew    int64 // Redis's clock less this node's
	Epochs  map[subject]int64
	Limits  []savedLimit
	Known   []savedReading
	Debts   []savedDebt
	Shares  []byte // the saved state of the fallback's memory store
	Records map[string]savedRecords
}

type savedLimit struct {
	Name, Algorithm, Zone string
	Count, Burst          int64
	Period                time.Duration
	Calendar, Money       bool
	Segments, StartDay    int
}

type savedReading struct {
	Limit           int // indexes Limits
	Subject         []byte
	Used, At, Lasts int64
	Shared          bool
}

type savedDebt struct {
	Limit, Share int // index Limits
	Subject      []byte
	Cost, At     int64
	Reset        bool
	TopUps       *stint.TopUps
	Drawn        int64
	Refunds      []lateRefund
}

type savedRecords struct {
	Epoch   string
	Records []savedRecord
}

// A savedRecord that has expired is a deletion.
type savedRecord struct {
	Key, Value    string
	Expires, Rank int64
	Unsent        bool
}

// savedState lets "stint serve" keep on disk what a node needs if it restarts while Redis is
// down or empty. The server reaches it through package hidden.
type savedState struct{ store *Store }

// BeforeCharging has save called when debts that [savedState.Save] wrote are about to be
// charged. A save then leaves them out, so that a crash cannot have them charged again. If save
// reports false they are not charged, as the saved state belongs to the next process.
func (n savedState) BeforeCharging(save func() bool) { n.store.fallback.beforeCharging.Store(&save) }

// Changes differs from an earlier reading if there is anything new to save.
func (n savedState) Changes() uint64 {
	s := n.store
	return s.health.calls.Load() + s.health.fallbacks.Load() + s.changes.Load() + uint64(s.fleet.size.Load())<<48
}

// Save writes the state while decisions go on.
func (n savedState) Save(w io.Writer) error {
	s, now := n.store, n.store.clock.steady()
	node := savedNode{Nodes: s.fleet.size.Load(), Skew: s.clock.now() - time.Now().UnixMicro(), Records: map[string]savedRecords{}}
	indexes := map[savedLimit]int{}
	var last stint.Limit // neighbours usually share a limit
	var lastIndex int
	indexOf := func(limit stint.Limit) int {
		if limit != last {
			saved := savedLimitOf(limit)
			if _, listed := indexes[saved]; !listed {
				indexes[saved] = len(node.Limits)
				node.Limits = append(node.Limits, saved)
			}
			last, lastIndex = limit, indexes[saved]
		}
		return lastIndex
	}
	s.epochs.mu.Lock()
	node.Epochs = maps.Clone(s.epochs.seen)
	s.epochs.mu.Unlock()
	s.known.updateAll(func(u *usage, e *knownKey) {
		if e.used > 0 && e.left(now) > 0 {
			node.Known = append(node.Known, savedReading{indexOf(e.limit), bytes.Clone(u.subject[:]), e.used, e.at, e.lasts, e.shared})
		}
	})
	for u, d := range s.fallback.debtsToSave() {
		node.Debts = append(node.Debts, savedDebt{indexOf(d.limit), indexOf(d.share), u.subject[:], d.cost, d.at, d.reset, d.topUps, d.drawn, d.refunds})
	}
	var shares bytes.Buffer
	if err := s.fallback.local.Load().Save(&shares); err != nil { // after the debts, so that it covers them
		return err
	}
	node.Shares = shares.Bytes()
	for _, r := range s.allRecords() {
		if r.kind != nodesKind {
			node.Records[r.kind] = r.save()
		}
	}

	sum := crc32.NewIEEE()
	out := io.MultiWriter(w, sum)
	if _, err := out.Write(append([]byte(savedMagic), savedVersion)); err != nil {
		return err
	}
	if err := gob.NewEncoder(out).Encode(node); err != nil {
		return err
	}
	_, err := w.Write(sum.Sum(nil))
	return err
}

// Restore takes in what [savedState.Save] wrote. Call it before the first decision.
func (n savedState) Restore(r io.Reader) error {
	node, err := readSavedNode(r)
	if err != nil {
		return err
	}
	if err := n.load(node); err != nil {
		return err
	}
	for _, l := range n.store.routes.Load().lanes { // so that no request is decided by a Redis that is behind
		if !l.up() {
			continue
		}
		if err := l.catchUp(true); err != nil {
			l.trip(err)
		}
	}
	return nil
}

func (n savedState) load(node savedNode) error {
	s := n.store
	s.epochs.inUse.Lock()
	defer s.epochs.inUse.Unlock()
	if !s.health.setupAccepted.Load() {
		s.clock.offset.Store(s.clock.start.UnixMicro() + node.Skew)
	}
	if err := s.fallback.local.Load().Restore(bytes.NewReader(node.Shares)); err != nil {
		return err
	}
	s.fleet.size.Store(max(node.Nodes, s.fleet.size.Load())) // a heartbeat corrects it
	s.epochs.mu.Lock()
	maps.Copy(s.epochs.seen, node.Epochs)
	s.epochs.mu.Unlock()

	limits := make(map[int]stint.Limit, len(node.Limits))
	for i, saved := range node.Limits {
		limits[i] = saved.limit()
	}
	usageOf := func(limit int, key []byte) (u usage, valid bool) {
		u.id = limits[limit].ID()
		return u, copy(u.subject[:], key) == len(u.subject) && limits[limit].Err() == nil
	}
	steady, now := s.clock.steady(), s.clock.now()
	for _, e := range node.Known {
		if u, valid := usageOf(e.Limit, e.Subject); valid {
			received := steady - max(now-e.At, 0)
			s.known.add(&u, knownKey{reading: reading{limits[e.Limit], e.Used, e.At, received, e.Lasts}, shared: e.Shared})
		}
	}
	for _, d := range node.Debts {
		if u, valid := usageOf(d.Limit, d.Subject); valid && limits[d.Share].Err() == nil {
			s.fallback.keepDebt(u, debt{
				limit: limits[d.Limit], share: limits[d.Share], refunds: d.Refunds, reset: d.Reset, cost: d.Cost, at: d.At, topUps: d.TopUps, drawn: d.Drawn,
			})
		}
	}
	s.fallback.debtsSaved.Store(len(node.Debts) > 0)
	for kind, saved := range node.Records {
		r, _ := s.followed(kind)
		r.load(saved)
	}
	return nil
}

func readSavedNode(r io.Reader) (node savedNode, err error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return node, err
	}
	end := len(data) - crc32.Size
	switch {
	case end <= len(savedMagic) || !bytes.HasPrefix(data, []byte(savedMagic)):
		return node, fmt.Errorf("%w: it does not start as a fleet node's state does", stint.ErrStateDamaged)
	case crc32.ChecksumIEEE(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return node, fmt.Errorf("%w: its checksum does not match", stint.ErrStateDamaged)
	case data[len(savedMagic)] != savedVersion:
		return node, fmt.Errorf("%w: it has format %d, and this one reads %d", stint.ErrStateTooNew, data[len(savedMagic)], savedVersion)
	}
	if err := gob.NewDecoder(bytes.NewReader(data[len(savedMagic)+1 : end])).Decode(&node); err != nil {
		return node, fmt.Errorf("%w: %w", stint.ErrStateDamaged, err)
	}
	return node, nil
}

func savedLimitOf(limit stint.Limit) savedLimit {
	c := limit.Config()
	saved := savedLimit{
		Name: c.Name, Algorithm: string(c.Algorithm), Count: c.Rate.Count, Burst: c.Burst,
		Period: c.Rate.Period, Calendar: c.Rate.Calendar, Money: c.Rate.Money, Segments: c.Segments, StartDay: c.StartDay,
	}
	if c.Timezone != nil {
		saved.Zone = c.Timezone.String()
	}
	return saved
}

func (l savedLimit) limit() stint.Limit {
	c := stint.LimitConfig{
		Name: l.Name, Algorithm: stint.Algorithm(l.Algorithm), Burst: l.Burst, Segments: l.Segments, StartDay: l.StartDay,
		Rate: stint.Rate{Count: l.Count, Period: l.Period, Calendar: l.Calendar, Money: l.Money},
	}
	if l.Zone != "" {
		c.Timezone, _ = time.LoadLocation(l.Zone) // a zone that is gone leaves UTC, and the same usage
	}
	return stint.NewLimit(c)
}

func (r *records) save() savedRecords {
	r.mu.Lock()
	defer r.mu.Unlock()
	saved := savedRecords{Epoch: r.epoch}
	for _, c := range r.knownLocked() {
		_, unsent := r.pending[c.Key]
		saved.Records = append(saved.Records, savedRecord{c.Key, c.Value, c.Expires.UnixMicro(), c.rank, unsent})
	}
	return saved
}

// load adds saved records, and has the next sync read all of Redis's again. That drops the ones
// that Redis no longer has, or restores them if it has lost its data.
func (r *records) load(saved savedRecords) {
	defer r.set.Announce()
	r.syncing.Lock()
	defer r.syncing.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.store.Now()
	for _, old := range saved.Records {
		if r.ranks[old.Key] >= old.Rank {
			continue
		}
		c := change{Record: stint.Record{Key: old.Key, Value: old.Value, Expires: time.UnixMicro(old.Expires)}, rank: old.Rank, restores: true}
		r.applyLocked(c, now)
		if old.Unsent { // it may have been sent after the save, and replaced since
			r.pending[c.Key] = c
		}
	}
	r.cursor, r.epoch = "", saved.Epoch
	r.wakeFollower()
}
