package teams

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var errList = forbidden("All teams are one account to this provider, so this list would show other teams' things. Keep the IDs of your own, and fetch each by its ID.")

type endpointRow struct {
	use            use
	methods, paths string
}

type endpoint struct {
	use      use
	methods  []string
	segments []string
}

func parseEndpoints(rows []endpointRow) (list []endpoint) {
	for _, row := range rows {
		for _, segments := range splitPaths(row.paths) {
			list = append(list, endpoint{row.use, strings.Fields(row.methods), segments})
		}
	}
	return list
}

func splitPaths(paths string) (list [][]string) {
	for path := range strings.FieldsSeq(paths) {
		list = append(list, strings.Split(path, "/"))
	}
	return list
}

// fits compares segments with a pattern. At Google, what follows a colon is a verb, so an ID has none.
func fits(pattern, segments []string) bool {
	return slices.EqualFunc(pattern, segments, func(want, got string) bool {
		if want[0] != '#' && want[0] != '*' {
			return got == want
		}
		stem, hasVerb := strings.CutSuffix(got, want[1:])
		return hasVerb && (want == "*" || !strings.Contains(stem, ":"))
	})
}

// prefixOf counts the segments that come before an endpoint. They are of known shapes only, or
// else threads/X/messages would pass for messages.
func prefixOf(segments []string) (n int, version string) {
	for n < len(segments) && slices.Contains(beforeVersion, segments[n]) {
		n++
	}
	if n < len(segments) && len(segments[n]) > 1 && segments[n][0] == 'v' && '0' <= segments[n][1] && segments[n][1] <= '9' {
		version = segments[n]
		n++
	} else if n > 0 && segments[n-1] == "api" { // Ollama's
		return n - 1, ""
	}
	for _, part := range afterVersion {
		if end := n + len(part); end < len(segments) && fits(part, segments[n:end]) {
			n = end
		}
	}
	return n, version
}

// openPath finds the request's endpoint, and returns its path without seals.
func (c *Call) openPath(ctx context.Context, method, path string) (string, error) {
	var room [12]string
	segments := slices.AppendSeq(room[:0], strings.SplitSeq(strings.Trim(path, "/"), "/"))
	from, version := prefixOf(segments)
	rest := segments[from:]
	if method == http.MethodHead {
		method = http.MethodGet
	}
	i := slices.IndexFunc(endpoints, func(e endpoint) bool { return fits(e.segments, rest) && slices.Contains(e.methods, method) })
	if i < 0 {
		return "", forbidden("All teams are one account to this provider, and Stint cannot keep them apart at %.10s %.120q. "+
			"An operator can open a path to every team, under the upstream's shared.", method, path)
	}
	e := &endpoints[i]
	if c.use = e.use; e.use == lists {
		return "", errList
	}
	c.google = rest[0] == "cachedContents" || rest[0] == "files" && (segments[0] == "upload" || len(version) > 2 && segments[from-1] != "openai")
	c.ownItems = rest[0] == "realtime" || rest[0] == "interactions"
	c.makesFile = e.use == uploads || rest[0] == "uploads" && rest[len(rest)-1] == "complete"

	for i, want := range e.segments {
		if want[0] != '#' {
			continue
		}
		written := strings.TrimSuffix(rest[i], want[1:])
		id, _ := url.PathUnescape(written) // the path is clear
		if strings.Contains(id, "/") {
			return "", notFound(id)
		}
		bare, mark, err := c.open(ctx, id, method != http.MethodGet && e.use != searches)
		if err != nil {
			return "", err
		}
		if c.inPath == "" {
			c.borrows = mark == markShared && rest[0] != "vector_stores" && rest[0] != "containers"
		}
		c.inPath, c.mark = id, mark
		rest[i] = url.PathEscape(bare) + want[1:]
	}
	if c.inPath == "" {
		return path, nil
	}
	if rest[0] == "files" && method == http.MethodDelete {
		if err := c.checkMaker(ctx); err != nil {
			return "", err
		}
	}
	return "/" + strings.Join(segments, "/"), nil
}

// openQuery returns a query without seals.
func (c *Call) openQuery(ctx context.Context, query string) (string, error) {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		written, value, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(written) // a broken one was refused as a disguise
		if _, more, found := strings.Cut(pair, ";"); found && strings.Contains(more, "=") {
			return "", unreadable("servers differ on a ; in a query, so write it as %%3B")
		}
		if strings.HasPrefix(name, "$") && name != "$alt" && !c.sharedPath { // at Google, these can stand for a body or a header
			return "", unreadable("a provider may read %.40q in a query as another part of the request, so leave it out", name)
		}
		w := c.checker(ctx, document)
		r := w.enterField(name)
		if r == noRole && c.use != calls {
			r = inQueries[string(w.path[len("$."):])]
		}
		text, err := url.QueryUnescape(value)
		if err != nil {
			text = value
		}
		bare, err := w.visitor.text(w, r, text)
		if err != nil {
			return "", err
		}
		if bare != text {
			pairs[i] = written + "=" + url.QueryEscape(bare)
			c.rawBody = c.rawBody || name == uploadParameter && c.use == uploads && c.google
		}
	}
	return strings.Join(pairs, "&"), nil
}
