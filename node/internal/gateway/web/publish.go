package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/gateway"
)

const (
	defaultTimeout = 10 * time.Second
	maxTimeout     = 5 * time.Minute
	answerPatience = time.Minute
	keyLife        = 10 * time.Minute

	// headerPrefix marks a message's own headers. HTTP allows no colon in a name, so no
	// caller can set one of those that brokers act on.
	headerPrefix = "Aether-Header-"
	// formType is what curl -d says of any body.
	formType = "application/x-www-form-urlencoded"
)

// ack answers a publish.
type ack struct {
	Publication string `json:"publication"`
	Sequence    uint64 `json:"sequence"`
	Level       string `json:"ack"`
	Copies      int    `json:"copies"`
	Repeat      bool   `json:"repeat,omitempty"`
}

// post is one publish.
type post struct {
	visit
	entry   wire.Entry
	level   wire.Level
	note    gateway.Note
	timeout time.Duration

	// These are touched only in steps.
	ticket  *gateway.Ticket // nil until the message is in the journal
	repeat  bool
	strayAt time.Time // when its receipt was first seen without the message
}

func (g *Gateway) publish(w http.ResponseWriter, r *http.Request, subject string) *admin.Error {
	p := &post{visit: g.newVisit(), entry: wire.Entry{Subject: subject}}
	if refusal := cmp.Or(p.parseQuery(r), p.parseHeaders(r)); refusal != nil {
		return refusal
	}
	var err *wire.Error
	g.Loop.Do(func() {
		if err = p.enter(r, p); err == nil {
			err = p.guest.Check(&p.entry)
		}
	})
	control := http.NewResponseController(w)
	answer, refusal := ack{}, refusalOf(err)
	if refusal == nil {
		answer, refusal = p.run(r, &body{Reader: r.Body, control: control, release: func() {}})
	}
	if refusal != nil {
		g.Loop.Do(p.end)
	}
	_ = control.SetWriteDeadline(time.Now().Add(answerPatience)) // the server's own has run since the request began
	if refusal == nil {
		reply(w, http.StatusOK, answer)
	}
	return refusal
}

func (p *post) parseQuery(r *http.Request) *admin.Error {
	query, refusal := parseQuery(r, "ack", "retain", "timeout")
	if refusal != nil {
		return refusal
	}
	var known bool
	if p.level, known = wire.ParseLevel(query.Get("ack")); !known && query.Has("ack") {
		return badRequest("there is no ack level %.40q: use durable, replicated or accepted", query.Get("ack"))
	}
	var err error
	if p.note.Retain, err = strconv.ParseBool(query.Get("retain")); err != nil && query.Has("retain") {
		return badRequest("retain is %.40q: write retain=true or retain=false", query.Get("retain"))
	}
	if p.timeout = defaultTimeout; query.Has("timeout") {
		if p.timeout, err = units.ParseDuration(query.Get("timeout")); err != nil || p.timeout <= 0 || p.timeout > maxTimeout {
			return badRequest("timeout is %.40q: write a time above 0 and up to %v, such as 30s", query.Get("timeout"), maxTimeout)
		}
	}
	return nil
}

func (p *post) parseHeaders(r *http.Request) *admin.Error {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return refuse(http.StatusUnsupportedMediaType, "bad_body",
			"the broker does not unpack %.40q (send the body plain, or name its encoding in %sContent-Encoding)", encoding, headerPrefix)
	}
	if kind := r.Header.Get("Content-Type"); kind != "" && kind != formType {
		p.entry.Headers = wire.AppendHeader(p.entry.Headers, wire.HeaderContentType, kind)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Header)) {
		key, found := strings.CutPrefix(name, headerPrefix)
		if !found {
			continue
		}
		if key == "" {
			return badRequest("a name must follow %s, as in %[1]sTrace-Id", headerPrefix)
		}
		for _, value := range r.Header[name] {
			p.entry.Headers = wire.AppendHeader(p.entry.Headers, key, value)
		}
	}
	switch keys := r.Header.Values("Idempotency-Key"); {
	case len(keys) == 0:
	case len(keys) > 1 || keys[0] == "":
		return badRequest("give one Idempotency-Key that is not empty, or none")
	default:
		// Subscribers see the receipt, so it is a hash. No key has a newline.
		sum := sha256.Sum256([]byte(guard.UserOf(r.Context()).Name + "\n" + keys[0]))
		p.note.Receipt, p.note.Life = "http/"+base64.RawURLEncoding.EncodeToString(sum[:18]), keyLife
	}
	return nil
}

