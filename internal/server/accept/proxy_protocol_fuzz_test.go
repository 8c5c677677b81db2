package accept

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/pires/go-proxyproto"
)

// readHeader takes exactly the bytes that the library would take from the stream, and leaves the request.
func FuzzProxyHeader(f *testing.F) {
	f.Add([]byte("PROXY TCP4 192.0.2.1 192.0.2.2 1000 80\r\nGET / HTTP/1.1\r\n"))
	f.Add([]byte("PROXY UNKNOWN\r\nGET"))
	f.Add([]byte(string(proxyproto.SIGV2) + "\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x02\x03\xe8\x00\x50GET"))
	f.Fuzz(func(t *testing.T, data []byte) {
		stream := bytes.NewReader(data)
		header, err := readHeader(stream)
		if err != nil {
			return
		}
		whole := bufio.NewReaderSize(bytes.NewReader(data), len(data))
		want, err := proxyproto.Read(whole)
		if err != nil || !header.EqualsTo(want) || stream.Len() != whole.Buffered() {
			t.Fatalf("read %+v and left %d bytes; want %+v and %d (%v)", header, stream.Len(), want, whole.Buffered(), err)
		}
	})
}
