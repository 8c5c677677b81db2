package spec

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/rule"
)

// A Price is what a model costs, in units of the currency, as in 0.15. A price of tokens is for a million.
// A rule in money refuses a call that asks for sound, a drawing, a tool or a dearer tier that has no price.
type Price struct {
	Input float64 `yaml:"input"`
	// CachedInput is the same as Input if it is left out.
	CachedInput *float64 `yaml:"cached_input"`
	// CacheWrite is for input that is written to the provider's cache, and is 1.25 times Input if it is left
	// out. CacheWrite1h is for what is kept there for an hour, and is else twice Input, or CacheWrite if that is more.
	CacheWrite   *float64 `yaml:"cache_write"`
	CacheWrite1h *float64 `yaml:"cache_write_1h"`
	Output       float64  `yaml:"output"`

	AudioInput       *float64 `yaml:"audio_input"`
	CachedAudioInput *float64 `yaml:"cached_audio_input"`
	AudioOutput      *float64 `yaml:"audio_output"`
	ImageInput       *float64 `yaml:"image_input"`
	CachedImageInput *float64 `yaml:"cached_image_input"`
	ImageOutput      *float64 `yaml:"image_output"`

	// Above is by the number of tokens that a prompt exceeds, as in "200k".
	Above map[string]Variant `yaml:"above"`
	// Tiers is by the tier or the speed in which a call runs, such as "batch", "priority" or "fast".
	Tiers map[string]Variant `yaml:"tiers"`
	// Regions has a factor for each region, such as "us".
	Regions map[string]float64 `yaml:"regions"`
	// Fees is what one use costs, by names such as "web_search".
	Fees map[string]float64 `yaml:"fees"`
}

// A Variant replaces a model's prices of tokens with Price. If that is nil, it multiplies them by Times.
type Variant struct {
	Times float64
	Price *Price
}

// tokens has the price of each kind that is given.
func (p *Price) tokens() [llmusage.Kinds]*float64 {
	return [...]*float64{
		llmusage.Input: &p.Input, llmusage.CachedInput: p.CachedInput, llmusage.CacheWrite: p.CacheWrite, llmusage.CacheWrite1h: p.CacheWrite1h,
		llmusage.AudioInput: p.AudioInput, llmusage.CachedAudioInput: p.CachedAudioInput, llmusage.ImageInput: p.ImageInput, llmusage.CachedImageInput: p.CachedImageInput,
		llmusage.TextOutput: &p.Output, llmusage.AudioOutput: p.AudioOutput, llmusage.ImageOutput: p.ImageOutput,
	}
}

const (
	maxPrices   = 10_000
	maxVariants = 32
	// maxFactor catches a percentage that has lost its sign.
	maxFactor     = 20
	examplePrice  = "{input: 5, output: 15}"
	examplePrices = "prices: {default: " + examplePrice + "}"
	writeAFactor  = "write the factor by which it multiplies the price, as in 0.5 for half, or 1.1 for 10% more"
)

// price wants both input and output, so that a forgotten one does not make those tokens free.
func (d *decoder) price(n *node, p *Price) {
	d.fields(n, reflect.ValueOf(p).Elem(), "a price")
	for _, name := range []string{"input", "output"} {
		if cursorAt(n).field(name).node == nil && !d.misspelt[n] {
			d.fail(n, "the price has no %s; write it as in %s, with 0 for what is free", name, examplePrice)
		}
	}
}

func (d *decoder) variant(n *node, v *Variant, name string) {
	if n.Kind == yamlfile.Map {
		v.Price = new(Price)
		d.price(n, v.Price)
	} else {
		scalar(d, n, name, &v.Times, parseFactor)
	}
}

// parserOfNumber is by the name of a field that holds a fraction.
func parserOfNumber(name string) func(string) (float64, error) {
	switch {
	case name == "regions":
		return parseFactor
	case name == "fees":
		return priceOf("one use costs, as in 0.01")
	case strings.HasSuffix(name, "input"), strings.HasSuffix(name, "output"), strings.HasPrefix(name, "cache"):
		return priceOf("a million tokens cost, as in 0.15")
	}
	return parseShare
}

// priceOf reads a number as a price list has it, so 3.125 is a fraction. A $ may come first.
func priceOf(what string) func(string) (float64, error) {
	return func(text string) (float64, error) {
		price, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimPrefix(text, "$")), 64)
		if err != nil {
			return 0, errors.New("write what " + what)
		}
		return price, nil
	}
}

// parseFactor takes no percentage, as 10% could mean a tenth of the price or a tenth more.
func parseFactor(text string) (float64, error) {
	factor, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New(writeAFactor)
	}
	return factor, nil
}

func (c *checker) prices(given map[string]Price, at cursor) *rule.Prices {
	if given == nil {
		return nil
	}
	if len(given) > maxPrices {
		c.fail(at, "there are over 10,000 prices; give models that cost the same one pattern, as in \"gpt-4o-mini*\"")
		return rule.NewPrices(nil)
	}
	listed, seen := make(map[string]rule.Price, len(given)), map[string]bool{}
	for _, e := range entries(given, at) {
		name := strings.TrimSpace(e.name)
		switch {
		case strings.Trim(name, "*") == "":
			c.fail(e.nameAt, "a price is for a model's name or a pattern, such as \"gpt-4o*\"; for all the rest, write default")
		case seen[strings.ToLower(name)]:
			c.fail(e.nameAt, "%.80q has a price already, since letter case makes no difference; keep one", name)
		}
		seen[strings.ToLower(name)] = true
		listed[name] = c.modelPrice(&e.value, e.at)
	}
	if !seen[rule.DefaultPrice] && !c.misspelt[at.node] {
		c.fail(at, "prices has no default, so a model that is not listed would be free; add one, as in default: %s", examplePrice)
	}
	return rule.NewPrices(listed)
}

