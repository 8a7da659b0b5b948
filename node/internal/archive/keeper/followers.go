package keeper

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/engine"
)

const (
	// syncPatience is how long readers wait for a replica before it is no longer in sync.
	// It outlasts takeoverDelay, so that a home which is cut off shows them nothing
	// new until its successor has been chosen.
	syncPatience = 5 * time.Second
	// closeBehind is the lag at which a replica starts to come into sync.
	closeBehind = time.Second
)

// address is what tells a recording's targets apart.
type address struct {
	broker   wire.Incarnation
	mesh, as string
}

func addressOf(t archive.Target) address { return address{t.Broker, t.Address, t.As} }

func find(m *archive.Manifest, a address) *archive.Target {
	if i := slices.IndexFunc(m.Targets, func(t archive.Target) bool { return addressOf(t) == a }); i >= 0 {
		return &m.Targets[i]
	}
	return nil
}

// followers is a home's view of its replicas and copies. Readers get only what every
// replica that is in sync has synced, so a takeover changes no position that they have seen.
type followers struct {
	// tending is held by whoever starts or removes senders.
	tending   sync.Mutex
	mu        sync.Mutex
	senders   map[address]*sender
	dismissed bool
}

// standing is how far a target is. The followers' lock guards it.
type standing struct {
	position, revision uint64
	openBytes          int64
	// levelAt is when it last had all that there was.
	levelAt time.Duration
	// holds is true from when it starts to come into sync, which it is once it has mustReach.
	holds     bool
	mustReach uint64
	// finished is set once it wants no more, with a refusal if that came early.
	finished bool
	refusal  error
}

// enlist gives each target a sender, which tendFollowers starts.
func (d *duty) enlist() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.r.Manifest().Targets {
		if a := addressOf(t); d.senders[a] == nil && !t.Done {
			d.senders[a] = &sender{d: d, address: a, standing: standing{holds: t.InSync, levelAt: d.k.now()}}
		}
	}
	d.hold()
}

// hold needs the lock.
func (d *duty) hold() {
	if d.deposed() {
		return
	}
	limit := uint64(math.MaxUint64)
	for _, s := range d.senders {
		if s.holds {
			limit = min(limit, s.position)
		}
	}
	d.r.Hold(limit)
}

func (d *duty) tendFollowers(m *mesh) error {
	if !d.tending.TryLock() { // the next tick will do
		return nil
	}
	defer d.tending.Unlock()
	var err error
	// A trial spares each tick the wait for a write that is under way.
	before := *d.r.Manifest()
	trial := before
	if trial.Targets = slices.Clone(trial.Targets); d.review(m, &trial) {
		err = d.r.Update(func(next *archive.Manifest) error {
			if d.deposed() || !d.review(m, next) {
				return archive.ErrUnchanged
			}
			return nil
		})
		for _, t := range trial.Targets {
			if was := find(&before, addressOf(t)); err == nil && was != nil && was.InSync && !t.InSync {
				d.k.cfg.Logger.Warn("a replica has fallen behind, and would not take over", "event_type", "replica_behind", "recording", trial.Name, "replica", m.name(t.Broker))
			}
		}
	}
	d.enlist()
	var ended []*job
	d.mu.Lock()
	manifest := d.r.Manifest()
	for a, s := range d.senders {
		switch t := find(manifest, a); {
		case t == nil || t.Done:
			ended = append(ended, s.job)
			delete(d.senders, a)
		case !t.InSync && d.k.now()-s.levelAt > syncPatience:
			s.holds = false // only now that the manifest says so
			fallthrough
		default:
			if s.job.over() && !d.dismissed {
				s.job = d.k.spawn(s.run)
			}
		}
	}
	d.hold()
	d.mu.Unlock()
	for _, j := range ended {
		j.stop()
	}
	return err
}

