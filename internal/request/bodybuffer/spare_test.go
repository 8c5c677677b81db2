package bodybuffer

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestASpareGivesWayToAnyBody(t *testing.T) {
	const size = 10 * pieceSize
	budget, text := newBudget(size), strings.Repeat("x", size*6/10)
	first := budget.keep([]byte(text))
	if got, err := io.ReadAll(first); string(got) != text || err != nil {
		t.Errorf("read %d bytes: %v", len(got), err)
	}
	if budget.keep([]byte(text)).Kept() {
		t.Error("two are kept where one fits")
	}
	first.Release()
	second := budget.keep([]byte(text))
	if !second.Kept() {
		t.Error("the first did not give back its memory")
	}
	if _, whole := newBody(Source{Reader: strings.NewReader(text)}, budget).Peek(size); !whole {
		t.Error("a body was refused for the sake of a spare")
	}
	if _, err := io.ReadAll(second); second.Kept() || !errors.Is(err, NoRoom) {
		t.Errorf("the spare is kept beyond the budget: %v", err)
	}
}
