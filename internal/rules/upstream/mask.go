package upstream

import (
	"bytes"
	"slices"
	"strings"
)

// mask stands for a secret. One that is shorter is not looked for, as it would be found by chance.
const mask = "(secret)"

// A Masker overwrites an upstream's secrets in text that arrives in pieces. The text keeps its length.
//
// It holds back the word that a piece ends in, whether or not a secret starts so. If that depended on
// the secret, a caller who has its own text echoed could see where the pieces end, and guess byte by byte.
type Masker struct {
	secrets [][]byte
	held    []byte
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

// Mask takes the next piece, which it may change, and returns what can be sent. After the last piece
// of a text or of a message, nothing is held back.
func (m *Masker) Mask(piece []byte, last bool) []byte {
	text := piece
	if len(m.held) > 0 {
		text = slices.Concat(m.held, piece)
	}
	longest := 0
	for _, secret := range m.secrets {
		longest = max(longest, len(secret))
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
	end := len(text)
	for !last && end > max(len(text)-longest+1, 0) && m.inWord(text[end-1]) {
		end--
	}
	m.held = append(m.held[:0], text[end:]...)
	return text[:end]
}

// inWord is true of the bytes that keys are usually written in, and of any other that a secret has.
func (m *Masker) inWord(c byte) bool {
	return plainByte(c) != '-' || strings.IndexByte(`-_.~+/=%\`, c) >= 0 ||
		slices.ContainsFunc(m.secrets, func(secret []byte) bool { return bytes.IndexByte(secret, c) >= 0 })
}
