package tailnet

import (
	"cmp"
	"errors"
	"net/netip"
	"strings"
	"time"

	"tailscale.com/health"
	"tailscale.com/ipn"
	"tailscale.com/ipn/ipnstate"

	"github.com/aether/aether/node/admin"
)

const (
	// Changes are announced, except those of paths, which are polled.
	idleInterval = 3 * time.Second
	busyInterval = 200 * time.Millisecond
	// minInterval lets a burst of changes cost one look.
	minInterval = 20 * time.Millisecond

	// failurePatience is how long tries to reach the control server may fail
	// before it counts as down. If they neither fail nor succeed, a node that
	// can do without it waits returnPatience, and any other controlPatience.
	failurePatience = time.Second
	returnPatience  = 4 * time.Second
	controlPatience = 15 * time.Second
)

// monitor follows tsnet's state. It publishes the node's view, keeps the node
// logged in, and decides when Open returns.
type monitor struct {
	node  *Node
	login login
	saved saved

	// opened gets Open's result. After it, openedAs is the address that the
	// caller may have told others.
	opened   chan error
	decided  bool
	openedAs netip.Addr

	// heardAt is when the control server last showed life, or else the start.
	heardAt      time.Time
	heard        bool
	failingSince time.Time
	// notStartingAt is when tsnet was last seen in any state but Starting.
	notStartingAt time.Time
}

func newMonitor(n *Node, last saved) *monitor {
	return &monitor{node: n, login: login{node: n}, saved: last, opened: make(chan error, 1)}
}

func (m *monitor) run() {
	n := m.node
	changed, refusals := make(chan struct{}, 1), make(chan string, 1)
	n.loops.Go(func() {
		for n.pause(minInterval) {
			n.watch(changed, refusals)
		}
	})
	m.heardAt, m.notStartingAt = time.Now(), time.Now()
	for n.pause(minInterval) {
		if st, err := n.local.Status(n.ctx); err == nil {
			m.step(st)
		}
		interval := idleInterval
		if !m.decided || n.view.Load().status.State == admin.TailnetStarting {
			interval = busyInterval
		}
		select {
		case message := <-refusals:
			m.login.refused(message)
		case <-changed:
		case <-time.After(interval):
		case <-n.ctx.Done():
		}
	}
}

// pause reports whether the node is still open.
func (n *Node) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-n.ctx.Done():
		return false
	}
}

// watch never blocks on its channels, since tsnet drops a watcher that lags.
func (n *Node) watch(changed chan<- struct{}, refusals chan<- string) {
	watcher, err := n.local.WatchIPNBus(n.ctx, ipn.NotifyInitialState|ipn.NotifyInitialHealthState|ipn.NotifyPeerChanges|ipn.NotifyNoNetMap)
	if err != nil {
		return
	}
	defer watcher.Close()
	for {
		notice, err := watcher.Next()
		if err != nil {
			return
		}
		if notice.ErrMessage != nil {
			offer(refusals, *notice.ErrMessage)
		}
		offer(changed, struct{}{})
	}
}

func offer[T any](c chan<- T, value T) bool {
	select {
	case c <- value:
		return true
	default:
		return false
	}
}

func (m *monitor) step(st *ipnstate.Status) {
	n := m.node
	v := newView(st, m.saved, n.config.PeerTag)
	fatal := m.judge(st, v)
	if v.running() {
		m.remember(v)
	}
	before := n.view.Swap(v).status
	n.ports.follow(n)
	n.discovery.follow(n)
	if !m.decided {
		m.decide(v, fatal)
	}
	if now := v.status; now.Problem != "" && now.Problem != before.Problem && (!fatal || m.openedAs.IsValid()) {
		n.config.Logger.Warn("tailnet: "+now.Problem, "state", now.State)
	} else if v.running() && now.Problem == "" && (before.State != now.State || before.Problem != "") {
		n.config.Logger.Info("on the tailnet", "name", now.Name, "address", now.Address)
	}
}

