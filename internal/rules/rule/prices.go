package rule

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/match"
)

// DefaultPrice names the price of a model that no pattern fits.
const DefaultPrice = "default"

// Prices finds a model's price. Letter case makes no difference.
type Prices struct {
	// Listed has the prices by their names in the policy.
	Listed map[string]Price

	exact    map[string]*Price
	patterns []pricePattern // the one that wins comes first
}

type pricePattern struct {
	glob   match.Glob
	length int // without its stars
	price  *Price
}

// NewPrices takes prices by name or pattern, with a [DefaultPrice] among them. A model
// has the default's fees, regions and factors for tiers, except for those that it lists itself.
func NewPrices(listed map[string]Price) *Prices {
	p := &Prices{Listed: listed, exact: map[string]*Price{}}
	var shared Price
	for name, price := range listed {
		if strings.EqualFold(name, DefaultPrice) {
			shared = price
		}
	}
	shared.Tiers = maps.Clone(shared.Tiers)
	maps.DeleteFunc(shared.Tiers, func(_ string, v Variant) bool { return v.Own != nil })
	for name, price := range listed {
		price.Name = name
		price.Fees, price.Tiers, price.Regions = over(price.Fees, shared.Fees), over(price.Tiers, shared.Tiers), over(price.Regions, shared.Regions)
		if glob := match.ParseGlob(strings.ToLower(name)); len(glob) == 1 {
			p.exact[glob[0]] = &price
		} else {
			p.patterns = append(p.patterns, pricePattern{glob, len(strings.Join(glob, "")), &price})
		}
	}
	slices.SortFunc(p.patterns, func(a, b pricePattern) int {
		return -cmp.Or(cmp.Compare(a.length, b.length), cmp.Compare(a.price.Tokens[llmusage.TextOutput], b.price.Tokens[llmusage.TextOutput]),
			slices.Compare(a.price.Tokens[:], b.price.Tokens[:]), cmp.Compare(a.price.Name, b.price.Name))
	})
	return p
}

func over[T any](own, shared map[string]T) map[string]T {
	if len(own) == 0 {
		return shared
	}
	both := maps.Collect(maps.All(shared))
	maps.Copy(both, own)
	return both
}

// Of is the price under the model's own name, or else that of the longest pattern that
// fits it, or else the default. Of two patterns that are equally long, the dearer wins.
func (p *Prices) Of(model string) *Price {
	model = strings.ToLower(model)
	if price, ok := p.exact[model]; ok {
		return price
	}
	for i := range p.patterns {
		if model != "" && p.patterns[i].glob.Fits(model) {
			return p.patterns[i].price
		}
	}
	return cmp.Or(p.exact[DefaultPrice], new(Price))
}

// Cost is what a call costs in millionths. It is summed exactly, and then rounded up once.
func (p *Prices) Cost(used llmusage.Usage) int64 {
	sum := new(big.Int).Sub(exactUnits, big.NewInt(1))
	for part := &used; part != nil; part = part.Also {
		p.Of(part.Model).addCost(sum, part)
	}
	if !sum.Quo(sum, exactUnits).IsInt64() {
		return stint.MaxCount
	}
	return min(sum.Int64(), stint.MaxCount)
}

// Lacks says what to add so that a usage is not undercharged, as in `add audio_input to the price of "gpt-4o*"`. It is empty if nothing is missing.
func (p *Prices) Lacks(used llmusage.Usage) string {
	for part := &used; part != nil; part = part.Also {
		price := p.Of(part.Model)
		if missing := price.lacks(part); missing != nil {
			return fmt.Sprintf("add %s to the price of %q", words.List(missing, "and"), price.Name)
		}
	}
	return ""
}
