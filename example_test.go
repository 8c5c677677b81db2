package stint_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/stint/stint"
)

func Example() {
	lim := stint.New(stint.Config{})
	defer lim.Close()

	perUser := stint.TokenBucket("user", stint.PerMinute(2), 2)
	for range 3 {
		d, err := lim.Allow(context.Background(), perUser.For("alice"))
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Println(d.Allowed, d.Remaining, d.RetryAfter.Round(30*time.Second))
	}
	// Output:
	// true 1 0s
	// true 0 0s
	// false 0 30s
}

// The claims of one call are one decision, so a refusal spends nothing.
func ExampleLimiter_Allow() {
	lim, ctx := stint.New(stint.Config{}), context.Background()
	defer lim.Close()

	requests := stint.TokenBucket("requests", stint.PerHour(10), 10)
	tokens := stint.SlidingLog("tokens", stint.PerHour(1000))
	for range 2 {
		d, _ := lim.Allow(ctx, requests.For("alice"), tokens.For("acme").Times(600))
		fmt.Println(d.Allowed, d.Limit.Name(), d.Remaining)
	}
	d, _ := lim.Peek(ctx, requests.For("alice"))
	fmt.Println(d.Remaining)
	// Output:
	// true requests 9
	// false tokens 400
	// 9
}

// Reserve an estimate, then settle once the true cost is known.
func ExampleLimiter_Refund() {
	lim, ctx := stint.New(stint.Config{}), context.Background()
	defer lim.Close()
	tokens := stint.SlidingLog("tokens", stint.PerHour(1000)).For("acme")

	const estimate = 400
	d, err := lim.Allow(ctx, tokens.Times(estimate))
	if err != nil || !d.Allowed {
		return
	}
	if used := int64(150); used < estimate {
		err = lim.Refund(ctx, d, tokens.Times(estimate-used))
	} else {
		_, err = lim.Charge(ctx, tokens.Times(used-estimate))
	}

	d, _ = lim.Peek(ctx, tokens)
	fmt.Println(d.Remaining, err)
	// Output: 850 <nil>
}

func ExampleLimiter_Wait() {
	lim := stint.New(stint.Config{})
	defer lim.Close()

	vendor := stint.LeakyBucket("vendor", stint.PerSecond(100), 10)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for call := range 3 {
		if _, err := lim.Wait(ctx, vendor.For("acme")); err != nil {
			log.Print(err)
			return
		}
		fmt.Println("call", call) // 10 ms after the last
	}
	// Output:
	// call 0
	// call 1
	// call 2
}

func ExampleNewLimit() {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		log.Fatal(err)
	}
	quota := stint.NewLimit(stint.LimitConfig{
		Name:      "quota",
		Algorithm: stint.AlgorithmFixedWindow,
		Rate:      stint.PerMonth(100_000),
		Timezone:  berlin,
	})
	fmt.Println(quota.WindowEnd(time.Date(2028, 2, 10, 0, 0, 0, 0, berlin)).UTC())
	// Output: 2028-02-29 23:00:00 +0000 UTC
}

// A ticket holds its concurrency slot until it ends.
func ExampleLimiter_Admit() {
	lim, ctx := stint.New(stint.Config{}), context.Background()
	defer lim.Close()
	exports := stint.Concurrency("exports", 1)

	ticket, _ := lim.Admit(ctx, exports.For("alice"))
	second, _ := lim.Admit(ctx, exports.For("alice"))
	fmt.Println(ticket.Allowed, second.Allowed, second.Code)

	ticket.End(stint.Outcome{Status: 200})
	third, _ := lim.Admit(ctx, exports.For("alice"))
	fmt.Println(third.Allowed)
	// Output:
	// true false CONCURRENCY_LIMIT_EXCEEDED
	// true
}