// judge fills in the state and the problem, and reports whether waiting for
// the tailnet is of no use.
func (m *monitor) judge(st *ipnstate.Status, v *view) (fatal bool) {
	tracker := m.node.server.Sys().HealthTracker.Get()
	s, polling := &v.status, tracker.GetInPollNetMap()
	cause := m.noteLoginError(tracker.CurrentState().Warnings[health.LoginStateWarnable.Code].Args[health.ArgError])
	// tsnet stays Starting for as long as it reaches no relay, though it can
	// already reach peers directly.
	up := st.BackendState == ipn.Running.String() || st.BackendState == ipn.Starting.String() && len(st.TailscaleIPs) > 0 && time.Since(m.notStartingAt) > returnPatience
	if st.BackendState != ipn.Starting.String() {
		m.notStartingAt = time.Now()
	}
	if up {
		m.login.succeeded()
	} else if st.BackendState == ipn.NeedsLogin.String() || m.login.failure != "" {
		m.login.renew(m.node.ctx, st)
	}
	s.ControlReachable = polling || m.login.failure != "" || st.AuthURL != "" && cause == ""
	if s.ControlReachable {
		m.heard, m.heardAt = true, time.Now()
	}

	switch {
	case up && !firstIPv4(st.TailscaleIPs).IsValid():
		s.State, s.Problem = admin.TailnetOffline, lacksIPv4
		return true
	case up:
		s.State, s.Problem = admin.TailnetRunning, m.runningProblem(st, v)
	case st.BackendState == ipn.NeedsMachineAuth.String():
		m.login.succeeded()
		s.State, s.Problem = admin.TailnetNeedsApproval, needsApproval
	case m.login.failure != "":
		s.State, s.Problem = admin.TailnetNeedsLogin, m.login.failure
		if m.saved.Address.IsValid() {
			s.Problem = "the node has to log in again, but " + s.Problem
		}
		return true
	case m.login.link != "" && st.AuthURL != "":
		s.State, s.Problem = admin.TailnetNeedsLogin, needsFirstLogin
		if m.saved.Address.IsValid() {
			s.Problem = needsNewLogin
		}
	case !s.ControlReachable && m.controlIsDown():
		s.State, s.Problem = admin.TailnetOffline, explainUnreachable(m.node.config.ControlURL, cause)
		return true
	default:
		s.State = admin.TailnetStarting
	}
	return false
}

// noteLoginError takes the error of tsnet's last try to log in, and returns it
// if it means that the control server was not reached.
func (m *monitor) noteLoginError(text string) (cause string) {
	if answer, ok := strings.CutPrefix(text, "register request: http 4"); ok {
		// Some servers refuse with an HTTP status, which tsnet does not announce.
		m.login.refused("HTTP 4" + answer)
	} else if strings.HasPrefix(text, "fetch control key") || strings.HasPrefix(text, "register request") {
		m.failingSince = cmp.Or(m.failingSince, time.Now())
		return m.node.secrets.clean(text)
	}
	m.failingSince = time.Time{}
	return ""
}

func (m *monitor) optional() bool { return m.saved.Address.IsValid() && !m.node.config.Required }

func (m *monitor) controlIsDown() bool {
	patience := controlPatience
	if m.optional() && !m.heard && m.login.tried == "" {
		patience = returnPatience
	}
	return time.Since(m.heardAt) > patience || !m.failingSince.IsZero() && time.Since(m.failingSince) > failurePatience
}

func (m *monitor) runningProblem(st *ipnstate.Status, v *view) string {
	switch config := m.node.config; {
	case m.openedAs.IsValid() && m.openedAs != v.address:
		return explainMove(m.openedAs, v.address)
	case !v.status.ControlReachable && time.Since(m.heardAt) > returnPatience:
		return explainUnreachable(config.ControlURL, "only peers that are already known are in reach")
	case config.HTTPS && len(st.CertDomains) == 0:
		return lacksHTTPS
	case !v.status.KeyExpiresAt.IsZero() && time.Until(*st.Self.KeyExpiry) < expiryNotice:
		return explainExpiry(*st.Self.KeyExpiry)
	}
	return ""
}

func (m *monitor) decide(v *view, fatal bool) {
	switch starting := v.status.State == admin.TailnetStarting; {
	case v.running(), m.optional() && !starting:
		m.decided, m.openedAs = true, v.address
		m.opened <- nil
	case fatal:
		m.decided = true
		m.opened <- errors.New(v.status.Problem)
	}
}

func (m *monitor) remember(v *view) {
	n := m.node
	now := saved{ControlURL: n.config.ControlURL, Address: v.address, Name: v.status.Name}
	now.Port = cmp.Or(n.server.Sys().MagicSock.Get().LocalPort(), m.saved.Port)
	if now == m.saved {
		return
	}
	if m.saved.Address.IsValid() && m.saved.Address != now.Address {
		n.config.Logger.Warn("the node has a new tailnet address", "was", m.saved.Address, "address", now.Address)
	}
	m.saved = now
	if err := n.dir.save(now); err != nil {
		n.config.Logger.Warn("cannot save the tailnet address, so the next start needs the control server", "error", err)
	}
}
