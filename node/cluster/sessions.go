package cluster

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
)

// checksPerTimeout is how often the leader looks for silent clients. It counts
// checks and not time, so that a leader that was frozen blames nobody.
const checksPerTimeout = 8

// attach opens a client's session, or finds it again.
func (r *reign) attach(h *hello) (func(net.Conn), SessionID, error) {
	id := h.session
	if id == 0 {
		o, err := r.commit(r.n.door.ctx, command{kind: commandOpen, key: h.key, maxSessions: r.n.cfg.MaxSessions})
		if err != nil {
			return nil, 0, err
		}
		id = o.session
	}
	var s *session
	r.n.machine.look(func(state *state) { s = state.sessions[id] })
	if s == nil || s.key != h.key {
		return nil, 0, errNoSession
	}
	s.silentChecks.Store(0)
	return func(conn net.Conn) { r.serveSession(conn, s, h.received) }, id, nil
}

func (r *reign) serveSession(conn net.Conn, s *session, received uint64) {
	srv := newServer(r.ctx, conn, r.n.cfg)
	srv.heard = func() { s.silentChecks.Store(0) }
	var pushing sync.WaitGroup
	defer pushing.Wait()
	pushing.Go(func() { r.push(srv, s, received) })
	pushing.Go(func() { r.pushMembers(srv) })
	srv.serve(r.n.cfg, func(ctx context.Context, call frame) (frame, error) {
		c := command{session: s.id}
		switch call.op {
		case opRequest:
			c.kind, c.ticket, c.body = commandRequest, call.ticket, call.body
		case opReceived:
			c.kind, c.received = commandReceived, call.index
		case opClose:
			c.kind, c.reason = commandClose, ClosedByClient
		default:
			return frame{}, errUnknownCall(call.op)
		}
		o, err := r.commit(ctx, c)
		return frame{body: o.reply}, err
	})
}

// push sends a client the service's messages, and at last the end of its session.
func (r *reign) push(srv server, s *session, sent uint64) {
	for {
		news := s.news.wait()
		var messages [][]byte
		var ended CloseReason
		r.n.machine.look(func(*state) {
			sent = min(max(sent, s.received), s.received+uint64(len(s.unread)))
			messages, ended = slices.Clone(s.unread[sent-s.received:]), s.ended
		})
		for _, message := range messages {
			if sent++; srv.send(srv.ctx, frame{op: opMessage, index: sent, body: message}) != nil {
				return
			}
		}
		if ended != 0 {
			srv.settle()
			text := fmt.Appendf(nil, "%v: %v (connect again for a new one)", ErrSessionClosed, ended)
			_ = srv.send(srv.ctx, frame{op: opEnded, code: codeSessionClosed, body: text}) // or it learns so on reconnecting
			return
		}
		if !pause(srv.ctx, forever, news) {
			return
		}
	}
}

// pushMembers keeps a client able to find the next leader, which may have joined
// or moved since the client connected.
func (r *reign) pushMembers(srv server) {
	var told string
	for {
		changed := r.n.changed.wait()
		var addresses []string
		for _, server := range r.n.servers() {
			addresses = append(addresses, peerAt(server.Address).address)
		}
		if list := strings.Join(addresses, " "); list != told {
			told = list
			_ = srv.send(srv.ctx, frame{op: opMembers, body: []byte(list)}) // it fails only when the link has ended
		}
		if !pause(srv.ctx, forever, changed) {
			return
		}
	}
}

func (r *reign) expireSessions() {
	for {
		agenda := r.n.machine.agenda.wait()
		var open int
		var silent []SessionID
		r.n.machine.look(func(state *state) {
			open = len(state.sessions)
			for id, s := range state.sessions {
				if s.silentChecks.Add(1) > checksPerTimeout {
					silent = append(silent, id)
				}
			}
		})
		var closing sync.WaitGroup
		for _, id := range silent {
			// If this fails, the session has ended or is the next leader's concern.
			closing.Go(func() { _, _ = r.commit(r.ctx, command{kind: commandClose, session: id, reason: Expired}) })
		}
		closing.Wait()
		if open == 0 && !pause(r.ctx, forever, agenda) || !pause(r.ctx, r.n.cfg.SessionTimeout/checksPerTimeout, nil) {
			return
		}
	}
}
