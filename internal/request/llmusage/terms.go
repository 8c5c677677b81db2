package llmusage

import (
	"cmp"
	"strings"
)

// BatchTier is the tier of every call in a batch.
const BatchTier = "batch"

const maxTerm = 32

// TermNamed spells a tier or a region as a policy does. It is empty for any provider's word for the standard one.
func TermNamed(name string) string {
	name = strings.Map(func(c rune) rune {
		if c < 128 && (classOf[c] == ofBase64 || c == '.') {
			return c
		}
		return '_'
	}, strings.ToLower(name[:min(len(name), maxTerm)]))
	switch name = strings.TrimPrefix(name, "on_demand_"); name { // Vertex AI's, as in ON_DEMAND_FLEX
	case "auto", "default", "standard", "standard_only", "on_demand", "global", "not_available", "unspecified", "traffic_type_unspecified", "null":
		return ""
	}
	return name
}

// MayCostMore reports whether a tier could be dearer than the standard one. Those that are known not to be are slower, or paid for in advance.
func MayCostMore(tier string) bool {
	switch tier {
	case "", BatchTier, "flex", "deferred", "offpeak", "scale", "reserved", "provisioned_throughput":
		return false
	}
	return true
}

// A term is one of the things that a request asks for, and a response states, about how the model is run.
type term uint8

const (
	tierTerm term = iota
	speedTerm
	regionTerm
)

// termsInHeaders are in a request or a response.
var termsInHeaders = map[string]term{
	"X-Amzn-Bedrock-Service-Tier": tierTerm, "X-Gemini-Service-Tier": tierTerm, "X-Vertex-Ai-Llm-Shared-Request-Type": tierTerm,
	"X-Amzn-Bedrock-Performanceconfig-Latency": speedTerm,
}

// terms has what was said of each term, if anything.
type terms [regionTerm + 1]struct {
	name string
	said bool
}

// state takes a response's word, of which the last counts.
func (t *terms) state(which term, word []byte) {
	if string(word) == "default" { // spares each event of a chat stream an allocation
		t[which].name, t[which].said = "", true
	} else if string(word) != "auto" && string(word) != t[which].name {
		t[which].name, t[which].said = TermNamed(string(word)), true
	}
}

// ask takes a request's word. Servers differ on which of two counts, so a dear one wins, and two dear ones make a name that has no price.
func (t *terms) ask(which term, word string) {
	name, before := TermNamed(word), t[which].name
	switch {
	case MayCostMore(before) && MayCostMore(name) && name != before:
		name = TermNamed(before + "+" + name)
	case MayCostMore(before):
		return
	}
	t[which].name, t[which].said = name, true
}

// or fills in what was not said.
func (t terms) or(other terms) terms {
	for i := range t {
		if !t[i].said {
			t[i] = other[i]
		}
	}
	return t
}

// applyTo counts a speed as a tier, since providers sell it in place of one.
func (t terms) applyTo(u *Usage) {
	u.Tier, u.Region = cmp.Or(t[speedTerm].name, t[tierTerm].name), t[regionTerm].name
}

var inABatch = terms{tierTerm: {BatchTier, true}}
