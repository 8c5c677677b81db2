package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/llmusage"
)

const (
	// askTimeout is long enough to read the results of the largest batch.
	askTimeout = 5 * time.Minute
	// maxAsking is how many jobs a node asks about at once.
	maxAsking = 8
	// maxAskGap holds for a job's first day. A provider may keep a result for only ten minutes.
	maxAskGap = 5 * time.Minute
)

// An Origin is what the gateway needs in order to call the upstream that runs a job. It has no credential.
type Origin struct {
	// Upstream is a name in the policy, or "" for the default one.
	Upstream string            `json:"upstream,omitempty"`
	Host     string            `json:"host,omitempty"`
	Query    string            `json:"query,omitempty"`
	Header   map[string]string `json:"header,omitempty"`
	// Identity fills in those of the upstream's headers that name the caller.
	Identity stint.Identity `json:"identity"`
}

// Fits reports whether the origin is small enough to store.
func (o *Origin) Fits() bool {
	data, _ := json.Marshal(o) // it has only strings
	return len(data) <= maxOrigin
}

// A Provider sends a GET to an upstream, and gives read the response.
type Provider func(ctx context.Context, o *Origin, path string, read func(stint.Response, io.Reader) error) error

// AskThrough has the book ask about open jobs from now on, so that none waits for its caller to fetch it.
func (b *Book) AskThrough(p Provider) { b.provider.Store(&p) }

// Asks reports whether the book has a [Provider].
func (b *Book) Asks() bool { return b.provider.Load() != nil }

// get gives read the body at a path of an upstream. Any status but 200 is a [StatusError].
func (b *Book) get(ctx context.Context, o *Origin, path string, read func(stint.Response, io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return (*b.provider.Load())(ctx, o, path, func(head stint.Response, body io.Reader) error {
		if head.Status != http.StatusOK {
			return StatusError(head.Status)
		}
		return read(head, body)
	})
}

// Get reads a path of an upstream for a caller's sake, one at a time for each caller. It comes
// before any limit is asked, so nothing else bounds how many a caller sets off.
func (b *Book) Get(ctx context.Context, caller string, o *Origin, path string, read func(stint.Response, io.Reader) error) error {
	done := make(chan struct{})
	for {
		earlier, taken := b.getting.LoadOrStore(caller, done)
		if !taken {
			break
		}
		select {
		case <-earlier.(chan struct{}):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer close(done)
	defer b.getting.Delete(caller)
	return b.get(ctx, o, path, read)
}

// A StatusError is an upstream's answer.
type StatusError int

func (e StatusError) Error() string { return fmt.Sprint("the provider answered ", int(e)) }

// Lasting reports whether the same call would fail again.
func (e StatusError) Lasting() bool { return e != 0 && e < 500 && e != http.StatusTooManyRequests }

// MayDelete reports whether a caller may delete something at the provider. If that is an open job, or a
// file with a batch's unread results, the usage would go with it, so the book first asks for that.
func (b *Book) MayDelete(ctx context.Context, id string, isFile bool) bool {
	if !b.Asks() {
		return true
	}
	reading, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	key := keyOf(id)
	if isFile {
		values, err := b.config.Ledger.Get(reading, resultsTable, key)
		if err != nil || values[0] == "" { // few files are results, so an outage does not keep them all
			return true
		}
		key = values[0]
	}
	values, err := b.config.Ledger.Get(reading, openTable, key)
	if err != nil {
		return !isOutage(err)
	}
	var r Record
	if json.Unmarshal([]byte(values[0]), &r) != nil || r.Origin == nil {
		return true
	}
	ended, err := b.ask(ctx, key, &r)
	status, _ := errors.AsType[StatusError](err)
	return ended || isFile && (err == nil || status.Lasting())
}

// ask fetches a job, and charges it for what that shows.
func (b *Book) ask(ctx context.Context, key string, r *Record) (ended bool, err error) {
	var s llmusage.Sighting
	err = b.get(ctx, r.Origin, r.UsagePath, func(head stint.Response, body io.Reader) (err error) {
		s, err = r.Read(head, body)
		return err
	})
	if err == nil && b.needsOutput(r, s) {
		err = b.get(ctx, r.Origin, r.OutputFile(s), func(head stint.Response, body io.Reader) (err error) {
			s, err = r.ReadOutput(s, head, body)
			return err
		})
		if status, _ := errors.AsType[StatusError](err); status.Lasting() || b.config.Now().Sub(r.Started) >= billAfter {
			err = nil // the sums must do
		} else if err != nil {
			return false, err
		}
	}
	if s.Over || s.Used.Tokens() > 0 {
		b.submit(&change{key: key, edit: func(r *Record) bool { return b.charge(r, s) }})
	}
	return s.Ended, err
}

func (b *Book) isDue(r *Record, now time.Time) bool {
	return r.Origin != nil && b.Asks() && !now.Before(r.AskAt)
}

// askInTurn asks about a job unless another node has just taken that on. The gaps grow with the job's age.
func (b *Book) askInTurn(key string) {
	var taken *Record
	err := b.apply(&change{key: key, edit: func(r *Record) (over bool) {
		taken = nil
		if now := b.config.Now(); b.isDue(r, now) {
			age := now.Sub(r.Started)
			gap := max(age/4, sweepEvery/2)
			if age < billAfter {
				gap = min(gap, maxAskGap)
			}
			r.AskAt, taken = now.Add(gap), r
		}
		return false
	}})
	if err != nil || taken == nil {
		return
	}
	_, err = b.ask(b.ctx, key, taken)
	if status, _ := errors.AsType[StatusError](err); taken.HasResults() && (status == http.StatusBadRequest || status == http.StatusNotFound) {
		return // a batch has no results until it ends
	}
	if err != nil && b.ctx.Err() == nil && b.warningDue() {
		b.config.Log.Warn("cannot ask the provider what a background response or a batch used; it holds its reservation meanwhile",
			"upstream", taken.Origin.Upstream, "error", err)
	}
}
