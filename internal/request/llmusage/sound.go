package llmusage

import "cmp"

// A replyForm is what a Realtime message says that the model is to reply in, if anything. Of two, the later in this list wins.
type replyForm uint8

const (
	inText replyForm = iota + 1
	inSpeech
)

func formNamed(modality []byte) replyForm {
	if string(modality) == "text" {
		return inText
	}
	return inSpeech
}

// Sound follows whether a Realtime session uses sound, so that one in text needs no price for it. Its zero value is ready.
type Sound struct {
	// asked is the form that the caller last gave the session, and confirmed the one that the server last stated.
	// The first counts, since a caller need not wait for the server before it asks for an answer.
	asked, confirmed replyForm
	hears, speaks    bool
}

// FromCaller takes a whole message before it is sent on. It reports whether that begins to use sound in a new way.
func (s *Sound) FromCaller(m *Message) bool {
	heard, spoke := s.hears, s.speaks
	s.asked = cmp.Or(m.sessionForm, s.asked)
	s.hears = s.hears || m.hasSpeech
	if m.Asks() {
		s.speaks = s.speaks || cmp.Or(m.answerForm, s.asked) != inText
	}
	if s.hears { // the server answers speech unasked
		s.speaks = s.speaks || s.asked != inText
	}
	return s.hears != heard || s.speaks != spoke
}

// FromServer takes a whole message. An error may mean that the caller's change to the session failed.
func (s *Sound) FromServer(m *Message) {
	if m.Kind() == Aside {
		s.confirmed = cmp.Or(m.sessionForm, s.confirmed)
	} else if m.Kind() == Failure && s.confirmed != inText {
		s.asked = s.confirmed
	}
}

// AddTo gives a usage one token of each kind of sound that the session has used.
func (s *Sound) AddTo(u *Usage) {
	if s.hears {
		u.AudioInput++
	}
	if s.speaks {
		u.AudioOutput++
	}
}
