package bodybuffer

import "io"

// A Spare is a whole body that is kept in case its request must be sent again. It has only
// memory that the budget has free, and is dropped as soon as another body needs that.
type Spare struct {
	budget *budget
	data   []byte // nil once it is dropped. The budget's mutex guards it
	given  int
}

// Keep takes what [Body.Peek] returned, and makes no copy. [Spare.Release] must follow.
func Keep(data []byte) *Spare { return process.keep(data) }

func (b *budget) keep(data []byte) *Spare {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &Spare{budget: b}
	if b.used+b.spared+len(data) <= b.size {
		s.data, b.spares[s] = data, true
		b.spared += len(data)
	}
	return s
}

// dropSparesLocked drops as many as no longer fit.
func (b *budget) dropSparesLocked() {
	for s := range b.spares {
		if b.used+b.spared <= b.size {
			return
		}
		s.dropLocked()
	}
}

func (s *Spare) dropLocked() {
	delete(s.budget.spares, s)
	s.budget.spared -= len(s.data)
	s.data = nil
}

// Kept reports whether the body is still there. It is false of a nil Spare.
func (s *Spare) Kept() bool {
	if s == nil {
		return false
	}
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.data != nil
}

// Read fails with [NoRoom] once the body is dropped.
func (s *Spare) Read(dst []byte) (int, error) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	if s.data == nil {
		return 0, NoRoom
	}
	n := copy(dst, s.data[s.given:])
	if s.given += n; s.given == len(s.data) {
		return n, io.EOF
	}
	return n, nil
}

// Release gives back the memory. It may be called more than once, and on a nil Spare.
func (s *Spare) Release() {
	if s != nil {
		s.budget.mu.Lock()
		defer s.budget.mu.Unlock()
		s.dropLocked()
	}
}
