package spec

import (
	"errors"
	"strings"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/rules/rule"
)

// parseAmount reads a count, or money as millionths. Whether the unit fits is for [decoder.units].
func parseAmount(text string) (int64, error) {
	if !quantity.IsMoney(text) {
		return parsePositive[int64](text)
	}
	n, err := quantity.Money(text)
	if err == nil && n == 0 {
		err = errors.New("use an amount above 0")
	}
	return n, err
}

// units checks that the amounts of a rule or an allowance are written in the unit of its rate.
// A spec does not keep how they were written: beside a rate in money, they are millionths.
func (d *decoder) units(n *node, rate stint.Rate) {
	at := cursorAt(n)
	if d.faulty[at.field("rate").node] || at.field("rate").node == nil {
		return
	}
	cost := at.field("cost")
	for name, amount := range map[string]*node{"burst": at.field("burst").node, "cost": cost.node, "reserve": cost.field("reserve").node} {
		if amount == nil || amount.Kind != yamlfile.Scalar || d.faulty[amount] || strings.EqualFold(amount.Text, "llm") {
			continue
		}
		if quantity.IsMoney(amount.Text) != rate.Money {
			d.fail(amount, "%s %s: %s", name, amount.Text, mixed(rate))
		}
	}
}

// mixed says what is wrong with an amount that is not in the unit of a rule's rate.
func mixed(rate stint.Rate) string {
	if rate.Money {
		return "this is a count, and the rate " + rate.String() + " is money; a rule has one unit, so write this with a $ too"
	}
	return "this is money, and the rate " + rate.String() + " is a count; a rule has one unit, so write both with a $, or neither"
}

// counted refuses money in a rate of something that has no price.
func (c *checker) counted(rate stint.Rate, at cursor, what string) {
	if rate.Money {
		c.fail(at, "%s is money, and this is a rate of %s; remove the $", rate, what)
	}
}

// Priced says what the policy lacks to price a rule's calls, if anything.
func (p *Checked) Priced(r *rule.Rule) error {
	if r.Money && r.Cost.Kind == rule.LLM && p.Prices == nil {
		return errors.New("a rate in money with cost: llm needs prices, and the policy has none; add them, as in " + examplePrices)
	}
	return nil
}