func (c *checker) modelPrice(given *Price, at cursor) rule.Price {
	if len(given.Above)+len(given.Tiers)+len(given.Regions) > maxVariants {
		c.fail(at, "a price may have %d entries under above, tiers and regions together", maxVariants)
		return rule.Price{}
	}
	price := c.tokenPrices(given, at)
	price.Above = c.above(given, &price, at)
	price.Tiers, price.Regions, price.Fees = map[string]rule.Variant{}, map[string]int64{}, map[string]int64{}
	for _, e := range entries(given.Tiers, at.field("tiers")) {
		v := c.variant(e, &price)
		if own := e.value.Price; own != nil {
			if len(own.Above) == 0 && len(given.Above) > 0 && !c.misspelt[e.at.node] {
				c.fail(e.at, "%.40s has prices of its own, so it needs its own above as well; add that, or write a factor", e.name)
			}
			v.Own.Above = c.above(own, v.Own, e.at)
		}
		addTerm(c, price.Tiers, e.name, e.nameAt, v)
	}
	for _, e := range entries(given.Regions, at.field("regions")) {
		addTerm(c, price.Regions, e.name, e.nameAt, c.factor(e.value, e.at))
	}
	for _, e := range entries(given.Fees, at.field("fees")) {
		if !slices.Contains(llmusage.UseNames[:], e.name) {
			c.fail(e.nameAt, "there is no fee named %.40q; %s", e.name, words.Suggest(e.name, llmusage.UseNames[:]))
			continue
		}
		price.Fees[e.name] = c.millionths(e.value, e.at, e.name, "for one use")
	}
	return price
}

// addTerm adds a tier or a region under the name by which calls will look for it.
func addTerm[T any](c *checker, to map[string]T, written string, at cursor, value T) {
	name := llmusage.TermNamed(strings.TrimSpace(written))
	switch _, listed := to[name]; {
	case name == "":
		c.fail(at, "%.40q is the standard one, which has the model's own price; remove it", written)
	case listed:
		c.fail(at, "%.40q is listed already, as %s; keep one", written, name)
	default:
		to[name] = value
	}
}

func (c *checker) tokenPrices(given *Price, at cursor) (price rule.Price) {
	for i, amount := range given.tokens() {
		if kind := llmusage.Kind(i); amount != nil {
			price.Tokens[kind], price.Stated[kind] = c.millionths(*amount, at.field(kind.String()), kind.String(), "for a million tokens"), true
		} else {
			price.Tokens[kind] = price.Unstated(kind)
		}
	}
	return price
}

func (c *checker) above(given *Price, base *rule.Price, at cursor) (steps []rule.Variant) {
	for _, e := range entries(given.Above, at.field("above")) {
		step := c.variant(e, base)
		step.Over, _ = parseWhole[int64](e.name) // a mistake leaves it 0
		switch {
		case step.Over <= 0 || step.Over%llmusage.ContextStep != 0:
			c.fail(e.nameAt, "above %.40q: write a number of tokens in whole thousands, as in 200k", e.name)
		case slices.ContainsFunc(steps, func(other rule.Variant) bool { return other.Over == step.Over }):
			c.fail(e.nameAt, "above has %s already; keep one", quantity.Commas(step.Over))
		case step.Own != nil && len(e.value.Price.Above) > 0:
			c.fail(e.at.field("above"), "write each length beside the others, in one above")
		}
		steps = append(steps, step)
	}
	slices.SortFunc(steps, func(a, b rule.Variant) int { return cmp.Compare(a.Over, b.Over) })
	return steps
}

// variant wants each price that its base states, since neither that price nor a stand-in is likely to be right.
func (c *checker) variant(e entry[Variant], base *rule.Price) rule.Variant {
	given := e.value.Price
	if given == nil {
		return rule.Variant{Times: c.factor(e.value.Times, e.at)}
	}
	if len(given.Tiers)+len(given.Regions)+len(given.Fees) > 0 {
		c.fail(e.at, "%.40s takes only prices of tokens; put tiers, regions and fees beside the model's own input", e.name)
	}
	own := c.tokenPrices(given, e.at)
	var missing []string
	for kind := range llmusage.Kinds {
		if base.Stated[kind] && !own.Stated[kind] {
			missing = append(missing, kind.String())
		}
	}
	if missing != nil && !c.misspelt[e.at.node] {
		c.fail(e.at, "%.40s replaces all of the model's prices of tokens, so it needs %s too", e.name, words.List(missing, "and"))
	}
	return rule.Variant{Own: &own}
}

func (c *checker) factor(given float64, at cursor) int64 {
	n, err := quantity.Amount(given).Whole(true)
	if err != nil || given > maxFactor {
		c.fail(at, "%v is not a factor from 0 to %d with at most 6 digits after the point; %s", given, maxFactor, writeAFactor)
	}
	return n
}

func (c *checker) millionths(amount float64, at cursor, name, unit string) int64 {
	n, err := quantity.Amount(amount).Whole(true)
	if err != nil {
		c.fail(at, "%s %v, %s: %v", name, quantity.Amount(amount), unit, err)
	}
	return n
}
