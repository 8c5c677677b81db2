package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stint/stint/internal/request/identity"
	"github.com/stint/stint/internal/rules/mistake"
)

// People paste credentials wherever there is a field. So each call that stores or logs an
// operator's text screens it here, whether it comes from the admin API or from a program.

// ErrCredential ends a sentence that starts with the place where one was found.
var ErrCredential = mistake.Invalid(`has a credential in it, such as an API key itself or a token, which must stay secret. ` +
	`Nothing was done; use a name, which "stint usage" or Look up finds from the credential`)

// KeepSecret adds to what counts as a credential, as an admin handler does with its tokens.
func (e *Engine) KeepSecret(secrets ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if old := e.ownSecrets.Load(); old != nil {
		secrets = slices.Concat(*old, secrets)
	}
	e.ownSecrets.Store(&secrets)
}

// FindCredential returns the first credential in an operator's text: an API key, a token,
// a secret of an upstream, or anything with the shape of one.
func (e *Engine) FindCredential(ctx context.Context, text string) (identity.Credential, bool) {
	v, secret := e.current.Load(), ""
	if own := e.ownSecrets.Load(); own != nil {
		secret = identity.SecretIn(text, *own...)
	}
	for _, u := range v.Upstreams {
		for i := range u.Headers {
			secret = cmp.Or(secret, u.Headers[i].SecretIn(text))
		}
	}
	if secret != "" {
		return identity.Credential{Secret: secret}, true
	}
	return v.resolver.FindCredential(ctx, text)
}

func (e *Engine) refuseCredential(ctx context.Context, place string, texts ...string) error {
	for _, text := range texts {
		if _, found := e.FindCredential(ctx, text); found {
			return fmt.Errorf("%s %w", place, ErrCredential)
		}
	}
	return nil
}

// refuseCredentialIn screens all the text in a value.
func (e *Engine) refuseCredentialIn(ctx context.Context, place string, value any) error {
	data, _ := json.Marshal(value) // a value that cannot be written is not stored either
	return e.refuseCredential(ctx, place, textsOf(data)...)
}

// screenLine is [accounts.Book.Screen].
func (e *Engine) screenLine(ctx context.Context, line []byte) error {
	return e.refuseCredential(ctx, "the text", textsOf(line)...)
}

// textsOf returns some JSON as it is, and each string in it too if escapes could hide a credential.
func textsOf(data []byte) []string {
	texts := []string{string(data)}
	if !bytes.ContainsRune(data, '\\') {
		return texts
	}
	return append(texts, StringsInJSON(data)...)
}

// StringsInJSON returns the keys and the string values in data, up to any mistake in it.
func StringsInJSON(data []byte) (texts []string) {
	for tokens := json.NewDecoder(bytes.NewReader(data)); ; {
		token, err := tokens.Token()
		if err != nil {
			return texts
		}
		if text, ok := token.(string); ok {
			texts = append(texts, text)
		}
	}
}

// vetAndScreen is vet, and leaves no credential in the rule or in the error.
func (e *Engine) vetAndScreen(ctx context.Context, t *Temporary) error {
	const place = "the temporary rule"
	if err := e.refuseCredential(ctx, place, append([]string{string(t.Action), t.Rule, t.Rate}, t.By...)...); err != nil {
		return err
	}
	if refusal := e.refuseCredential(ctx, place, t.Key); refusal != nil {
		// The key that the rule counts it under will do: its digest, or the name of its key, user or org.
		s := e.subjectOf(ctx, t.Key)
		targets, err := e.targetsOf(&s, t.Rule)
		if err != nil || t.Rule == "" || e.refuseCredential(ctx, place, targets[0].key) != nil {
			return refusal
		}
		t.Key = targets[0].key
	}
	t.Note = e.conceal(ctx, t.Note)
	given := t.Match
	if err := e.vet(t); err != nil {
		return cmp.Or(e.refuseCredential(ctx, place, textsOf(given)...), err)
	}
	return e.refuseCredential(ctx, place, textsOf(t.Match)...) // vet has put digests in the fields that hold secrets
}

// conceal takes the credentials out of free text, and names each key in its place.
func (e *Engine) conceal(ctx context.Context, text string) string {
	const most = 16 // bounds the work on a long text
	for count := 0; ; count++ {
		c, found := e.FindCredential(ctx, text)
		if !found {
			break
		}
		if count == most {
			return "(several credentials)"
		}
		standIn := "(a credential)"
		if c.Holder.Name != "" {
			standIn = "(the key " + c.Holder.Name + ")"
		}
		text = strings.ReplaceAll(text, c.Secret, standIn)
	}
	words := slices.Collect(identity.Words(text))
	for _, word := range words[:min(len(words), 16*most)] { // each takes a call to the store
		if e.sentAsSecret(ctx, word) {
			text = strings.ReplaceAll(text, word, "(a credential)")
		}
	}
	return text
}
