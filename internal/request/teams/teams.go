// Package teams keeps apart the teams that share one account at a model provider.
//
// Stint needs no record of who may use what. It appends a seal to each ID that the provider
// gives a team, and takes an ID from a team only with that team's seal on it:
//
//	research uploads a file   the provider says file-9X, and research is told file-9Xst1c04e…
//	research uses that ID     the seal is checked and removed, so the provider reads file-9X
//	sales uses it, or file-9X 404, and the provider is not called
//
// A seal is a MAC of the team and the ID (seal.go), so every node can check it with no round trip.
//
// Both directions fail closed. A path must be in the table of providers.go. In a request, a field
// with the name of an ID is checked at any depth, unless it is known to be the caller's own data.
// In an answer, only the listed places are sealed, since a seal on text that a caller or
// a model wrote would hand over any ID that they cared to write.
package teams

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
)

// Everything is the entry of an upstream's shared list that turns off keeping teams apart.
const Everything = "all"

// An Account is one upstream's account at a provider. Call [Account.SetSecret] before [Account.Check].
type Account struct {
	keyring
	sharedIDs, sharedPaths []string
	// lendsFiles says that a shared thing may have files of its own.
	lendsFiles bool
}

// CheckShared reports what is wrong with an entry of an upstream's shared list.
func CheckShared(entry string) error {
	switch stem := strings.TrimSuffix(entry, "*"); {
	case stem == "":
		return errors.New("name an ID or a path, or write " + Everything + " to let teams reach each other's things")
	case strings.ContainsAny(stem, "*{") || strings.ContainsFunc(stem, unicode.IsSpace):
		return errors.New("write one ID or path in each entry, with * only at its end, as in [pmpt_*, /v1/fine_tuning/*]")
	}
	return nil
}

// NewAccount takes the upstream's host, and the IDs and paths that all teams may use.
func NewAccount(host string, shared []string) *Account {
	a := &Account{keyring: keyring{host: host}}
	for _, entry := range shared {
		if strings.HasPrefix(entry, "/") {
			a.sharedPaths = append(a.sharedPaths, entry)
		} else {
			_, id := splitName(Bare(entry))
			a.sharedIDs = append(a.sharedIDs, id)
			a.lendsFiles = a.lendsFiles || !listed(holdNoFiles, id)
		}
	}
	return a
}

func listed(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		stem, open := strings.CutSuffix(pattern, "*")
		return text == stem || open && strings.HasPrefix(text, stem)
	})
}

// teamOf is the caller's org, else its user, else its key. Anonymous callers are one team.
func teamOf(id stint.Identity) string {
	switch {
	case id.Org != "":
		return "org/" + id.Org
	case id.User != "":
		return "user/" + id.User
	}
	return "api_key/" + id.APIKey
}

// CodeNotFound is the code of a refusal for an ID that is not the team's.
const CodeNotFound stint.Code = "NOT_FOUND"

func refusal(code stint.Code, status int, format string, args ...any) error {
	wait := stint.Never
	if status == http.StatusServiceUnavailable {
		wait = time.Second
	}
	answer := &stint.Answer{Status: status, Message: fmt.Sprintf(format, args...)}
	return bodybuffer.Refusal(stint.Ticket{Decision: stint.Decision{RetryAfter: wait}, Code: code, Answer: answer})
}

// notFound is the same whether the ID is another team's or nobody's.
func notFound(id string) error {
	return refusal(CodeNotFound, http.StatusNotFound, "Your team has nothing with the ID %.120q. Use an ID exactly as this gateway gave it.", id)
}

func forbidden(format string, args ...any) error {
	return refusal(stint.CodeBlocked, http.StatusForbidden, format, args...)
}

func unreadable(format string, args ...any) error {
	return refusal(stint.CodeUnclearBody, http.StatusBadRequest, "Stint must read the IDs in a request to keep teams apart, but "+format+".", args...)
}

// Refusal is the answer for an error from this package.
func Refusal(err error) stint.Ticket {
	if failure, ok := errors.AsType[*bodybuffer.Failure](err); ok {
		return failure.Ticket()
	}
	return Refusal(unreadable("the body is cut short"))
}

// open takes the seal off an ID that a request uses. An ID that the operator shares needs none, unless it is to be changed.
func (c *Call) open(ctx context.Context, value string, changes bool) (bare string, mark byte, err error) {
	collection, id := splitName(value)
	raw, s, sealed := cutSeal(id)
	if sealed {
		switch own, err := c.account.verify(ctx, c.team, raw, s); {
		case own:
			return collection + raw, s.mark(), nil
		case err != nil:
			return "", 0, refusal(stint.CodeStoreUnavailable, http.StatusServiceUnavailable,
				"This ID is from before the provider's key was changed, and cannot be checked while Stint's store is down.")
		}
	}
	switch {
	case !listed(c.account.sharedIDs, raw) || strings.Contains(raw, ".."):
		return "", 0, notFound(value)
	case changes:
		return "", 0, forbidden("%.120q is shared with all teams, which may use it, but not change or delete it.", value)
	}
	return collection + raw, markShared, nil
}

// splitName parts an ID from what Google puts before it, as in files/abc. Any other text is an ID as a whole.
func splitName(value string) (collection, id string) {
	if strings.Contains(value, "/") {
		collection = googleCollection.FindString(value)
	}
	return collection, value[len(collection):]
}
