package rule

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/llmusage"
)

func TestTheLongestPatternWins(t *testing.T) {
	listed := map[string]Price{}
	names := []string{"default", "gpt-4o", "gpt-4o*", "GPT-4o-mini*", "*-audio", "*/llama-*-instruct", "o*"}
	for i, name := range names {
		listed[name] = Price{Tokens: [llmusage.Kinds]int64{llmusage.TextOutput: int64(i)}}
	}
	prices := NewPrices(listed)
	for model, want := range map[string]string{
		"": "default", "claude": "default", "xgpt-4o": "default", "gpt-4o": "gpt-4o", "GPT-4O": "gpt-4o", "gpt-4o-2024": "gpt-4o*",
		"gpt-4o-mini": "GPT-4o-mini*", "gpt-4o-mini-audio": "GPT-4o-mini*", "org/llama-3-instruct": "*/llama-*-instruct",
		"gpt-4o-audio": "*-audio", // as long as gpt-4o*, and dearer
	} {
		if got := prices.Of(model).Name; got != want {
			t.Errorf("%q has the price of %s, want %s", model, got, want)
		}
	}
}

func TestACallCostsItsExactPriceRoundedUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	some := func() int64 { return stint.MaxCount >> random.IntN(42) * random.Int64N(1001) / 1000 }
	factor := func() int64 { return random.Int64N(20e6) }
	for range 4000 {
		price := Price{
			Tiers: map[string]Variant{"fast": {Times: factor()}}, Regions: map[string]int64{"us": factor()},
			Above: []Variant{{Times: factor(), Over: some()}}, Fees: map[string]int64{"web_search": some()},
		}
		used := llmusage.Usage{Tier: "fast", Region: "us", Context: 1 + some(), Uses: llmusage.Uses{llmusage.WebSearch: some() >> 20}}
		sum := new(big.Rat)
		for kind, count := range used.Counts() {
			*count, price.Tokens[kind] = some()>>random.IntN(30), some()>>random.IntN(20)
			sum.Add(sum, new(big.Rat).Mul(big.NewRat(*count, 1e6), big.NewRat(price.Tokens[kind], 1)))
		}
		sum.Mul(sum, big.NewRat(price.Tiers["fast"].Times, 1e6)).Mul(sum, big.NewRat(price.Regions["us"], 1e6))
		if used.Context > price.Above[0].Over {
			sum.Mul(sum, big.NewRat(price.Above[0].Times, 1e6))
		}
		sum.Add(sum, new(big.Rat).Mul(big.NewRat(used.Uses[llmusage.WebSearch], 1), big.NewRat(price.Fees["web_search"], 1)))

		got := NewPrices(map[string]Price{DefaultPrice: price}).Cost(used)
		if big.NewRat(got-1, 1).Cmp(sum) >= 0 || got < stint.MaxCount && big.NewRat(got, 1).Cmp(sum) < 0 || got > stint.MaxCount {
			t.Fatalf("%+v at %v costs %d, want %s rounded up", used, price, got, sum.FloatString(3))
		}
	}
}
