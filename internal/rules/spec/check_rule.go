package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/pathmatch"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/rule"
)

const (
	maxMessage        = 2048
	defaultLongestBan = 24 * time.Hour
	// maxExactStrikes is the most refusals that a ban counts one by one.
	maxExactStrikes = 1000
)

var (
	nameShape   = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_./ -]*$`)
	waitBlank   = regexp.MustCompile(`(?i)\$?\{+ *retry.?after *\}+`)
	statusShape = regexp.MustCompile(`^(?:([1-5])xx|([1-5]\d\d)(?: ?- ?([1-5]\d\d))?)$`)
)

// Check validates a rule that stands outside a policy, as a temporary limit does.
// Its name may be one that no policy's rule can have.
func (given Rule) Check() (*rule.Rule, error) {
	c := new(checker)
	r := c.rule(&given, unplaced, false)
	return r, firstMistake(&c.mistakes)
}

func (c *checker) rule(given *Rule, at cursor, ietf bool) *rule.Rule {
	r := &rule.Rule{At: at.place, Name: given.Name, Money: given.Rate.Money, When: c.matches(given.Match, at.field("match"), "match", match.Restricting)}
	r.Patterns = r.When.Patterns()
	r.Listed = slices.Contains(r.When.Fields(), match.Field{Kind: match.AttrList})
	if given.Match != nil && len(given.Match) == 0 {
		c.fail(at.field("match"), "match is an empty list; give it a value, or remove it to match every request")
	}
	if !c.misspelt[at.node] {
		c.required(given, at)
	}
	c.precedence(given, at, r)
	if given.Unlimited {
		c.unlimited(given, at, r)
		return r
	}
	c.by(given, at, r)
	r.Count = c.count(given.Count, at.field("count"))
	r.Cost = c.cost(given.Cost, at)
	c.allowances(given, at, r)
	r.Meter = c.meter(given, at, r)
	r.Ban = c.ban(given.Ban, at.field("ban"), r)
	r.Answer = c.answer(given, at, ietf)
	return r
}

func (c *checker) required(given *Rule, at cursor) {
	if given.Name == "" && at.field("name").node == nil {
		c.fail(at, "the rule has no name; usage is kept under it, so add one, as in name: api")
	}
	if given.Unlimited {
		return
	}
	if given.By == nil {
		c.fail(at, "the rule does not say who is counted; add by: ip for each address, by: user for each user, or by: global for all together")
	}
	if given.Rate == (stint.Rate{}) && given.Concurrency == nil {
		c.fail(at, "the rule has no limit; add one, as in rate: 100/min or concurrency: 4")
	}
}

func (c *checker) ruleName(name string, at cursor) {
	switch {
	case name == "":
	case len(name) > 64 || !nameShape.MatchString(name):
		c.fail(at, "name %.80q: it goes into headers and metrics, so use up to 64 bytes of letters, digits, spaces and _ . / -", name)
	case name == rule.Block || name == rule.Preflight || name == rule.Temporary:
		c.fail(at, "name %q: Stint reports its own refusals under that name; choose another", name)
	}
}

// by checks who is counted, and the size of an address range.
func (c *checker) by(given *Rule, at cursor, r *rule.Rule) {
	c.each(given.By, at.field("by"), "by", func(text string) error {
		f, err := match.ParseBy(text)
		switch {
		case err != nil:
			return err
		case slices.Contains(r.By, f):
			return errors.New("it is in the list twice; remove one")
		case len(r.By) == rule.MaxParts:
			return fmt.Errorf("a key has at most %d parts; use fewer", rule.MaxParts)
		case f.Kind == match.Global && len(given.By) > 1:
			return errors.New("it counts all callers together, so it stands alone; remove it or the rest")
		case f.Kind == match.Path && !slices.ContainsFunc(r.Patterns, func(p *pathmatch.Pattern) bool { return p.Has(f.Name) }):
			return fmt.Errorf(`no path of the rule has that segment; match one such as "/users/{%s}"`, f.Name)
		}
		r.By = append(r.By, f)
		if f.Kind == match.Route || f.Kind == match.Path {
			r.Routes = match.TreeOf(r.Patterns)
		}
		return nil
	})
	c.within(at, "ipv4_prefix", int64(given.IPv4Prefix), 1, 32)
	c.within(at, "ipv6_prefix", int64(given.IPv6Prefix), 1, 128)
	r.Subnet = rule.Subnet{V4: cmp.Or(given.IPv4Prefix, rule.OneCaller.V4), V6: cmp.Or(given.IPv6Prefix, rule.OneCaller.V6)}
}

func (c *checker) count(given *Count, at cursor) *rule.Count {
	if given == nil {
		return nil
	}
	if given.Status == nil && given.Header == nil && !c.faulty[at.node] {
		c.fail(at, "count names no status; write it as in %s", exampleCount)
	}
	var set rule.Statuses
	c.each(given.Status, at.field("status"), "status", func(text string) error {
		parts := statusShape.FindStringSubmatch(strings.ToLower(text))
		if parts == nil || parts[3] != "" && parts[3] < parts[2] {
			return errors.New("write a status, a class or a range, or a list as in [401, 5xx, 402-404]")
		}
		from, _ := strconv.Atoi(cmp.Or(parts[2], parts[1]+"00")) // the shape is all digits
		to, _ := strconv.Atoi(cmp.Or(parts[3], parts[2], parts[1]+"99"))
		set = append(set, [2]int{from, to})
		return nil
	})
	count := &rule.Count{Statuses: set}
	if given.Header != nil {
		count.Headers = c.match(&Match{Header: given.Header}, at, "count", match.Restricting).Conditions
	}
	return count
}

func (c *checker) cost(given Cost, at cursor) rule.Cost {
	c.within(at, "cost", given.Fixed, 1, stint.MaxCount)
	at = at.field("cost")
	c.within(at, "reserve", given.Reserve, 1, stint.MaxCount)
	switch {
	case given == Cost{Fixed: given.Fixed}:
		return rule.Cost{Kind: rule.Fixed, Amount: cmp.Or(given.Fixed, 1)}
	case given == Cost{LLM: true}:
		return rule.Cost{Kind: rule.LLM}
	case given.Fixed != 0 || given.LLM:
		c.fail(at, "a cost is fixed, or llm, or a reservation; keep one")
	}
	return rule.Cost{Kind: rule.Reserved, Amount: cmp.Or(given.Reserve, 1), Header: c.headerName(at, "header", given.Header)}
}

func (c *checker) answer(given *Rule, at cursor, ietf bool) *stint.Answer {
	c.within(at, "status", int64(given.Status), 400, 599)
	if len(given.Message) > maxMessage {
		c.fail(at.field("message"), "the message is over %d bytes; shorten it", maxMessage)
	}
	for _, blank := range waitBlank.FindAllString(given.Message, -1) {
		if blank != "{retryAfter}" {
			c.fail(at.field("message"), "the message would show %.40q as it is; write {retryAfter} for the seconds to wait", blank)
		}
	}
	if given.Status == 0 && given.Message == "" && !given.HideRemaining && !ietf {
		return nil
	}
	return &stint.Answer{Status: given.Status, Message: given.Message, HideRemaining: given.HideRemaining, IETF: ietf}
}

func (c *checker) ban(given *Ban, at cursor, r *rule.Rule) *rule.Ban {
	if given == nil {
		return nil
	}
	c.counted(given.After, at.field("after"), "refusals")
	c.duration(at, "for", given.For)
	c.duration(at, "max", given.Max)
	ban := &rule.Ban{
		Strikes: stint.SlidingLog(cmp.Or(r.Name, "unnamed"), given.After),
		First:   given.For, Longest: cmp.Or(given.Max, max(given.For, defaultLongestBan)),
	}
	if given.After.Count > maxExactStrikes {
		ban.Strikes = stint.SlidingWindow(ban.Strikes.Name(), given.After)
	}
	switch {
	case c.faulty[at.node]:
	case given.After == stint.Rate{} || given.For <= 0:
		c.fail(at, "a ban needs after, a rate of refusals, and for, a time, as in %s", exampleBan)
	case given.After.Count == 0:
		c.fail(at.field("after"), "a ban comes after at least 1 refusal; to refuse everyone, use block")
	case ban.Longest < ban.First:
		c.fail(at.field("max"), "max is shorter than for; lengthen it, or remove it")
	case len(r.By) > 0 && r.Shared():
		c.fail(at, "with by: %s a ban would shut out every caller; remove it, or count by ip or user", strings.Join(match.Spell(r.By), ", "))
	case r.Over == rule.Degrade:
		c.fail(at, "a rule that degrades never refuses, so it would never ban; remove the ban or over: degrade")
	default:
		c.limitMistakes(ban.Strikes, at.field("after"))
	}
	return ban
}
