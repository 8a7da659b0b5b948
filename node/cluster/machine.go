package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// machine applies the log to a Service. It is Raft's FSM.
type machine struct {
	service Service
	step    Step
	// halt is told why nothing more can be applied.
	halt func(error)
	// membersChanged must not wait for the machine.
	membersChanged func()

	// mu is held during every call of the service.
	mu    sync.Mutex
	state *state
	// ending are sessions of whose end the service has yet to hear.
	ending  []*session
	failure error

	// These can be read while the service is busy.
	applied  atomic.Uint64
	removed  atomic.Pointer[[]string]
	progress signal
	// savedBytes is the size of the latest snapshot, and unsavedBytes that of the
	// entries since.
	savedBytes, unsavedBytes atomic.Int64
	// agenda fires when a timer is set or a session opened.
	agenda signal
}

func newMachine(service Service, halt func(error), membersChanged func()) *machine {
	m := &machine{service: service, state: newState(), halt: halt, membersChanged: membersChanged}
	m.step.m = m
	m.removed.Store(new([]string))
	return m
}

func (m *machine) fail(err error) {
	if m.failure == nil {
		m.failure = err
		m.halt(err)
	}
}

// look calls f while nothing is being applied.
func (m *machine) look(f func(*state)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f(m.state)
}

func (m *machine) await(ctx context.Context, index uint64) error {
	if m.applied.Load() >= index {
		return nil
	}
	return m.progress.until(ctx, func() bool { return m.applied.Load() >= index })
}

func (m *machine) wasRemoved(id string) bool { return slices.Contains(*m.removed.Load(), id) }

func (m *machine) publishMembers() {
	m.removed.Store(new(slices.Clone(m.state.removed)))
	m.membersChanged()
}

func (m *machine) publishProgress() {
	if m.failure == nil {
		m.applied.Store(m.state.index)
		m.progress.fire()
	}
}

// Apply returns an outcome for each command, or nil if the entry was not applied.
func (m *machine) Apply(log *raft.Log) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.publishProgress()
	m.state.index = log.Index
	m.unsavedBytes.Add(int64(len(log.Data)))
	var e entry
	if err := unseal(log.Data, &e); err != nil {
		m.fail(fmt.Errorf("read entry %d: %w", log.Index, err))
	}
	if m.failure != nil || e.term != log.Term {
		return nil
	}
	m.state.now = max(m.state.now, e.time)
	m.state.timers.fire(m.state.now, func(name string) {
		if m.failure == nil {
			m.service.OnTimer(&m.step, name)
			m.reportEnded()
		}
	})
	outcomes := make([]outcome, len(e.commands))
	for i := 0; i < len(outcomes) && m.failure == nil; i++ {
		outcomes[i] = m.execute(&e.commands[i])
		outcomes[i].index = log.Index
		m.reportEnded()
	}
	if m.failure != nil {
		return nil
	}
	return outcomes
}

var errNoSession = refuse(codeSessionClosed, "%v: it expired or was closed (connect again for a new one)", ErrSessionClosed)

func (m *machine) execute(c *command) (o outcome) {
	deliver := func() []byte { return m.service.OnMessage(&m.step, c.session, c.body) }
	switch c.kind {
	case commandTick:
		return o
	case commandOpen:
		return m.open(c)
	case commandDecide:
		return outcome{reply: slices.Clone(deliver())}
	case commandSubmit:
		return m.submit(c, deliver)
	}
	s := m.state.sessions[c.session]
	switch {
	case s == nil:
		o.err = errNoSession
	case c.kind == commandRequest:
		o.reply, o.err = s.window.once(c.ticket, deliver)
	case c.kind == commandReceived:
		s.dropUpTo(c.received)
	case c.kind == commandClose:
		m.end(s, c.reason)
	}
	return o
}

func (m *machine) submit(c *command, deliver func() []byte) (o outcome) {
	from := m.state.members[c.member]
	switch {
	case from == nil:
		return outcome{err: errRemoved}
	case c.boot < from.boot:
		return outcome{err: refuse(codeRefused, "a later run of this member has used the cluster (if its directory is a copy, empty it and join again)")}
	case c.boot > from.boot:
		*from = submitter{boot: c.boot}
	}
	o.reply, o.err = from.window.once(c.ticket, deliver)
	return o
}

func (m *machine) open(c *command) outcome {
	if s := m.state.byKey[c.key]; s != nil {
		return outcome{session: s.id}
	}
	if len(m.state.sessions) >= c.maxSessions {
		return outcome{err: refuse(codeRefused, "the cluster has its limit of %d sessions (close some, or raise Config.MaxSessions)", c.maxSessions)}
	}
	m.state.lastSession++
	s := &session{id: m.state.lastSession, key: c.key}
	m.state.sessions[s.id], m.state.byKey[s.key] = s, s
	m.agenda.fire()
	m.service.OnOpen(&m.step, s.id)
	return outcome{session: s.id}
}

func (m *machine) end(s *session, reason CloseReason) {
	delete(m.state.sessions, s.id)
	delete(m.state.byKey, s.key)
	s.ended = reason
	s.news.fire()
	m.ending = append(m.ending, s)
}

// reportEnded runs between callbacks, so that none is called inside another.
func (m *machine) reportEnded() {
	for i := 0; i < len(m.ending) && m.failure == nil; i++ {
		m.service.OnClose(&m.step, m.ending[i].id, m.ending[i].ended)
	}
	m.ending = nil
}

// StoreConfiguration implements raft.ConfigurationStore.
func (m *machine) StoreConfiguration(index uint64, configuration raft.Configuration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var ids []string
	for _, server := range configuration.Servers {
		ids = append(ids, string(server.ID))
	}
	m.state.index = index
	m.state.setMembers(ids)
	m.publishMembers()
	m.publishProgress()
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure != nil {
		return nil, m.failure
	}
	whole := *m.state
	var err error
	if whole.service, err = m.service.OnSnapshot(); err != nil {
		return nil, err
	}
	sealed := seal(&whole)
	m.countFrom(sealed)
	return snapshot(sealed), nil
}

func (m *machine) countFrom(saved snapshot) {
	m.savedBytes.Store(int64(len(saved)))
	m.unsavedBytes.Store(0)
}

func (m *machine) Restore(source io.ReadCloser) error {
	sealed, err := io.ReadAll(source)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.countFrom(sealed)
	restored := newState()
	if err == nil {
		err = unseal(sealed, restored)
	}
	if err != nil {
		m.fail(fmt.Errorf("read the snapshot: %w", err))
	}
	return m.start(restored)
}

// start is called with mu held, or before Raft runs.
func (m *machine) start(from *state) error {
	if m.failure != nil {
		return m.failure
	}
	if err := m.service.OnStart(from.service); err != nil {
		m.fail(fmt.Errorf("the service cannot start from its snapshot: %w", err))
		return m.failure
	}
	from.service, m.state = nil, from
	m.publishMembers()
	m.publishProgress()
	return nil
}
