package spec

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/core/yamlfile"
	"github.com/stint/stint/internal/request/bodyfield"
	"github.com/stint/stint/internal/request/clientaddr"
)

// failureModes spells each [stint.FailureMode].
var failureModes = []string{"share", "allow", "refuse"}

// special decodes the types that have a spelling of their own, and reports false for any other.
func (d *decoder) special(n *node, into any, name string) bool {
	switch v := into.(type) {
	case *string:
		*v, _ = d.text(n, name)
	case *bool:
		scalar(d, n, name, v, parseBool)
	case *int:
		scalar(d, n, name, v, parsePositive[int])
	case *int64:
		scalar(d, n, name, v, parseAmount)
	case **int:
		*v = new(int)
		scalar(d, n, name, *v, parseWhole[int])
	case *float64:
		scalar(d, n, name, v, parserOfNumber(name))
	case *Variant:
		d.variant(n, v, name)
	case *Price:
		d.price(n, v)
	case *Rule:
		d.fields(n, reflect.ValueOf(v).Elem(), name)
		d.units(n, v.Rate)
	case *Size:
		scalar(d, n, name, v, parseSize)
	case *time.Duration:
		scalar(d, n, name, v, quantity.Duration)
	case **time.Location:
		scalar(d, n, name, v, parseTimezone)
	case *stint.Algorithm:
		text, _ := d.text(n, name)
		*v = stint.Algorithm(normalWord(text))
	case *stint.FailureMode:
		scalar(d, n, name, v, func(text string) (stint.FailureMode, error) {
			i, err := choose(text, failureModes...)
			return stint.FailureMode(i), err
		})
	case *stint.Rate:
		d.rate(n, name, v)
	case *[]netip.Prefix:
		d.ranges(n, name, v)
	case *Allowance:
		d.allowance(n, v)
	case *Upstream:
		d.upstream(n, v)
	case *HeaderValue:
		d.headerValue(n, v)
	case *Cost:
		d.cost(n, v)
	case **Overload:
		*v = d.overload(n)
	case **Breaker:
		if n.Kind != yamlfile.Scalar {
			return false
		}
		var on bool // as in "breaker: true"
		scalar(d, n, name, &on, parseBool)
		if on {
			*v = new(Breaker)
		}
	default:
		return false
	}
	return true
}

func (d *decoder) text(n *node, name string) (text string, ok bool) {
	switch {
	case n.Kind == yamlfile.Map && name == "by":
		d.fail(n, "by takes words such as header:X-Tenant, with no braces and no space after the colon")
	case n.Kind == yamlfile.List || n.Kind == yamlfile.Map:
		d.fail(n, "%s takes one plain value here; put text that has { [ or a colon and a space in quotes", name)
	case strings.TrimSpace(n.Text) == "":
		d.fail(n, "%s is empty; give it a value, or remove it", name)
	default:
		return strings.TrimSpace(n.Text), true
	}
	return "", false
}

// scalar decodes one plain value, and leaves into as it is at a mistake.
func scalar[T any](d *decoder, n *node, name string, into *T, parse func(string) (T, error)) {
	text, ok := d.text(n, name)
	if !ok {
		return
	}
	if value, err := parse(text); err != nil {
		d.fail(n, "%s %.80q: %v", name, text, err)
	} else {
		*into = value
	}
}

func (d *decoder) rate(n *node, name string, into *stint.Rate) {
	*into = stint.PerSecond(1) // at a mistake, so that the rule is not also said to have no rate
	text, ok := d.text(n, name)
	if !ok {
		return
	}
	if rate, err := stint.ParseRate(text); err != nil {
		d.fail(n, "%v", err)
	} else {
		*into = rate
	}
}

func (d *decoder) ranges(n *node, name string, into *[]netip.Prefix) {
	for _, item := range n.List() {
		if text, ok := d.text(item, name); ok {
			ranges, err := clientaddr.ParseRanges(text)
			if err != nil {
				d.fail(item, "%s: %v", name, err)
			}
			*into = append(*into, ranges...)
		}
	}
}

func (d *decoder) allowance(n *node, a *Allowance) {
	switch _, notNumber := quantity.Number(n.Text); {
	case n.Kind == yamlfile.Map:
		d.fields(n, reflect.ValueOf(a).Elem(), "")
		d.units(n, a.Rate)
	case strings.EqualFold(n.Text, "unlimited"):
		a.Unlimited = true
	case notNumber == nil:
		d.special(n, &a.Concurrency, "concurrency")
	default:
		d.rate(n, "rate", &a.Rate)
	}
}

