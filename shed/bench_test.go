package shed

import (
	"testing"

	"github.com/stint/stint"
)

func BenchmarkAdmitAndEnd(b *testing.B) {
	gate, ctx, request := New(Config{}), b.Context(), new(stint.Request)
	b.ReportAllocs()
	for b.Loop() {
		ticket, _ := gate.Admit(ctx, request)
		ticket.End(stint.Outcome{Status: 200})
	}
}
