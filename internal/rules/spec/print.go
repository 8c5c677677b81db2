package spec

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/quantity"
)

// Print writes a spec as a policy file that [Parse] reads back as the same spec.
// Like the decoder, it goes by the fields' types and tags. Each field of a
// section or a rule has a line of its own, and whatever is below it shares that line.
func Print(s *Spec) ([]byte, error) {
	root := encode(reflect.ValueOf(*s))
	for _, section := range root.Content {
		lines := section.Content
		if section.Kind == yaml.SequenceNode && len(lines) > 0 && lines[0].Kind == yaml.MappingNode {
			lines = nil
			for _, item := range section.Content {
				lines = append(lines, item.Content...)
			}
		}
		for _, value := range lines {
			if value.Kind != yaml.ScalarNode {
				value.Style = yaml.FlowStyle
			}
		}
	}
	var out bytes.Buffer
	dumper, err := yaml.NewDumper(&out, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err == nil {
		err = dumper.Dump(root)
	}
	if err == nil {
		err = dumper.Close()
	}
	// A no-break space stands only in double quotes. Unescaped, the reader might take it for layout.
	return bytes.ReplaceAll(out.Bytes(), []byte("\u00a0"), []byte(`\_`)), err
}

func encode(v reflect.Value) *yaml.Node {
	if n := encodeSpecial(v.Interface()); n != nil {
		return n
	}
	switch v.Kind() {
	case reflect.Pointer:
		return encode(v.Elem())
	case reflect.String:
		return quotable(v.String())
	case reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v.Seq2() {
			list.Content = append(list.Content, encode(item))
		}
		if item := v.Type().Elem(); v.Len() == 1 && item != reflect.TypeFor[Rule]() && item != reflect.TypeFor[Upstream]() {
			return list.Content[0]
		}
		return list
	case reflect.Map:
		entries, keys := &yaml.Node{Kind: yaml.MappingNode}, v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			entries.Content = append(entries.Content, encode(key), encode(v.MapIndex(key)))
		}
		return entries
	case reflect.Struct:
		return encodeFields(v)
	default:
		return plain(fmt.Sprint(v.Interface()))
	}
}

func encodeFields(v reflect.Value) *yaml.Node {
	fields := &yaml.Node{Kind: yaml.MappingNode}
	for i := range v.NumField() {
		if v.Field(i).IsZero() {
			continue
		}
		if tag := v.Type().Field(i).Tag.Get("yaml"); tag != "" {
			fields.Content = append(fields.Content, plain(tag), encode(v.Field(i)))
		}
	}
	if rate := v.FieldByName("Rate"); rate.IsValid() && rate.Interface().(stint.Rate).Money {
		spellMoney(fields)
	}
	return fields
}

// spellMoney rewrites the millionths in a rule or an allowance whose rate is money.
func spellMoney(fields *yaml.Node) {
	for pair := range slices.Chunk(fields.Content, 2) {
		if !slices.Contains([]string{"burst", "cost", "reserve"}, pair[0].Value) {
			continue
		}
		if n, err := strconv.ParseInt(pair[1].Value, 10, 64); err == nil {
			pair[1].Value = quantity.Literal(n, true)
		}
		spellMoney(pair[1])
	}
}

// encodeSpecial writes the types that have a spelling of their own, and gives nil for any other.
func encodeSpecial(value any) *yaml.Node {
	switch v := value.(type) {
	case float64:
		return plain(strconv.FormatFloat(v, 'f', -1, 64))
	case stint.FailureMode:
		return plain(failureModes[v])
	case stint.Rate, time.Duration, *time.Location, netip.Prefix:
		return quotable(fmt.Sprint(v))
	case Allowance:
		switch {
		case v.Unlimited:
			return plain("unlimited")
		case v.Concurrency != nil:
			return plain(strconv.Itoa(*v.Concurrency))
		case v.Burst == 0:
			return encodeSpecial(v.Rate)
		}
	case Cost:
		switch {
		case v.LLM:
			return plain("llm")
		case v.Fixed != 0:
			return plain(strconv.FormatInt(v.Fixed, 10))
		}
	case Price: // a price of 0 is not one that is left out
		fields := []*yaml.Node{plain("input"), encodeSpecial(v.Input), plain("output"), encodeSpecial(v.Output)}
		v.Input, v.Output = 0, 0
		return &yaml.Node{Kind: yaml.MappingNode, Content: append(fields, encodeFields(reflect.ValueOf(v)).Content...)}
	case Variant:
		if v.Price != nil {
			return encodeSpecial(*v.Price)
		}
		return encodeSpecial(v.Times)
	case Upstream:
		return encodeUpstream(v)
	case HeaderValue:
		if v.Text != "" {
			return quotable(v.Text)
		}
	case Overload:
		fields := encodeFields(reflect.ValueOf(v))
		if v.Vegas {
			fields.Content = append(fields.Content, plain("limit"), plain("vegas"))
		}
		return fields
	}
	return nil
}

func plain(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

// quotable is text that gets quotes if it would read as anything else.
func quotable(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) { // so that it is escaped
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