// run ends the guest only if it succeeds.
func (p *post) run(r *http.Request, b *body) (answer ack, refusal *admin.Error) {
	defer func() { b.release() }()
	if p.entry.Payload, refusal = b.read(r.Context(), p.Gateway, r.ContentLength, p.timeout); refusal != nil {
		return answer, refusal
	}
	ctx, cancel := context.WithTimeout(r.Context(), p.timeout)
	defer cancel()
	if p.note.Receipt != "" { // the first try may have gone to a peer a moment ago
		if late := p.consult(ctx, p.known); late != nil {
			return answer, p.unpublished(late)
		}
	}
	var published bool
	late := p.await(ctx, func() bool {
		fresh := p.ticket == nil
		if fresh {
			if refusal = p.submit(); p.ticket == nil {
				return refusal != nil
			}
			published, p.entry.Payload = true, nil
			b.release()
		}
		switch done, err := p.ticket.Await(p); {
		case !done:
			return false
		case err != nil && err.Reason == wire.CodeNoDisk && fresh: // later, the journal has taken it
			refusal = refusalOf(err)
		case err != nil:
			refusal = outcomeUnknown(err.Message)
		default:
			id, seq, level, copies := p.ticket.Message()
			answer = ack{Publication: id.String(), Sequence: seq, Level: level.String(), Copies: copies, Repeat: p.repeat}
			p.end()
		}
		return true
	})
	switch {
	case late == nil:
		return answer, refusal
	case !published:
		return answer, p.unpublished(late)
	case late == errLate:
		var cause string
		p.Loop.Do(func() { cause = cmp.Or(p.ticket.Cause(), "a disk or a link is slow (see aether status)") })
		return answer, outcomeUnknown("no ack in " + p.timeout.String() + ": " + cause)
	}
	return answer, outcomeUnknown(late.Detail)
}

// known reports whether this broker can answer for the key by itself.
func (p *post) known() bool {
	_, found := p.Host.Recall(p.note.Receipt, p.level, &p.entry)
	return found != gateway.Unknown
}

func outcomeUnknown(cause string) *admin.Error {
	return refuse(http.StatusServiceUnavailable, "outcome_unknown", "%s. The outcome is unknown: the message may yet be delivered", cause)
}

// unpublished words the end of a wait that came before the message was taken.
func (p *post) unpublished(late *admin.Error) *admin.Error {
	if late != errLate {
		return late
	}
	cause := "the broker is waiting for its peers"
	p.Loop.Do(func() {
		if err := p.Host.Journal.Fault(); err != nil {
			cause = err.Error()
		} else if !p.Host.Journal.HasRoom() {
			cause = "the broker's disk is not keeping up"
		}
	})
	return refusalOf(wire.Errorf(wire.CodeUnavailable, "nothing was published in %v: %s", p.timeout, cause))
}

// submit gets a ticket, or a refusal, or neither if it is to be called again.
func (p *post) submit() *admin.Error {
	if err := cmp.Or(p.dismissal, p.guest.Check(&p.entry)); err != nil {
		return refusalOf(err)
	}
	if key := p.note.Receipt; key != "" {
		switch ticket, found := p.Host.Recall(key, p.level, &p.entry); {
		case found == gateway.Repeated:
			p.ticket, p.repeat = &ticket, true
			return nil
		case found == gateway.Different:
			return refuse(http.StatusUnprocessableEntity, "key_reused", "this Idempotency-Key was used for another subject or body in the last %v (use a new key for each message)", keyLife)
		case p.Host.Remembers(key):
			if p.strayAt = cmp.Or(p.strayAt, time.Now()); time.Since(p.strayAt) < gateway.StrayPatience {
				return nil
			}
		}
	}
	if !p.guest.MayPublish() {
		return nil
	}
	ticket, err := p.guest.Publish(p.level, &p.entry, p.note)
	if err == nil {
		p.ticket = &ticket
	}
	return refusalOf(err)
}

func (p *post) end() {
	if p.ticket != nil {
		p.ticket.Abandon(p)
	}
	p.guest.End(false)
}
