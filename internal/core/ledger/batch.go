package ledger

import (
	"errors"
	"fmt"
)

// A Batch is up to [MaxBatch] ops on any tables. They apply in order, so each
// sees what the earlier ones wrote.
type Batch struct {
	Ops []Op
	// ID, if set, makes the batch apply once, however often it is sent within
	// [IDLifetime]. Use it to retry after [ErrUnavailable]. A batch that fails does
	// not use up its ID. For "once, for ever", Expect that a key is absent and Put it.
	ID string
	// Announce puts the batch's writes in the change feed.
	Announce bool
}

// A Result is the outcome of a batch that has been applied.
type Result struct {
	// Totals has one number for each op: the new total for an Add, and otherwise 0.
	// If the batch's ID was applied before, they are the present totals.
	Totals []int64
}

// A Kind says what an [Op] does.
type Kind uint8

// The kinds of op.
const (
	KindPut Kind = iota
	KindAdd
	KindExpect
)

// An Op is one step of a batch. Make it with [Put], [Delete], [Add] or [Expect].
type Op struct {
	Kind              Kind
	Table, Key, Value string
	Amount            int64
}

// Put sets a key's value.
func Put(table, key, value string) Op { return Op{Table: table, Key: key, Value: value} }

// Delete removes a key, if it is there.
func Delete(table, key string) Op { return Put(table, key, "") }

// Add adds to a key's value, which is an integer in decimal. A missing key counts as 0.
func Add(table, key string, amount int64) Op {
	return Op{Kind: KindAdd, Table: table, Key: key, Amount: amount}
}

// Expect fails the batch with [ErrConflict] unless the key has this value.
func Expect(table, key, value string) Op {
	return Op{Kind: KindExpect, Table: table, Key: key, Value: value}
}

// Check reports a batch that no ledger accepts.
func (b Batch) Check() error {
	if len(b.Ops) > MaxBatch {
		return fmt.Errorf("a batch of %d changes is too large; the most is %d", len(b.Ops), MaxBatch)
	}
	if len(b.ID) > MaxKey {
		return fmt.Errorf("an ID of %d bytes is too long; the most is %d", len(b.ID), MaxKey)
	}
	for _, op := range b.Ops {
		if err := op.check(); err != nil {
			return err
		}
	}
	return nil
}

// CheckForLoad reports an op that [Ledger.Load] does not accept.
func (op Op) CheckForLoad() error {
	if op.Kind != KindPut {
		return errors.New("a load can only put and delete")
	}
	return op.check()
}

func (op Op) check() error {
	switch {
	case op.Table == "" || len(op.Table) > MaxKey:
		return fmt.Errorf("a table's name has %d bytes; use 1 to %d", len(op.Table), MaxKey)
	case op.Table[0] == 0:
		return fmt.Errorf("the table name %q is reserved", op.Table)
	case op.Key == "" || len(op.Key) > MaxKey:
		return fmt.Errorf("a key has %d bytes; use 1 to %d", len(op.Key), MaxKey)
	case len(op.Value) > MaxValue:
		return fmt.Errorf("a value of %d bytes is too long; the most is %d", len(op.Value), MaxValue)
	}
	return nil
}

// Failed wraps [ErrConflict] or [ErrNotInteger] with the op that met it.
func (op Op) Failed(cause error) error { return fmt.Errorf("%s %q: %w", op.Table, op.Key, cause) }
