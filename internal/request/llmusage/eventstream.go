package llmusage

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
)

// awsEventStream is the type of Bedrock's streams.
const awsEventStream = "application/vnd.amazon.eventstream"

// A frame of such a stream has a prelude, headers, a payload of JSON and a checksum.
// The prelude has the frame's length, that of its headers, and a checksum of its own.
const (
	preludeSize  = 12
	checksumSize = 4
)

// frames takes the payloads out of AWS's event stream as it passes. Under
// InvokeModel a payload wraps the model's own event, as base64 in "bytes".
type frames struct {
	reply   *reply
	payload *scanner
	wrapped scanner

	head                        []byte // the prelude, and the start of the headers
	read, headersEnd, frameSize int64
	broken                      bool

	encoded []byte // base64 that is not yet decoded
	decoded [192]byte
}

func newFrames(payload *scanner, r *reply) *frames {
	f := &frames{reply: r, payload: payload, wrapped: scanner{listener: r}, head: make([]byte, 0, 256), encoded: make([]byte, 0, 256)}
	payload.listener, payload.unwrap = f, f.unwrap
	return f
}

func (f *frames) text(path []string, w *stringValue)  { f.reply.text(path, w) }
func (f *frames) literal(path []string, value []byte) { f.reply.literal(path, value) }

// endObject ends a wrapped event before its wrapper.
func (f *frames) endObject(depth int) {
	if depth == 1 {
		f.decode()
		f.wrapped.abandon()
	}
	f.reply.endObject(depth)
}

func (f *frames) feed(data []byte) {
	for len(data) > 0 && !f.broken {
		take := func(until int64) []byte {
			part := data[:min(int64(len(data)), until-f.read)]
			data, f.read = data[len(part):], f.read+int64(len(part))
			return part
		}
		switch {
		case f.read < preludeSize:
			if f.head = append(f.head, take(preludeSize)...); f.read == preludeSize {
				f.frameSize = int64(binary.BigEndian.Uint32(f.head))
				f.headersEnd = preludeSize + int64(binary.BigEndian.Uint32(f.head[4:]))
				f.broken = f.headersEnd > f.frameSize-checksumSize
			}
		case f.read < f.headersEnd:
			headers := take(f.headersEnd)
			f.head = append(f.head, headers[:min(len(headers), cap(f.head)-len(f.head))]...)
		case f.read < f.frameSize-checksumSize:
			f.payload.feed(take(f.frameSize - checksumSize))
		default:
			if take(f.frameSize); f.read == f.frameSize {
				f.endFrame()
			}
		}
	}
}

func (f *frames) endFrame() {
	if bytes.Contains(f.head, []byte(":exception-type")) || bytes.Contains(f.head, []byte(":error-code")) {
		f.reply.sawError = true
	}
	f.payload.abandon()
	f.head, f.read = f.head[:0], 0
}

func (f *frames) unwrap(text []byte) {
	for len(text) > 0 {
		n := min(len(text), cap(f.encoded)-len(f.encoded))
		if f.encoded, text = append(f.encoded, text[:n]...), text[n:]; len(f.encoded) == cap(f.encoded) {
			f.decode()
		}
	}
}

func (f *frames) decode() {
	n, _ := base64.StdEncoding.Decode(f.decoded[:], f.encoded) // what is not base64 is not read
	f.wrapped.feed(f.decoded[:n])
	f.encoded = f.encoded[:0]
}
