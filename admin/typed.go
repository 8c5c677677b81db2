package admin

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/stint/stint/internal/httpx/jsonapi"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/rules/engine"
)

// A secret that only the application can verify has no shape that the sieve could go by. All that
// marks it is that callers send it in a secret field, and a caller can do that with any name. So the
// commands and the dashboard say when a person has typed a call, and then that person is asked.

// doubt fails a typed call if a text that it would keep as a name is probably a secret.
func (h *Handler) doubt(r *http.Request, texts ...string) error {
	if h.config.Policy == nil || r.Header.Get(adminapi.TypedHeader) == "" {
		return nil
	}
	if !engine.Of(h.config.Policy).AnySentAsSecret(r.Context(), texts, h.newSearch(r, adminapi.KeyQuery{}).history) {
		return nil
	}
	return &jsonapi.Error{
		Status: http.StatusBadRequest, Code: adminapi.CodeMaybeCredential,
		Message: "What you typed looks like a secret: callers have sent it as a key, a token or a session, and no known user or org has that name. " +
			"Here it would be stored or logged as it is.",
	}
}

// textsInURL returns the segments and the query's values.
func textsInURL(text string) (texts []string) {
	path, query, _ := strings.Cut(text, "?")
	for segment := range strings.SplitSeq(path, "/") {
		segment, _ = url.PathUnescape(segment) // empty if it is badly escaped
		texts = append(texts, segment)
	}
	values, _ := url.ParseQuery(query) // it keeps those that are well escaped
	for _, list := range values {
		texts = append(texts, list...)
	}
	return texts
}
