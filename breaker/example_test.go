package breaker_test

import (
	"context"
	"fmt"

	"github.com/stint/stint"
	"github.com/stint/stint/breaker"
)

func Example() {
	gate := breaker.New(breaker.Config{MinCalls: 2})
	for range 3 {
		ticket, err := gate.Admit(context.Background(), nil)
		if err != nil || !ticket.Allowed {
			fmt.Println(ticket.Code)
			continue
		}
		fmt.Println("the call fails")
		ticket.End(stint.Outcome{Status: 503})
	}
	// Output:
	// the call fails
	// the call fails
	// BREAKER_OPEN
}
