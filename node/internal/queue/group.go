package queue

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/auth"
	"github.com/aether/aether/node/internal/delivery"
	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/table"
	"github.com/aether/aether/node/internal/wire"
)

const (
	// A durable group is a durable subscription. Any other keeps its cursor under this
	// prefix, for the next runner, until its last member leaves for good.
	passingPrefix = "queue/"
	// tombstoneLife is short, since a cursor that comes back is only used by a member that asks for it.
	tombstoneLife = 10 * time.Minute

	commitInterval = 200 * time.Millisecond
	// idleCommitInterval paces commits that only pass over messages which did not match.
	idleCommitInterval = 30 * time.Second
)

// group is a queue group on its runner. It is the sink of its own subscription.
type group struct {
	desk       *Desk
	key        string
	request    wire.Join // its first member's
	subscriber *delivery.Subscriber
	generation uint64
	started    bool
	failure    *wire.Error

	members fifo.Set[*member]
	dealer

	// reached is how far the subscription has come, where that is yet to be committed.
	reached     frontier.Frontier
	committed   frontier.Frontier // all of the cursor, unless the group is durable
	settled     bool              // something since the last commit
	committedAt time.Duration
}

// member is a seat on its runner.
type member struct {
	address
	group      *group
	window     int
	ackTimeout time.Duration
	jobs       map[messageID]*job
	bytes      int
}

func groupKey(f *wire.Join) string {
	if f.Durable {
		return f.Group
	}
	return fmt.Sprintf("%s%s %t %s", passingPrefix, f.Filter, f.Parent, f.Group)
}

func (d *Desk) admit(at address, f *wire.Join) {
	key := groupKey(f)
	g := d.groups[key]
	_, err := f.Filters(d.cfg.Limits)
	if err == nil && g != nil && g.request.Filter != f.Filter {
		err = wire.Errorf(wire.CodeDurable, "the durable queue group %q has filter %s: use that, or pick another name", f.Group, g.request.Filter)
	}
	if err != nil {
		d.send(at.broker, &wire.Dismiss{Member: at.seat, Cause: *err})
		return
	}
	if g == nil {
		g = &group{desk: d, key: key, request: *f}
		d.groups[key] = g
		d.allGroups.Add(g)
	}
	m := &member{address: at, group: g, window: f.Window, ackTimeout: f.AckTimeout, jobs: map[messageID]*job{}}
	d.members[at] = m
	g.members.Add(m)
	g.free.Add(m)
	if g.open(); g.started {
		d.send(m.broker, &wire.Joined{Member: m.seat})
		g.resume()
	}
}

// open subscribes, once the broker has heard from its peers what the cursor is.
func (g *group) open() {
	d, f := g.desk, &g.request
	if g.subscriber != nil || !d.joined {
		return
	}
	request := wire.Subscribe{Interest: wire.Interest{Filter: f.Filter, High: math.MaxUint8}, Credit: wire.MaxFrameBytes, Start: f.Start, Time: f.Time}
	if f.Durable {
		request.Durable = f.Group
	} else if stored := d.cfg.Table.Get(g.key); f.Returning && !stored.Deleted {
		request.Start, request.Generation = wire.FromCursor, stored.Generation
		g.committed.Merge(stored.Cursor)
		request.Cursor = maps.Clone(g.committed)
	}
	// Each member's own broker has checked its rights.
	g.subscriber = d.cfg.Hub.Attach(g)
	g.subscriber.User, g.subscriber.Silent = &auth.User{User: admin.User{Name: f.Owner, Role: admin.RoleAdmin}}, true
	filters, _ := f.Filters(d.cfg.Limits)
	g.subscriber.SubscribeTo(&request, filters)
}

// Send implements wire.Sink.
func (g *group) Send(f wire.Frame) {
	cost := 0
	switch f := f.(type) {
	case *wire.Subscribed:
		g.start(f)
	case *wire.Deliver:
		cost = f.Cost()
		g.reached.Advance(f.Batch.Publication(), f.Batch.Range().Last)
		g.take(f.Batch)
	case *wire.Progress:
		cost = f.Cost()
		g.reached.Merge(f.Cursor)
	case *wire.Gap:
		cost, g.settled = f.Cost(), true
		g.reached.Advance(f.Publication, f.Last)
		for m := range g.members.All() {
			missed := wire.Missed{Gap: *f}
			missed.Subscription = m.seat
			g.desk.send(m.broker, &missed)
			break
		}
	case *wire.Reject:
		g.failure = &f.Cause
		g.desk.failed.Add(g)
	}
	if cost > 0 { // HasRoom is what holds it back
		g.subscriber.Credit(&wire.Credit{Amount: cost})
	}
}

func (g *group) start(f *wire.Subscribed) {
	if g.started, g.generation = true, f.Generation; g.generation == 0 {
		g.committed.Merge(f.Cursor)
		g.desk.wrote = true
		g.generation = g.desk.cfg.Table.Put(g.key, "", f.Cursor)
	}
	for m := range g.members.All() {
		g.desk.send(m.broker, &wire.Joined{Member: m.seat})
	}
}

// resume deals what waits, and has the subscription read on if that leaves room.
func (g *group) resume() {
	if g.deal(); g.started && g.HasRoom() {
		g.subscriber.Drained()
	}
}

func (g *group) remove(m *member, returning bool) {
	d := g.desk
	delete(d.members, m.address)
	g.members.Remove(m)
	g.takeBack(m, func(*job) bool { return true })
	if g.free.Remove(m); g.members.Len() > 0 {
		g.resume()
		return
	}
	if g.commit(); g.subscriber != nil {
		g.subscriber.Close()
	}
	if g.started && !g.request.Durable && !returning {
		d.cfg.Table.Merge(table.Entry{Key: g.key, Generation: g.generation, Deleted: true, Value: table.Brief(tombstoneLife, "")})
	}
	delete(d.groups, g.key)
	d.allGroups.Remove(g)
	d.failed.Remove(g)
}

// disband sends the members of a group whose subscription was rejected away.
func (g *group) disband() {
	g.started, g.dealer = false, dealer{}
	for _, m := range slices.Collect(g.members.All()) {
		g.desk.send(m.broker, &wire.Dismiss{Member: m.seat, Cause: *g.failure})
		clear(m.jobs)
		g.remove(m, true)
	}
}

func (g *group) tick() {
	if !g.started {
		return
	}
	g.tickDealer()
	if since := g.desk.now - g.committedAt; since >= idleCommitInterval || (g.settled && since >= commitInterval) {
		g.commit()
	}
}

// commit stores in each publication the point before its first unsettled message.
func (g *group) commit() {
	if !g.started || len(g.reached) == 0 {
		return
	}
	cursor := frontier.Frontier{}
	for id, seq := range g.reached {
		if first, held := g.firstUnsettled(id); held {
			seq = first - 1
		} else {
			delete(g.reached, id)
		}
		cursor.Advance(id, seq)
	}
	g.settled, g.committedAt = false, g.desk.now
	if g.request.Durable {
		g.subscriber.Commit(&wire.Commit{Cursor: cursor})
		return
	}
	t := g.desk.cfg.Table
	if stored := t.Get(g.key); stored.Generation > g.generation || stored.Deleted { // it has run elsewhere too
		g.generation = t.Put(g.key, "", g.committed)
	}
	g.committed.Merge(cursor)
	t.Merge(table.Entry{Key: g.key, Generation: g.generation, Cursor: cursor})
}