func (d *decoder) cost(n *node, c *Cost) {
	switch {
	case n.Kind != yamlfile.Scalar:
		c.Reserve = 1
		d.fields(n, reflect.ValueOf(c).Elem(), "cost")
	case strings.EqualFold(n.Text, "llm"):
		c.LLM = true
	case looksLikeNumber(n) || quantity.IsMoney(n.Text):
		d.special(n, &c.Fixed, "cost")
	default:
		d.fail(n, "cost %.40q: use a number, llm, or a reservation as in %s", n.Text, exampleCost)
	}
}

// overload takes the limit alone, as in "overload: adaptive", or with the other fields.
func (d *decoder) overload(n *node) *Overload {
	o, limit := new(Overload), n
	if n.Kind != yamlfile.Scalar {
		limit = cursorAt(n).field("limit").node
		rest := *n
		rest.Fields = slices.DeleteFunc(slices.Clone(n.Fields), func(f yamlfile.Field) bool { return f.Value == limit && f.Key.Text == "limit" })
		d.fields(&rest, reflect.ValueOf(o).Elem(), "overload")
	}
	if limit != nil && looksLikeNumber(limit) {
		d.special(limit, &o.Limit, "limit")
	} else if limit != nil {
		scalar(d, limit, "overload", &o.Vegas, func(text string) (bool, error) {
			i, err := choose(text, "adaptive", "vegas")
			return i == 1, err
		})
	}
	return o
}

func looksLikeNumber(n *node) bool { return strings.IndexAny(n.Text, "+-.0123456789") == 0 }

// normalWord reads Token Bucket and token_bucket as token-bucket.
func normalWord(text string) string {
	return strings.NewReplacer("_", "-", " ", "-").Replace(strings.ToLower(text))
}

// choose returns the position of text among options.
func choose(text string, options ...string) (int, error) {
	i := slices.Index(options, normalWord(text))
	if i < 0 {
		return 0, errors.New(words.Suggest(text, options))
	}
	return i, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, errors.New("use true or false")
}

func parseWhole[T int | int64](text string) (T, error) {
	number, err := quantity.Number(text)
	switch {
	case err != nil:
		return 0, err
	case !number.IsInt():
		return 0, errors.New("use a whole number")
	case !number.Num().IsInt64() || int64(T(number.Num().Int64())) != number.Num().Int64():
		return 0, errors.New("the number is too large")
	}
	return T(number.Num().Int64()), nil
}

// parsePositive is for a field in which 0 would read as left out.
func parsePositive[T int | int64](text string) (T, error) {
	n, err := parseWhole[T](text)
	if err == nil && n == 0 {
		err = errors.New("use a whole number above 0, or remove it for the default")
	}
	return n, err
}

var errShare = errors.New("use a share above 0 and up to 1, as in 0.5 or 50%")

// parseShare reads a part of a whole, as 0.5 or 50%.
func parseShare(text string) (float64, error) {
	digits, percent := strings.CutSuffix(text, "%")
	number, err := quantity.Number(digits)
	if err != nil {
		return 0, err
	}
	share, _ := number.Float64()
	if percent {
		share /= 100
	}
	if share == 0 {
		return 0, errShare
	}
	return share, nil
}

var (
	sizeShape = regexp.MustCompile(`^0*([1-9]\d{0,8}) ?(?:([km])i?)?b?$`)
	errSize   = fmt.Errorf("use a size up to %d MiB, as in 64KiB", bodyfield.MaxLimit>>20)
)

// parseSize reads a number of bytes, in which a kilobyte is 1,024.
func parseSize(text string) (Size, error) {
	parts := sizeShape.FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return 0, errSize
	}
	n, _ := strconv.Atoi(parts[1]) // the shape is all digits
	return Size(n) << map[string]int{"k": 10, "m": 20}[parts[2]], nil
}

var errTimezone = errors.New("use a name from the tz database, such as Europe/Berlin or UTC")

func parseTimezone(text string) (*time.Location, error) {
	zone, err := time.LoadLocation(text)
	if err != nil {
		return nil, errTimezone
	}
	return zone, nil
}
