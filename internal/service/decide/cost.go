package decide

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/request/llmusage"
	"github.com/stint/stint/internal/rules/spec"
)

// A cost is a number, or money as text such as "$0.25". A number is in the unit of the
// rules that the caller names for it. If it names none, the number is a count.
type cost struct {
	amount quantity.Amount
	money  bool
}

func (c *cost) UnmarshalJSON(data []byte) (err error) {
	var written string
	if json.Unmarshal(data, &written) != nil || !quantity.IsMoney(written) {
		return json.Unmarshal(data, &c.amount)
	}
	if c.amount, c.money, err = quantity.ParseAmount(written); err != nil {
		return fmt.Errorf("cost %.40q: %w", written, err)
	}
	return nil
}

// MarshalJSON lets an ending be passed to the server that holds its ticket.
func (c cost) MarshalJSON() ([]byte, error) {
	if c.money {
		return strconv.AppendQuote(nil, quantity.Literal(c.amount.RoundUp(true), true)), nil
	}
	return json.Marshal(c.amount)
}

// in is the cost as a count, or as money rounded up to a millionth.
func (c cost) in(money bool) (int64, error) {
	most := quantity.AmountOf(stint.MaxCount, money)
	if c.amount < 0 || c.amount > most {
		return 0, jsonapi.BadRequest("cost %.40s is not from 0 to %v; to give some back, use /v1/refund", c.amount.String(), most)
	}
	n := c.amount.RoundUp(money)
	if !money && quantity.Amount(n) != c.amount {
		return 0, jsonapi.BadRequest(`cost %.40s is a count here, so it must be whole; write money as in "$0.25"`, c.amount.String())
	}
	return n, nil
}

// under is the cost in the unit of a rule.
func (c cost) under(p *spec.Checked, name string) (n int64, money bool, err error) {
	r, err := p.Rule(name)
	if err != nil {
		return 0, false, err
	}
	if c.money && !r.Money {
		return 0, false, jsonapi.BadRequest("the cost is money, and rule %q is a count; give that rule a cost of its own", name)
	}
	n, err = c.in(r.Money)
	return n, r.Money, err
}

// readCosts checks the costs of an ending. A null is a cost that is not known.
func readCosts(p *spec.Checked, given map[string]*cost) (map[string]int64, error) {
	if len(given) > maxRules {
		return nil, jsonapi.BadRequest("costs names %d rules, and may name %d", len(given), maxRules)
	}
	costs := make(map[string]int64, len(given))
	for name, value := range given {
		if value == nil {
			continue
		}
		n, _, err := value.under(p, name)
		if err != nil {
			return nil, err
		}
		costs[name] = n
	}
	return costs, nil
}

// A usage is what a call to a language model used, or may use.
type usage struct {
	Model            string           `json:"model"`
	Tier             string           `json:"tier,omitempty"`
	Region           string           `json:"region,omitempty"`
	Input            int64            `json:"input"`
	CachedInput      int64            `json:"cached_input"`
	CacheWrite       int64            `json:"cache_write"`
	CacheWrite1h     int64            `json:"cache_write_1h"`
	Output           int64            `json:"output"`
	AudioInput       int64            `json:"audio_input,omitempty"`
	CachedAudioInput int64            `json:"cached_audio_input,omitempty"`
	AudioOutput      int64            `json:"audio_output,omitempty"`
	ImageInput       int64            `json:"image_input,omitempty"`
	CachedImageInput int64            `json:"cached_image_input,omitempty"`
	ImageOutput      int64            `json:"image_output,omitempty"`
	Uses             map[string]int64 `json:"uses,omitempty"`
}

func (u *usage) read() (*stint.ModelUsage, error) {
	if u == nil {
		return nil, nil
	}
	counts := slices.AppendSeq([]int64{
		u.Input, u.CachedInput, u.CacheWrite, u.CacheWrite1h, u.Output,
		u.AudioInput, u.CachedAudioInput, u.AudioOutput, u.ImageInput, u.CachedImageInput, u.ImageOutput,
	}, maps.Values(u.Uses))
	if slices.Min(counts) < 0 || slices.Max(counts) > stint.MaxCount {
		return nil, jsonapi.BadRequest("usage counts uses, and each kind in tokens from 0 to %d", int64(stint.MaxCount))
	}
	uses, unknown := llmusage.UsesNamed(u.Uses)
	if unknown != "" {
		return nil, jsonapi.BadRequest("usage has no use named %.40q; %s", unknown, words.Suggest(unknown, llmusage.UseNames[:]))
	}
	return &stint.ModelUsage{
		Model: u.Model, Tier: u.Tier, Region: u.Region, Uses: uses.Public(),
		Input: u.Input, CachedInput: u.CachedInput, CacheWrite: u.CacheWrite, CacheWrite1h: u.CacheWrite1h, Output: u.Output,
		AudioInput: u.AudioInput, CachedAudioInput: u.CachedAudioInput, AudioOutput: u.AudioOutput,
		ImageInput: u.ImageInput, CachedImageInput: u.CachedImageInput, ImageOutput: u.ImageOutput,
	}, nil
}

// settleMoney gives an ending's one cost to the ticket's rules in money, if it is money. If it is a count
// that leaves one of them with no true cost, the call is refused: the rule would bill its estimate in silence.
func (e *endBody) settleMoney(rules []string, outcome *stint.Outcome) error {
	if e.Cost == nil {
		return nil
	}
	n, err := e.Cost.in(e.Cost.money)
	switch {
	case err != nil:
		return err
	case e.Cost.money && len(rules) == 0:
		return jsonapi.BadRequest("the cost is money, and the ticket has no rule in money to settle")
	case !e.Cost.money:
		outcome.Cost, outcome.HasCost = n, true
	}
	for _, name := range rules {
		switch _, given := (*outcome.Costs)[name]; {
		case given:
		case e.Cost.money:
			(*outcome.Costs)[name] = n
		case e.Usage == nil:
			return jsonapi.BadRequest(`cost is a count, and rule %q is in money; give the model's usage, or the rule's own cost, as in "costs": {%[1]q: 0.25}`, name)
		}
	}
	return nil
}