// review takes the replicas that lag out of sync, replaces those whose broker has been
// removed, and takes in any that it did not know.
func (d *duty) review(m *mesh, next *archive.Manifest) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i := range next.Targets {
		t := &next.Targets[i]
		if s := d.senders[addressOf(*t)]; t.InSync && s != nil && d.k.now()-s.levelAt > syncPatience {
			t.InSync, changed = false, true
		}
		if m.Removed[t.Broker] && t.As == "" && t.Follow && !t.InSync {
			if p := d.k.candidate(m, next); p != nil {
				*t, changed = archive.Target{Broker: p.Incarnation, Follow: true}, true
			}
		}
		if home := m.newHomeOfCopy(*t); home != 0 && find(next, address{broker: home, as: t.As}) == nil {
			t.Broker, changed = home, true
		}
	}
	// A replica that was promoted may never have heard of the others, or that one has since been the home.
	for _, c := range m.listings[next.ID] {
		follow := c.Follow || c.Deposed
		switch t := find(next, address{broker: c.holder}); {
		case !c.Replica || c.holder == d.k.cfg.Self.Incarnation || slices.Contains(next.Dismissed, c.holder):
		case t == nil:
			next.Targets, changed = append(next.Targets, archive.Target{Broker: c.holder, Follow: follow, Done: !follow}), true
		case t.Done && c.Deposed && c.Term < next.Term:
			t.Follow, t.Done, changed = true, false, true
		}
	}
	before := len(next.Targets) + len(next.Dismissed)
	next.Targets = slices.DeleteFunc(next.Targets, m.hopeless)
	// A broker that stayed dismissed would delete its new replica as fast as that came.
	next.Dismissed = slices.DeleteFunc(slices.Clone(next.Dismissed), func(id wire.Incarnation) bool { return find(next, address{broker: id}) != nil })
	return changed || len(next.Targets)+len(next.Dismissed) < before
}

// newHomeOfCopy is where a copy in this mesh has moved to from a broker that no longer
// passes offers on, or 0.
func (m *mesh) newHomeOfCopy(t archive.Target) wire.Incarnation {
	if t.As == "" || t.Broker == 0 || t.Fresh || m.linked(t.Broker) && !m.Removed[t.Broker] {
		return 0
	}
	if l, _ := m.find(t.As); m.available(l) {
		return l.home().holder
	}
	return 0
}

// hopeless reports whether a target went with its broker. A following replica is made
// again, and a copy may live on elsewhere.
func (m *mesh) hopeless(t archive.Target) bool {
	switch {
	case !m.Removed[t.Broker]:
		return false
	case t.As == "":
		return !t.Follow
	}
	l, _ := m.find(t.As)
	return t.Fresh || !m.available(l) && !slices.ContainsFunc(l, func(c claim) bool { return !m.Removed[c.holder] })
}

// candidate is the fit broker that holds the fewest recordings and not this one, or nil.
func (k *Keeper) candidate(m *mesh, manifest *archive.Manifest) (best *engine.Peer) {
	load := map[wire.Incarnation]int{}
	for _, l := range m.listings {
		for _, c := range l {
			load[c.holder]++
		}
	}
	for i := range m.Brokers {
		p := &m.Brokers[i]
		taken := p.Incarnation == k.cfg.Self.Incarnation || find(manifest, address{broker: p.Incarnation}) != nil
		if p.Fit && p.Disk && !taken && (best == nil || load[p.Incarnation] < load[best.Incarnation]) {
			best = p
		}
	}
	return best
}

func (d *duty) dismiss() {
	d.mu.Lock()
	d.dismissed = true
	var jobs []*job
	for _, s := range d.senders {
		jobs = append(jobs, s.job)
	}
	d.mu.Unlock()
	for _, j := range jobs {
		j.stop()
	}
}

