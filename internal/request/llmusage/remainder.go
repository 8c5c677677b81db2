package llmusage

import (
	"sync"

	"github.com/stint/stint/internal/request/bodybuffer"
)

// maxUnpacked is how much of a gzipped request is read. The rest counts as text, by its packed size.
const maxUnpacked = 128 << 20

// A remainder reads what a request has past bodyLimit, on its way to the upstream.
// Without it, text could hide behind that much media.
type remainder struct {
	mu       sync.Mutex // the upload may still be going when the response ends
	scanner  *scanner
	asked    *request
	skip     int // what the scanner has already read
	packed   bool
	inflater *inflater
	ended    bool
	refused  bool // so the upstream never had all of it
	vets     []func(Usage) *bodybuffer.Failure
}

func (r *remainder) inspect(piece []byte, last bool) *bodybuffer.Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.ended:
	case !r.packed:
		r.scanLocked(piece)
	default:
		if r.inflater == nil {
			r.inflater = newInflater(openGzip, r.scanLocked)
		}
		for len(piece) > 0 && r.asked.size < maxUnpacked { // in steps, since a byte may unpack to a thousand
			n := min(len(piece), 4<<10)
			r.inflater.feed(piece[:n])
			piece = piece[n:]
		}
		r.asked.size += int64(len(piece))
	}
	if !last {
		return nil
	}
	r.endLocked()
	for _, vet := range r.vets {
		if failure := vet(estimateSoFar(r.scanner, r.asked).Usage()); failure != nil {
			r.refused = true
			return failure
		}
	}
	return nil
}

// VetRest has a function judge a request that was too long to read in advance, before the upstream has its last piece.
func (e Estimate) VetRest(vet func(Usage) *bodybuffer.Failure) {
	if e.rest != nil {
		e.rest.vets = append(e.rest.vets, vet)
	}
}

func (r *remainder) scanLocked(data []byte) {
	seen := min(r.skip, len(data))
	r.skip -= seen
	r.asked.size += int64(len(data) - seen)
	r.scanner.feed(data[seen:])
}

func (r *remainder) endLocked() {
	if r.inflater != nil {
		r.inflater.close()
	}
	r.inflater, r.ended = nil, true
}

// revised stops reading the request, and returns the estimate from all of it that has been sent.
func (e Estimate) revised() Estimate {
	if e.rest == nil {
		return e
	}
	e.rest.mu.Lock()
	defer e.rest.mu.Unlock()
	if e.rest.endLocked(); e.rest.asked.size == bodyLimit {
		return e
	}
	whole := estimateSoFar(e.rest.scanner, e.rest.asked)
	whole.refused = e.rest.refused
	return whole
}

// estimateSoFar ends copies of a scanner and its listener, so that they can go on.
func estimateSoFar(s *scanner, asked *request) Estimate {
	scannerCopy, askedCopy := *s, *asked
	scannerCopy.listener = &askedCopy
	scannerCopy.abandon()
	return askedCopy.estimate()
}
