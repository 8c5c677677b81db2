// Package stint keeps an API up and fair: rate limits on every classic
// algorithm, exact in one process or across a fleet.
//
// A [Limit] is a value, and a [Claim] is a limit, a key and a cost. A [Limiter]
// decides any number of claims at once, all or nothing:
//
//	lim := stint.New(stint.Config{})
//	defer lim.Close()
//
//	perUser := stint.TokenBucket("user", stint.PerSecond(10), 20)
//	d, err := lim.Allow(ctx, perUser.For(user))
//
// Every protection is a [Gate], and every protocol is an adapter over one.
// Packages policy, shed and breaker are gates; stinthttp and stintgrpc are
// adapters; redisstore shares usage between machines.
package stint
