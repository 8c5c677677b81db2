package decide

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/rules/engine"
)

// With Redis, a ticket outlasts the node that gave it. Its text has a signed copy of what it
// reserved, from which any node can settle it. Its slots lapse with their node, and need no copy.
//
// A ticket must still settle only once, and nobody can be sure that a silent node is dead. So each
// copy has a number, and whoever ends the ticket first sets that number's mark in Redis.
// A node that cannot reach Redis sets its marks later: see [lateMarks]. It bills an abandoned ticket only then.
// It bills an ended one at once, and later either settles its limits or, if another node ended it too, takes the bill back.
// A node that ends another's ticket does the same if Redis does not answer its mark.
const (
	// markEnded says that the ticket's true cost is settled.
	markEnded = 1 << iota
	// markAbandoned says that its node has ended it with no outcome, and bills what it reserved.
	// A ticket that has markEnded does not take it.
	markAbandoned
	// markEndedAtHome is set by the node that gave the ticket. If the reply is lost and the node
	// tries again, it can tell its own mark from another node's, which is markEnded alone.
	markEndedAtHome = markEnded | markAbandoned
)

const (
	// copyStart goes before the copy in a ticket, and again before the signature.
	copyStart   = "."
	copyVersion = 1
	// maxCopy keeps the ticket of a question with hundreds of long keys small enough to pass around.
	maxCopy = 64 << 10
)

// A registry is the part of Redis's post that outlasts a node.
type registry interface {
	Address() string
	Secret() string
	SecretOf(ctx context.Context, address string) (string, error)
	Mark(ctx context.Context, address string, ticket int64, mark int, attempt string) (had int, err error)
}

type ticketCopy struct {
	Version      int                  `json:"v"`
	Number       int64                `json:"n"`
	Expires      int64                `json:"e"` // in Unix milliseconds
	Reservations []engine.Reservation `json:"r"`
}

type copies struct {
	registry registry // nil without Redis
	engine   *engine.Engine
	now      func() time.Time
	made     atomic.Int64
	late     lateMarks
}

// make returns what to add to a ticket, and gives it a number if that is anything.
func (c *copies) make(h *held, ttl time.Duration) string {
	// On a Cluster, decisions go on while the marks fail. Tickets with copies would then all wait to be settled.
	if c.registry == nil || c.late.behind.Load() {
		return ""
	}
	list := h.unsettled.Reservations()
	if len(list) == 0 {
		return ""
	}
	number := c.made.Add(1)
	data, _ := json.Marshal(ticketCopy{copyVersion, number, c.now().Add(ttl).UnixMilli(), list}) // it has only text and numbers
	if len(data) > maxCopy {
		return ""
	}
	h.number = number
	text := base64.RawURLEncoding.EncodeToString(data)
	return copyStart + text + copyStart + sign(c.registry.Secret(), text)
}

func sign(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:16])
}

// claim comes before this node ends its own ticket, and reports false if another node has ended it.
// It disowns the costs unless Redis confirms that they are this node's to settle.
func (c *copies) claim(h *held, outcome stint.Outcome) bool {
	if h.number == 0 {
		return true
	}
	m := lateMark{Address: c.registry.Address(), Number: h.number, Mark: markEndedAtHome}
	if outcome.Unseen {
		m.Mark = markAbandoned
	}
	had, err := c.registry.Mark(context.Background(), m.Address, m.Number, m.Mark, "")
	switch {
	case err == nil && had&markEnded == 0:
		return true
	case err != nil && outcome.Unseen:
		m.Reserved = h.unsettled.Reservations()
		c.late.add(m)
	case err != nil:
		m.Reserved = h.unsettled.BillOwed(outcome) // at once, so that a crash during the outage cannot lose the bill
		c.late.add(m)
	}
	h.unsettled.Disown()
	return err != nil
}

// adopt ends a ticket from its copy, for a node that does not answer. It reports false if
// the ticket has no true copy, or has ended or expired.
func (c *copies) adopt(ctx context.Context, address string, e endBody, outcome stint.Outcome) (ended bool, err error) {
	parts := strings.Split(e.Ticket, copyStart)
	if c.registry == nil || len(parts) != 3 {
		return false, nil
	}
	if c.late.behind.Load() { // or else a caller that repeats an end could pile up late marks
		return false, cannotEnd(errors.New("this server is waiting for Redis"))
	}
	secret, err := c.registry.SecretOf(ctx, address)
	if err != nil {
		return false, cannotEnd(err)
	}
	var given ticketCopy
	data, _ := base64.RawURLEncoding.DecodeString(parts[1]) // what is signed was encoded
	if secret == "" || !hmac.Equal([]byte(parts[2]), []byte(sign(secret, parts[1]))) ||
		json.Unmarshal(data, &given) != nil || given.Version != copyVersion || c.now().UnixMilli() >= given.Expires {
		return false, nil
	}

	t := c.engine.Resume(ctx, given.Reservations)
	h := held{hold: t.Hold, unsettled: engine.UnsettledOf(&t)}
	err = e.settleMoney(engine.UnsettledMoney(&t), &outcome)
	h.respond(outcome, asHeader(e.Headers))
	defer h.hold.End(outcome)
	if err != nil {
		h.unsettled.Disown()
		return false, err
	}

	// A caller that hangs up must not leave the ticket marked and unsettled. Nor must a reply that is lost.
	m := lateMark{Address: address, Number: given.Number, Mark: markEnded, Attempt: rand.Text()}
	switch had, err := c.registry.Mark(context.WithoutCancel(ctx), m.Address, m.Number, m.Mark, m.Attempt); {
	case err != nil:
		m.Copied, m.Reserved = given.Reservations, h.unsettled.BillOwed(outcome)
		c.late.add(m)
		h.unsettled.Disown()
	case had&markEnded != 0:
		h.unsettled.Disown()
		return false, nil
	case had&markAbandoned != 0:
		h.unsettled.Bill(-1)
	}
	return true, nil
}
