package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/node/admin"
)

const takeOver = "; if the only orchestrator of 'aether up' is lost for good, run 'aether up --take-over' on another machine"

func (e *exam) checkPeers(ctx context.Context) {
	e.Tailnet.need(ctx, e.Brokers)
	seeds := askAll(ctx, e, e.Brokers, e.Status)
	for _, a := range seeds {
		if a.err == nil && !e.knows(a.value.Incarnation) {
			e.brokers[a.addr] = a.value
		}
	}
	silent := e.askOrchestrators(ctx)
	if len(e.brokers) == 0 {
		e.explainNoBroker(seeds)
	}
	e.checkRoster(ctx)
	if e.account != nil {
		e.checkHosts(ctx)
		e.checkComponents()
	} else if len(e.brokers) > 0 || len(seeds) == 0 && !e.MayBeDown {
		for _, a := range silent {
			e.fail("peers", fixFor(a.err)+takeOver, "the orchestrator at %s does not answer, so nothing is replaced: %v", a.addr, cause(a.err))
		}
	}
	e.checkJoin(ctx)
}

func (e *exam) knows(incarnation string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(e.brokers)), func(s admin.Status) bool { return s.Incarnation == incarnation })
}

func (e *exam) explainNoBroker(seeds []answer[admin.Status]) {
	for _, a := range seeds {
		if refusal, ok := errors.AsType[*admin.Error](a.err); ok && refusal.StatusCode == http.StatusForbidden && refusal.Code == "denied" {
			e.ok("peers", "the broker at %s accepts the login, whose role may see no more of the mesh", a.addr)
			return
		}
	}
	refused := slices.ContainsFunc(seeds, func(a answer[admin.Status]) bool { return e.Refused(a.err) })
	if e.account != nil && len(seeds) == 0 {
		e.warn("peers", "wait for one that is starting, or add one with 'aether mesh add broker'", "no broker is running")
	}
	if e.MayBeDown && !refused && e.account == nil {
		e.warn("peers", e.Start, "no broker is running")
		return
	}
	for _, a := range seeds {
		fix := fixFor(a.err)
		if e.Refused(a.err) && !errors.Is(a.err, keyring.ErrRefused) {
			fix = "use a whole connection string from 'aether user add', or the mesh key"
		}
		e.fail("peers", fix, "the broker at %s cannot be asked: %v", a.addr, cause(a.err))
	}
}

// checkRoster asks each member itself, and then what each says of the others.
func (e *exam) checkRoster(ctx context.Context) {
	var members []admin.Member
	var addrs []string
	for _, s := range e.byID() {
		for _, m := range s.Members {
			if !e.knows(m.Incarnation) && !slices.ContainsFunc(members, func(other admin.Member) bool { return other.Incarnation == m.Incarnation }) {
				members, addrs = append(members, m), append(addrs, m.Address)
			}
		}
	}
	e.Tailnet.need(ctx, addrs)
	for i, a := range askAll(ctx, e, addrs, e.Status) {
		switch m := members[i]; {
		case a.err != nil:
			e.fail("peers", fixFor(a.err), "broker-%d at %s does not answer: %v", m.BrokerID, a.addr, cause(a.err))
		case a.value.Incarnation != m.Incarnation:
			e.warn("peers", "if it stays so, run 'aether member remove "+m.Incarnation+"'", "broker-%d is on the roster, and another broker has its address %s", m.BrokerID, a.addr)
			if !e.knows(a.value.Incarnation) {
				e.brokers[a.addr] = a.value
			}
		default:
			e.brokers[a.addr] = a.value
		}
	}
	for _, s := range e.byID() {
		e.checkBroker(s)
	}
}

func (e *exam) byID() []admin.Status {
	return slices.SortedFunc(maps.Values(e.brokers), func(a, b admin.Status) int { return a.BrokerID - b.BrokerID })
}

func (e *exam) checkBroker(s admin.Status) {
	who, explained := nameOf(s.BrokerID, s.HostID), e.checkLinks(s)
	switch h := s.Health; {
	case h.Status == admin.HealthDiskFault:
		e.checkDiskFault(s)
	case h.AcksWait != "":
		e.warn("peers", "bring up another broker, or publish with --ack accepted", "%s at %s answers, but publishes wait: %s", who, s.Broker, h.AcksWait)
	case h.Status != admin.HealthOK && (h.Status != admin.HealthDegraded || !explained):
		e.warn("peers", "if this lasts, see its log", "%s at %s answers, and is %s: %s", who, s.Broker, h.Status, h.Detail)
	default:
		e.ok("peers", "broker-%d at %s answers", s.BrokerID, s.Broker)
	}
}

// checkLinks reports whether a link is missing, which then has a finding of its own.
// Both ends know of a fault, and the first to be asked speaks for them.
func (e *exam) checkLinks(s admin.Status) (missing bool) {
	for _, m := range s.Members {
		missing = missing || !m.Linked
		pair := [2]string{min(s.Incarnation, m.Incarnation), max(s.Incarnation, m.Incarnation)}
		own, peer := nameOf(s.BrokerID, s.HostID), nameOf(m.BrokerID, m.HostID)
		switch {
		case e.badLinks[pair], !e.knows(m.Incarnation):
			continue
		case m.Flapping:
			e.warn("peers", "check the cable, Wi-Fi or VPN between the two machines, and whether either is overloaded; this clears 10 minutes after the last break",
				"the link between %s and %s keeps breaking (%d times so far; last: %s)", own, peer, m.LinkBreaks, m.LinkProblem)
		case !m.Linked:
			e.fail("peers", "let TCP and UDP pass both ways between the two machines, and check the address that each advertises",
				"%s has no link to %s at %s, though both answer this machine: %s", own, peer, m.Address, cmp.Or(m.LinkProblem, "it is dialling"))
		default:
			continue
		}
		e.badLinks[pair] = true
	}
	return missing
}

func nameOf(brokerID int, host string) string {
	if host == "" {
		return fmt.Sprint("broker-", brokerID)
	}
	return fmt.Sprintf("broker-%d on %s", brokerID, host)
}

// checkJoin fails only if all are silent, since any one of them lets a member in.
func (e *exam) checkJoin(ctx context.Context) {
	e.Tailnet.need(ctx, e.Join)
	answers := e.reachAll(ctx, e.Join)
	enough := len(e.brokers) > 0 || slices.ContainsFunc(answers, func(a answer[struct{}]) bool { return a.err == nil })
	for _, a := range answers {
		switch {
		case a.err == nil:
			e.ok("peers", "the join address %s answers", a.addr)
		case errors.Is(a.err, keyring.ErrRefused):
			e.fail("peers", fixFor(a.err), "the join address %s: %v", a.addr, a.err)
		case enough && e.Tailnet != nil: // which spans sites whose LANs do not meet
			e.ok("peers", "the join address %s does not answer, and others serve in its place", a.addr)
		case enough, e.MayBeDown && slices.Contains(e.Brokers, a.addr): // the latter is to start with the rest
			e.warn("peers", fixFor(a.err), "the join address %s does not answer: %v", a.addr, cause(a.err))
		default:
			e.fail("peers", fixFor(a.err), "the join address %s does not answer: %v", a.addr, cause(a.err))
		}
	}
}
