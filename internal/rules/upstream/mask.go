package upstream

import (
	"bytes"
	"slices"
)

const (
	// mask stands for a secret. One that is shorter is not looked for, as it would be found by chance.
	mask = "(secret)"
	// holdFrom is how much of a secret's start a piece must end with for that to be held back. With
	// less, a stream would often stall on a chance match. So a secret that is split may show 3 bytes.
	holdFrom = 4
)

// A Masker overwrites an upstream's secrets in text that arrives in pieces. The text keeps its length.
type Masker struct {
	secrets [][]byte
	// tail is the end of the text so far, if a secret starts so. Its first sent bytes have been returned.
	tail []byte
	sent int
}

// Masker starts on a new text.
func (u *Upstream) Masker() Masker { return Masker{secrets: u.searched()} }

// Fresh starts on another text, with the same secrets.
func (m *Masker) Fresh() Masker { return Masker{secrets: m.secrets} }

func (u *Upstream) searched() (secrets [][]byte) {
	for i := range u.Headers {
		if secrets == nil {
			secrets = u.Headers[i].searched
		} else {
			secrets = slices.Concat(secrets, u.Headers[i].searched)
		}
	}
	return secrets
}

// Mask takes the next piece, which it may change, and returns what can be sent.
func (m *Masker) Mask(piece []byte, last bool) []byte {
	text, sent := piece, m.sent
	if len(m.tail) > 0 {
		text = slices.Concat(m.tail, piece)
	}
	open := 0
	for _, secret := range m.secrets {
		for rest := text; ; {
			at := bytes.Index(rest, secret)
			if at < 0 {
				break
			}
			copy(rest[at:], mask)
			copy(rest[at+len(mask):], bytes.Repeat([]byte("*"), len(secret)-len(mask)))
			rest = rest[at+len(secret):]
		}
	}
	for _, secret := range m.secrets {
		if !last {
			open = max(open, overlap(text, secret))
		}
	}
	end := len(text)
	if open >= holdFrom {
		end = max(end-open, sent)
	}
	m.tail, m.sent = append(m.tail[:0], text[len(text)-open:]...), end-(len(text)-open)
	return text[sent:end]
}

// overlap is the length of the longest end of text with which secret starts.
func overlap(text, secret []byte) int {
	for end := text[max(len(text)-len(secret), 0):]; ; end = end[1:] {
		at := bytes.IndexByte(end, secret[0])
		if at < 0 {
			return 0
		}
		if end = end[at:]; bytes.HasPrefix(secret, end) {
			return len(end)
		}
	}
}
