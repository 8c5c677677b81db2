package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/stint/stint/internal/core/quantity"
	"github.com/stint/stint/internal/core/words"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/internal/rules/match"
	"github.com/stint/stint/internal/rules/spec"
)

// Settings describes all of a policy but its rules.
func Settings(p *spec.Checked) (list []Setting) {
	add := func(name, summary string, needs Needs) {
		list = append(list, Setting{Name: name, Summary: summary, Needs: needs, at: p.Places[name]})
	}
	addMatches := func(name, prefix string, matches match.List) {
		for _, m := range matches {
			fields := match.List{m}.Fields()
			list = append(list, Setting{Name: name, Summary: prefix + m.String(), Needs: NeedsOf(p, fields), Reads: reads(fields), at: m.At})
		}
	}
	if len(p.Trusted) > 0 {
		add("trusted_proxies", cmp.Or(p.Identity.ClientHeader, clientaddr.Header)+" is believed from "+someOf(p.Trusted), 0)
	} else if p.Identity.ClientHeader != "" {
		add("client_ip_header", p.Identity.ClientHeader+" is believed only from trusted proxies, and the policy lists none", 0)
	}
	if sources := sourcesOf(&p.Identity); len(sources) > 0 {
		add("identity", "from "+words.List(sources, "or"), 0)
	}
	if p.Prices != nil {
		names := slices.Sorted(maps.Keys(p.Prices.Listed))
		for _, name := range names[:min(len(names), maxListed)] {
			add("prices", name+": "+p.Prices.Listed[name].String(), 0)
		}
		if len(names) > maxListed {
			add("prices", "and "+quantity.Commas(len(names)-maxListed)+" more", 0)
		}
	}
	addMatches("block", "", p.Block)
	addMatches("exempt", "", p.Exempt)
	if p.Breaker != nil {
		add("breaker", "refuses at once while the upstream is failing", NeedsStatus|NeedsEnd)
	}
	if p.Overload != nil {
		add("overload", shedding(p.Overload), NeedsEnd)
	}
	for _, class := range p.Priorities {
		addMatches("priorities", class.Priority.String()+" for ", class.When)
	}
	list = append(list, upstreams(p)...)
	if len(p.CORS.Origins) > 0 {
		add("cors", "scripts on "+words.List(p.CORS.Origins, "and")+" can read their refusals", 0)
	}
	return list
}

func sourcesOf(s *spec.Sources) (texts []string) {
	if s.Application {
		texts = append(texts, "the application")
	}
	if s.Headers != nil {
		texts = append(texts, "an authenticating proxy's headers")
	}
	if s.JWT != nil {
		texts = append(texts, "a verified token")
	}
	if s.APIKeys != nil {
		texts = append(texts, "an API key")
	}
	return texts
}

func shedding(o *spec.Overload) string {
	switch {
	case o.Vegas:
		return "sheds past a limit on requests in flight that Vegas finds"
	case o.Limit > 0:
		return fmt.Sprintf("sheds past %s requests in flight", quantity.Commas(o.Limit))
	}
	return "sheds past a limit on requests in flight that it finds by itself"
}

// someOf lists ranges, but only the first few of a long list.
func someOf(ranges clientaddr.Ranges) string {
	const most = 20
	var texts []string
	for _, prefix := range ranges[:min(len(ranges), most)] {
		texts = append(texts, prefix.String())
	}
	if len(ranges) > most {
		texts = append(texts, quantity.Commas(int64(len(ranges)-most))+" more")
	}
	return words.List(texts, "and")
}
