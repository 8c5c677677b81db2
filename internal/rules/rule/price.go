package rule

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/llmusage"
)

// A Price is what one model costs. Amounts and factors are in millionths, from 0 to 10^12.
//
// A call's tier chooses first, and then the length of its prompt. Each either multiplies the
// price of tokens or replaces it. Its region multiplies the result, and fees are added last.
type Price struct {
	// Name is as the policy has it.
	Name string
	// Tokens is what a million of each kind cost. Stated says which of those the policy gives, and are not taken from another kind.
	Tokens [llmusage.Kinds]int64
	Stated [llmusage.Kinds]bool
	// Fees is for one use, by its name in [llmusage.UseNames].
	Fees    map[string]int64
	Tiers   map[string]Variant
	Regions map[string]int64
	// Above is in the order of the prompts' lengths.
	Above []Variant
}

// A Variant changes a price. It has prices of its own, or else a factor.
type Variant struct {
	Own   *Price
	Times int64
	// Over is the length that a prompt must exceed, in [Price.Above].
	Over int64
}

// Unstated is the price of a kind that the policy gives none for. It follows from those of the kinds before it.
// Cache writes have Anthropic's surcharges, since the price of input alone would undercharge them.
func (p *Price) Unstated(kind llmusage.Kind) int64 {
	input := p.Tokens[llmusage.Input]
	switch {
	case kind >= llmusage.TextOutput:
		return p.Tokens[llmusage.TextOutput]
	case kind == llmusage.CacheWrite:
		return (5*input + 3) / 4
	case kind == llmusage.CacheWrite1h:
		return max(2*input, p.Tokens[llmusage.CacheWrite])
	case kind == llmusage.CachedAudioInput:
		return p.Tokens[llmusage.AudioInput]
	case kind == llmusage.CachedImageInput && p.Stated[llmusage.ImageInput]:
		return p.Tokens[llmusage.ImageInput]
	case kind == llmusage.CachedImageInput:
		return p.Tokens[llmusage.CachedInput]
	}
	return input
}

// exactUnits is how many of the units in which [Price.addCost] sums make a millionth: it multiplies a price for a million tokens by three factors.
var exactUnits = new(big.Int).Exp(big.NewInt(quantity.Million), big.NewInt(4), nil)

// addCost adds what one part of a usage costs, with no rounding.
func (p *Price) addCost(sum *big.Int, used *llmusage.Usage) {
	rates, factors := p, [3]int64{quantity.Million, quantity.Million, quantity.Million}
	apply := func(v Variant, factor *int64) {
		if v.Own != nil {
			rates = v.Own
		} else {
			*factor = v.Times
		}
	}
	if tier, listed := p.Tiers[used.Tier]; listed {
		apply(tier, &factors[0])
	}
	for _, step := range slices.Backward(rates.Above) {
		if used.PromptLength() > step.Over {
			apply(step, &factors[1])
			break
		}
	}
	if times, listed := p.Regions[used.Region]; listed {
		factors[2] = times
	}

	var tokens, fees, a, b big.Int
	for kind, count := range used.Counts() {
		if *count > 0 {
			tokens.Add(&tokens, a.Mul(a.SetInt64(*count), b.SetInt64(rates.Tokens[kind])))
		}
	}
	if _, byTheImage := p.Fees[llmusage.UseNames[llmusage.Image]]; !byTheImage && used.ImageOutput == 0 { // images that report no tokens are not free
		tokens.Add(&tokens, a.Mul(a.SetInt64(used.Uses[llmusage.Image]*llmusage.ImageTokens), b.SetInt64(rates.Tokens[llmusage.ImageOutput])))
	}
	for _, factor := range factors {
		tokens.Mul(&tokens, a.SetInt64(factor))
	}
	for use, count := range used.Uses {
		if count > 0 {
			fees.Add(&fees, a.Mul(a.SetInt64(count), b.SetInt64(p.Fees[llmusage.UseNames[use]])))
		}
	}
	sum.Add(sum, tokens.Add(&tokens, fees.Mul(&fees, exactUnits)))
}

// lacks lists what the price would need in order not to undercharge a usage, each as a policy would have it.
// A discount is not listed, and nor is a fee that most models do not have.
func (p *Price) lacks(used *llmusage.Usage) (missing []string) {
	if _, listed := p.Tiers[used.Tier]; !listed && llmusage.MayCostMore(used.Tier) {
		missing = append(missing, "tiers: {"+used.Tier+": FACTOR}")
	}
	if _, listed := p.Regions[used.Region]; !listed && used.Region != "" {
		missing = append(missing, "regions: {"+used.Region+": FACTOR}")
	}
	_, byTheImage := p.Fees[llmusage.UseNames[llmusage.Image]]
	draws := used.ImageOutput > 0 && (!byTheImage || used.Uses[llmusage.Image] == 0)
	for kind, needed := range [llmusage.Kinds]bool{
		llmusage.AudioInput: used.AudioInput+used.CachedAudioInput > 0, llmusage.AudioOutput: used.AudioOutput > 0,
		llmusage.ImageInput: draws && used.Uses[llmusage.Image] > 0 && used.ImageInput > 0, llmusage.ImageOutput: draws,
	} {
		if needed && !p.Stated[kind] {
			missing = append(missing, llmusage.Kind(kind).String())
		}
	}
	for use, count := range used.Uses {
		if count == 0 || slices.Contains([]llmusage.Use{llmusage.Call, llmusage.GroundedCall, llmusage.Image}, llmusage.Use(use)) {
			continue
		}
		if _, listed := p.Fees[llmusage.UseNames[use]]; !listed {
			missing = append(missing, "fees: {"+llmusage.UseNames[use]+": PRICE}")
		}
	}
	return missing
}

// String says all of a price but its name, in words.
func (p Price) String() string {
	money := func(kind llmusage.Kind) string { return quantity.Spell(p.Tokens[kind], true) }
	rates := []string{money(llmusage.Input) + " for a million tokens of input", money(llmusage.CachedInput) + " if cached"}
	if p.Stated[llmusage.CacheWrite] || p.Stated[llmusage.CacheWrite1h] {
		rates = append(rates, fmt.Sprintf("%s to cache them (%s for an hour)", money(llmusage.CacheWrite), money(llmusage.CacheWrite1h)))
	}
	for kind := llmusage.AudioInput; kind < llmusage.Kinds; kind++ {
		if p.Stated[kind] {
			rates = append(rates, money(kind)+" for "+strings.ReplaceAll(kind.String(), "_", " "))
		}
	}
	clauses := []string{words.List(rates, "and")}
	for _, step := range p.Above {
		clauses = append(clauses, fmt.Sprintf("above %s tokens of prompt, %v", quantity.Commas(step.Over), step))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Tiers)) {
		clauses = append(clauses, fmt.Sprintf("in tier %s, %v", name, p.Tiers[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Regions)) {
		clauses = append(clauses, fmt.Sprintf("in region %s, %v", name, Variant{Times: p.Regions[name]}))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Fees)) {
		clauses = append(clauses, quantity.Spell(p.Fees[name], true)+" for each "+strings.ReplaceAll(name, "_", " "))
	}
	return strings.Join(clauses, "; ")
}

func (v Variant) String() string {
	if v.Own != nil {
		return v.Own.String()
	}
	return fmt.Sprint(quantity.AmountOf(v.Times, true), " times the price")
}