// note takes in what a target has synced, since an outline that was sent at a time.
func (d *duty) note(s *sender, ask *pipe.Ask, outlinedAt time.Duration) error {
	if ask.Revision == 0 {
		return nil
	}
	t := find(d.r.Manifest(), s.address)
	d.mu.Lock()
	s.position, s.revision, s.openBytes, s.levelAt = ask.Position, ask.Revision, ask.OpenBytes, max(s.levelAt, outlinedAt)
	joins := t != nil && t.As == "" && t.Follow && !s.holds && d.k.now()-outlinedAt < closeBehind
	s.holds = s.holds || joins
	if d.hold(); joins {
		s.mustReach = d.r.View().Stop // readers may have had all that
	}
	inSync := s.holds && s.position >= min(s.mustReach, d.r.View().Stop)
	d.mu.Unlock()
	if t == nil || t.InSync || !inSync {
		return nil
	}
	return d.r.Update(func(m *archive.Manifest) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if t := find(m, s.address); t != nil && s.holds && !d.deposed() && m.Revision == ask.Revision {
			t.InSync, s.levelAt = true, d.k.now()
			return nil
		}
		return archive.ErrUnchanged
	})
}

// standingOf also returns the target's problem, if it has one.
func (d *duty) standingOf(a address) (standing, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s := d.senders[a]; s != nil {
		return s.standing, s.trouble.get()
	}
	return standing{}, nil
}

// mirrored reports whether every replica that readers wait for has all of a view.
func (d *duty) mirrored(v *archive.View) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.senders {
		if s.holds && (s.revision < v.Revision || s.revision == v.Revision && s.openBytes < v.Tail.Bytes) {
			return false
		}
	}
	return true
}

// rival names a following replica that may have taken over where most of the mesh is.
func (d *duty) rival() string {
	m := d.k.mesh()
	for _, t := range d.r.Manifest().Targets {
		if t.As == "" && t.Follow && m.outnumbered() && !m.linked(t.Broker) {
			return m.name(t.Broker)
		}
	}
	return ""
}

func (d *duty) checkRival() error {
	if rival := d.rival(); rival != "" {
		return wire.Errorf(wire.CodeUnavailable, "%s is cut off from most of the mesh, where %s may have taken over (mend the network, or unreplicate that)", d.k.cfg.Self.Name(), rival)
	}
	return nil
}

// settle returns once a takeover could no longer undo the changes so far.
func (d *duty) settle(ctx context.Context) error {
	goal := archive.View{Manifest: d.r.Manifest()}
	return poll(ctx, func() (bool, error) {
		switch v := d.r.View(); {
		case d.mirrored(&goal) && d.rival() == "":
			return true, nil
		case d.deposed() || v.Broken != nil || d.rival() != "":
			return false, wire.Errorf(wire.CodeUnconfirmed, "%s made the change, but has lost touch with a replica, whose takeover would undo it (look at the recording once the mesh is whole)", d.k.cfg.Self.Name())
		}
		return false, nil
	})
}

// checkCopies keeps a detach from taking what a copy has yet to fetch.
func (d *duty) checkCopies(position uint64) error {
	v := d.r.View()
	boundary, err := v.Boundary(position) // Detach says what is wrong with it
	for _, t := range v.Targets {
		// One that has every message of the last segment may still lack its gaps or its index.
		at, _ := d.standingOf(addressOf(t))
		if lacks := at.position < boundary || at.position == boundary && at.revision < v.Revision; err == nil && t.As != "" && lacks {
			return archive.Replaying("the copy %s at %s has yet to fetch what lies below position %d (wait for it, or unreplicate it)", t.As, d.k.label(d.k.mesh(), t), boundary)
		}
	}
	return nil
}

// label names a target without its token.
func (k *Keeper) label(m *mesh, t archive.Target) string {
	if t.Broker != 0 {
		return m.name(t.Broker)
	}
	_, addresses, _ := k.cfg.Outside(t.Address) // it was checked when it was added
	return strings.Join(addresses, ",")
}

func (d *duty) describe(m *mesh, t archive.Target) admin.Replica {
	at, problem := d.standingOf(addressOf(t))
	out := admin.Replica{To: d.k.label(m, t), As: t.As, Follow: t.Follow, InSync: t.InSync, Position: at.position}
	for _, c := range m.listings[d.r.Manifest().ID] {
		if c.holder == t.Broker && t.As == "" && at.revision == 0 {
			out.Position = c.Recording.StopPosition
		}
	}
	if problem != nil {
		out.Problem = problem.Error()
	}
	return out
}
