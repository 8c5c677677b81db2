package llmusage

import (
	"slices"
	"strings"

	"github.com/stint/stint"
)

// maxTokens is the highest cost that a limit accepts.
const maxTokens = 1_000_000_000_000

// A Usage is what a call used, or may use. No count is negative or above 10^12, and no token is in two of them.
type Usage struct {
	// Model is the one that the response names, or else the request. It may be
	// empty. A caller may have chosen its text, which is at most 128 bytes.
	Model string
	// Tier and Region are as [TermNamed] spells them, and empty for the standard ones.
	Tier, Region string
	// CachedInput was read from the provider's cache. CacheWrite1h was written to that
	// to be kept for an hour, and CacheWrite for any other time.
	Input, CachedInput, CacheWrite, CacheWrite1h int64
	// Output includes reasoning.
	Output int64

	AudioInput, CachedAudioInput, AudioOutput int64
	ImageInput, CachedImageInput, ImageOutput int64

	Uses Uses
	// Context is the length of the longest prompt, if the counts are a sum over several. Otherwise it is 0.
	Context int64
	// Also is what the same call used at another price, if any. The counts above leave it out.
	Also *Usage
}

// A Kind is a kind of token that may have a price of its own.
type Kind int

// The kinds, in the order of [Usage.Counts].
const (
	Input Kind = iota
	CachedInput
	CacheWrite
	CacheWrite1h
	AudioInput
	CachedAudioInput
	ImageInput
	CachedImageInput
	TextOutput
	AudioOutput
	ImageOutput
	Kinds
)

// String is the kind's name in a policy.
func (k Kind) String() string {
	return [Kinds]string{"input", "cached_input", "cache_write", "cache_write_1h", "audio_input", "cached_audio_input",
		"image_input", "cached_image_input", "output", "audio_output", "image_output"}[k]
}

// A Use is something other than a token for which a provider charges a fee.
type Use int

// The uses. Jobs are stored with their counts in this order, so add only at the end.
const (
	Call Use = iota
	WebSearch
	GroundedCall
	FileSearch
	Maps
	CodeInterpreter
	ImageGeneration
	Image
	Character
	uses
)

// UseNames has each use's name in a policy.
var UseNames = [uses]string{"call", "web_search", "grounded_call", "file_search", "maps", "code_interpreter", "image_generation", "image", "character"}

// Uses has a count for each [Use].
type Uses [uses]int64

// UsesNamed takes counts by name. It also returns a name that is not among [UseNames], if there is one.
func UsesNamed(given map[string]int64) (counted Uses, unknown string) {
	for name, n := range given {
		if i := slices.Index(UseNames[:], name); i >= 0 {
			counted[i] = min(max(n, 0), maxTokens)
		} else {
			unknown = max(unknown, name)
		}
	}
	return counted, unknown
}

// UsesOf takes what a program reports.
func UsesOf(given stint.ModelUses) (counted Uses) {
	for i, n := range fieldsOf(&given) {
		counted[i] = min(max(*n, 0), maxTokens)
	}
	return counted
}

// Public is the reverse of [UsesOf].
func (u Uses) Public() (public stint.ModelUses) {
	for i, n := range fieldsOf(&public) {
		*n = u[i]
	}
	return public
}

func fieldsOf(u *stint.ModelUses) [uses]*int64 {
	return [...]*int64{Call: &u.Call, WebSearch: &u.WebSearch, GroundedCall: &u.GroundedCall, FileSearch: &u.FileSearch, Maps: &u.Maps,
		CodeInterpreter: &u.CodeInterpreter, ImageGeneration: &u.ImageGeneration, Image: &u.Image, Character: &u.Character}
}

// OfOneCall adds the uses that follow from there being a call.
func (u Uses) OfOneCall() Uses {
	u[Call], u[GroundedCall] = max(u[Call], 1), max(u[GroundedCall], min(u[WebSearch], 1))
	return u
}

func (u Uses) atLeast(v Uses) Uses {
	for i := range u {
		u[i] = max(u[i], v[i])
	}
	return u
}

func (u Uses) plus(v Uses) Uses {
	for i := range u {
		u[i] = min(u[i]+v[i], maxTokens)
	}
	return u
}

// Counts points at the count of each kind.
func (u *Usage) Counts() [Kinds]*int64 {
	return [...]*int64{&u.Input, &u.CachedInput, &u.CacheWrite, &u.CacheWrite1h, &u.AudioInput, &u.CachedAudioInput,
		&u.ImageInput, &u.CachedImageInput, &u.Output, &u.AudioOutput, &u.ImageOutput}
}

// Tokens is the sum of the counts at all prices, and at most 10^12.
func (u Usage) Tokens() (sum int64) {
	for part := &u; part != nil; part = part.Also {
		sum = min(sum+part.prompt()+part.output(), maxTokens)
	}
	return sum
}

// PromptLength is the number of tokens by which a provider chooses a price for long prompts.
func (u *Usage) PromptLength() int64 {
	if u.Context > 0 {
		return u.Context
	}
	return u.prompt()
}

// Prompt is the part of a usage that is certain before the model has run.
func (u Usage) Prompt() Usage {
	u.Output, u.AudioOutput, u.ImageOutput, u.Uses = 0, 0, 0, Uses{}
	return u
}

func (u *Usage) prompt() int64 {
	return u.Input + u.CachedInput + u.CacheWrite + u.CacheWrite1h + u.AudioInput + u.CachedAudioInput + u.ImageInput + u.CachedImageInput
}

func (u *Usage) output() int64 { return u.Output + u.AudioOutput + u.ImageOutput }

func (u Usage) clamped() Usage { return u.plus(Usage{}) }

func (u Usage) plus(v Usage) Usage {
	more := v.Counts()
	for i, n := range u.Counts() {
		*n = min(*n+*more[i], maxTokens)
	}
	u.Uses = u.Uses.plus(v.Uses)
	return u
}

// without takes as much of a part as there is, and returns what is left and what was taken.
func (u Usage) without(part Usage) (left, taken Usage) {
	take := func(from, share *int64) {
		*share = min(*share, *from)
		*from -= *share
	}
	shares := part.Counts()
	for i, n := range u.Counts() {
		take(n, shares[i])
	}
	for i := range u.Uses {
		take(&u.Uses[i], &part.Uses[i])
	}
	return u, part
}

// move counts up to n tokens as another kind, and returns how many that was.
func move(n int64, from, to *int64) int64 {
	n = min(n, *from)
	*from, *to = *from-n, *to+n
	return n
}

// modelName cuts a name to its length, and makes it valid UTF-8.
func modelName(name []byte) string {
	return strings.ToValidUTF8(string(name[:min(len(name), maxWord)]), "")
}
