package rule

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/match"
)

// A key is its own label: safe to store and to show, and never the same for two
// different lists of values. Its parts are joined by commas, and each is one of
//
//	u_42             a plain value
//	"a, b"           any other, quoted as in Go
//	#3fa9…           the digest of a secret or of a long value
//	ip:192.0.2.1     the address, for a part that the request lacks
const (
	// MissingPrefix starts the part that stands in for a missing value.
	MissingPrefix = "ip:"
	// AmbiguousKey is shared by all requests with too many values to count each.
	AmbiguousKey = "(ambiguous)"
	// MaxParts is the most fields that a rule counts by.
	MaxParts = 6

	globalKey  = "global"
	maxPartLen = 128
)

// A Subnet is the size of the address range that a rule counts as one caller.
type Subnet struct{ V4, V6 int }

// OneCaller is the default [Subnet].
var OneCaller = Subnet{clientaddr.BitsV4, clientaddr.BitsV6}

func (s Subnet) key(addr netip.Addr) string {
	var buf [48]byte
	return string(clientaddr.AppendKey(buf[:0], addr, s.V4, s.V6))
}

// Keys returns what the rule counts a request under, reusing a slice. That is
// one key, unless a field comes with several values: a backend might use any, so
// each is counted. If a body field has no one value, v.Unclear says why.
func (r *Rule) Keys(keys []string, v *match.View) []string {
	keys, v.Unclear = append(keys[:0], ""), nil
	if len(r.By) == 1 && r.By[0].Kind <= match.IP { // the usual case, cut short: see BenchmarkAdmit
		keys[0] = r.ownPart(v, r.By[0].Kind)
		return keys
	}
	var room [1]string
	for i, f := range r.By {
		parts := r.parts(room[:0], v, f)
		count := len(keys)
		if count*len(parts) > match.MaxValues || v.Unclear != nil {
			return append(keys[:0], AmbiguousKey)
		}
		for j := range count {
			for _, part := range parts[1:] {
				keys = append(keys, joinPart(keys[j], part, i))
			}
			keys[j] = joinPart(keys[j], parts[0], i)
		}
	}
	return keys
}

// parts appends a part for each value that a request has for a field, and at least one.
func (r *Rule) parts(parts []string, v *match.View, f match.Field) []string {
	switch f.Kind {
	case match.Global, match.IP:
		return append(parts, r.ownPart(v, f.Kind))
	case match.Route, match.Path:
		if value := f.Normal(r.fromPath(v, f)); value != "" {
			parts = append(parts, part(f, value))
		}
	case match.Attr:
		if value, ok := v.Attr(f); ok {
			parts = append(parts, part(f, value))
		}
	default:
		values, _ := v.Values(f)
		for _, value := range values {
			parts = append(parts, part(f, value))
		}
	}
	if len(parts) == 0 {
		parts = append(parts, MissingPrefix+r.ownPart(v, match.IP))
	}
	return parts
}

// ownPart is the part for global or ip, which no request lacks.
func (r *Rule) ownPart(v *match.View, kind match.Kind) string {
	switch {
	case kind == match.Global:
		return globalKey
	case r.Subnet == OneCaller:
		return v.ClientKey()
	}
	return r.Subnet.key(v.Client)
}

// fromPath returns a named segment, or the route: the first of the rule's
// patterns that the path reaches, and without one the path itself. If the rule
// lists both /report and /report.pdf, they are two routes, in either order.
func (r *Rule) fromPath(v *match.View, f match.Field) string {
	path := v.ReadPath()
	var room [16]int
	near := r.Routes.Find(room[:0], path)
	slices.Sort(near)
	for i, position := range near {
		pattern := r.Patterns[position]
		switch value, ok := pattern.Value(path, f.Name); {
		case ok && f.Kind == match.Route:
			for _, position := range near[i+1:] {
				if later := r.Patterns[position]; later.AddsSuffixTo(pattern) && later.Reaches(path) {
					pattern = later
				}
			}
			return pattern.String()
		case value != "":
			return value
		}
	}
	if f.Kind == match.Route {
		return path.Normal()
	}
	return ""
}

// CountsAddress reports whether the caller's address is a part of one of the rule's keys.
func (r *Rule) CountsAddress(key string) bool {
	return slices.Contains(r.By, match.Field{Kind: match.IP}) || strings.Contains(key, MissingPrefix)
}

// part spells one value as part of a key.
func part(f match.Field, value string) string {
	switch {
	case f.Secrecy != match.Public || len(value) > maxPartLen:
		return match.Mask(value)
	case f.Kind == match.Method && value == "HEAD":
		return "GET"
	case isPlain(value):
		return value
	}
	if quoted := strconv.Quote(value); len(quoted) <= maxPartLen {
		return quoted
	}
	return match.Mask(value)
}

func isPlain(value string) bool {
	for i := range len(value) {
		if c := value[i]; c <= ' ' || c > '~' || c == ',' || c == '"' {
			return false
		}
	}
	return value != "" && value[0] != '#' && value[0] != '(' && !strings.HasPrefix(value, MissingPrefix)
}

func joinPart(key, part string, position int) string {
	if position == 0 {
		return part
	}
	return key + "," + part
}

// cutPart splits the first part off a key.
func cutPart(key string) (part, rest string) {
	key = strings.TrimSpace(key)
	quoted := ""
	if strings.HasPrefix(key, `"`) {
		quoted, _ = strconv.QuotedPrefix(key) // a stray quote is just text
	}
	tail, rest, _ := strings.Cut(key[len(quoted):], ",")
	return strings.TrimSpace(key[:len(quoted)+len(tail)]), rest
}

// customer is the position in By of the part that an override may name alone:
// the first verified identity among several parts. It is -1 if there is none.
func (r *Rule) customer() int {
	if len(r.By) == 1 {
		return -1
	}
	return slices.IndexFunc(r.By, match.Field.Identifies)
}

func (r *Rule) customerIn(key string) (part string) {
	for range r.customer() + 1 {
		part, key = cutPart(key)
	}
	return part
}
