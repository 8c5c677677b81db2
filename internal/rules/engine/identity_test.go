package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/request/bodybuffer"
	"github.com/stint/stint/internal/rules/engine"
)

// relaying is the fields of a request whose adapter meters sockets.
type relaying struct {
	stint.Fields
	socket *engine.Socket
}

func (r *relaying) Meter(s *engine.Socket) { r.socket = s }

func TestASocketOpenedWithAnExpiredTokenStaysItsUsers(t *testing.T) {
	b := load(t, "identity: {jwt: {secret: s}}\nrules: {name: tokens, by: user, rate: 1M/month, cost: llm}")
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "kim", "exp": start.Unix() - 60}).SignedString([]byte("s"))
	must(t, err)
	handshake := call{path: "/v1/realtime", headers: []string{"Upgrade", "websocket", "Authorization", token}}
	ctx, r := handshake.request()
	relay := &relaying{Fields: r.Fields}
	r.Fields = relay
	ticket, err := b.Admit(ctx, r)
	must(t, err)
	defer ticket.End(stint.Outcome{Status: 101})
	relay.socket.Open(ctx, r, handshake.http().Header)
	defer relay.socket.Close()

	b.pass(time.Hour)
	const message = `{"type": "response.create"}`
	body := bodybuffer.New(bodybuffer.Source{Reader: strings.NewReader(message), Own: true})
	data, _ := body.Peek(len(message))
	equal(t, relay.socket.Ask(ctx, body, data), true)
	equal(t, b.last(), "tokens=kim:admitted")
	equal(t, len(b.eventsOf(stint.EventDecision)), 2)
}
