package jobs

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"github.com/stint/stint"
)

func TestAStoredCostIsRefundedAsItsOpWouldBe(t *testing.T) {
	op := stint.Op{Claim: stint.Claim{Key: "ann\xff", Cost: 9}, Verdict: stint.Verdict{
		Allowed: true, Fallback: true, Remaining: 1, ResetAfter: time.Minute, At: 5_000_000, Late: time.Second, Drawn: 3, TopUpsLeft: 1,
	}}
	var read Held
	if data, _ := json.Marshal(Hold(&op, "tokens", false, false)); json.Unmarshal(data, &read) != nil {
		t.Fatalf("cannot read %s", data)
	}
	if again := read.Op(); !reflect.DeepEqual(again.Refund(4), op.Refund(4)) {
		t.Errorf("got %+v, want %+v", again.Refund(4), op.Refund(4))
	}
}
