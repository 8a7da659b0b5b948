package gateway

import (
	"slices"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/subject"
	"github.com/aether/aether/internal/wire"
)

// fewRoutes are matched one by one, which spares an idle guest a trie.
const fewRoutes = 4

// Interest describes a subscription.
type Interest struct {
	Filter string
	// Parent adds the subject before the filter's final ">".
	Parent bool
	// Group, unless empty, makes it a member of the queue group with that name and filter,
	// which deals it Window messages at most before it settles any.
	Group  string
	Window int
	// Returning says that it was subscribed before, so it wants what it has missed: of its
	// group's messages, or of those after the cursor that Rewind is given.
	Returning bool
	// Since is what Route.Since was, for one that is Returning.
	Since frontier.Frontier
}

// Route is one of a guest's subscriptions.
type Route struct {
	// Value is the door's own.
	Value any

	filters []subject.Filter
	group   string
	member  uint64
	joining bool
	ended   bool
	since   frontier.Frontier
	settled *wire.Settle
	// unwritten counts its messages in the guest's ledger.
	unwritten int
}

// Filters are one, or two with a Parent.
func (r *Route) Filters() []subject.Filter { return r.filters }

// Since is what had been published when it began, where the guest had yet to read that.
// It gets none of those messages.
func (r *Route) Since() frontier.Frontier { return r.since }

// Shared reports whether it is a member of a queue group, whose messages must be settled.
func (r *Route) Shared() bool { return r.member != 0 }

func (r *Route) matches(s string) bool {
	return r.filters[0].Matches(s) || (len(r.filters) > 1 && r.filters[1].Matches(s))
}

// Subscribe takes effect at once: it gets what is published after it and nothing from
// before. That of a Group does so only when Joining is false again.
func (g *Guest) Subscribe(i Interest, value any) (*Route, *wire.Error) {
	h := g.host
	filter, err := wire.ParseInterest(wire.Interest{Filter: i.Filter}, h.Limits.Subject)
	if err != nil {
		return nil, err
	}
	if g.all.Len() >= h.MaxSubscriptions {
		return nil, wire.Errorf(wire.CodeLimit, "a connection can have %d subscriptions (close some, or raise limits.subscriptions_per_connection)", h.MaxSubscriptions)
	}
	r := &Route{Value: value, filters: []subject.Filter{filter}, group: i.Group, since: i.Since}
	if i.Parent {
		r.filters = filter.WithParent()
	}
	if h.Seal(); i.Group == "" {
		err = g.follow(r, i.Returning)
	} else {
		err = g.join(r, &wire.Join{Group: i.Group, Filter: i.Filter, Parent: len(r.filters) > 1, Returning: i.Returning, Window: i.Window, WindowBytes: windowBytes})
	}
	if err != nil {
		return nil, g.logDenial(err)
	}
	g.all.Add(r)
	return r, nil
}

func (g *Guest) follow(r *Route, returning bool) *wire.Error {
	if g.subscriber == nil {
		g.subscriber = g.host.Hub.Attach(hubSink{g})
		g.subscriber.User = g.User
		g.live = g.subscriber.Live()
	}
	if err := g.subscriber.Admits(r.filters); err != nil {
		return err
	}
	if !returning {
		r.since = g.Ahead()
	}
	for _, f := range r.filters {
		g.live.Add(f)
	}
	if g.trie == nil && len(g.few) < fewRoutes {
		g.few = append(g.few, r)
		return nil
	}
	if g.trie == nil {
		g.trie = new(subject.Trie[*Route])
	}
	for _, r := range append(g.few, r) {
		for _, f := range r.filters {
			g.trie.Add(f, r)
		}
	}
	g.few = nil
	return nil
}

func (g *Guest) join(r *Route, request *wire.Join) *wire.Error {
	if g.worker == nil {
		g.worker, g.members = g.host.Desk.Attach(deskSink{g}), map[uint64]*Route{}
		g.worker.User = g.User
	}
	if err := g.worker.Check(request); err != nil {
		return err
	}
	g.lastMember++
	r.member, r.joining, request.Member = g.lastMember, true, g.lastMember
	g.members[r.member] = r
	g.joining++
	g.worker.Join(request)
	return nil
}

// Joining reports whether a queue group has yet to hear of one of its routes. Until then the
// door should confirm nothing, and take no publish that the group is to get. One that is
// swamped does not wait: only reading its acks can end that.
func (g *Guest) Joining() bool { return g.joining > 0 && !g.worker.Swamped() }

func (g *Guest) joined(r *Route) {
	if !r.joining {
		return
	}
	r.joining = false
	if g.joining--; g.joining == 0 {
		g.host.Later(g.tellJoined)
	}
}

func (g *Guest) tellJoined() {
	if !g.ended {
		g.door.Joined()
	}
}

// Unsubscribe ends a route. What its group has dealt it and it has not settled goes to another member,
// except what only waits to be written: it stays in the group until then, and is dealt no more.
// Outside Take it should follow Host.Seal, so that the route gets the guest's own last messages.
func (g *Guest) Unsubscribe(r *Route) {
	if r.ended {
		return
	}
	r.ended = true
	g.all.Remove(r)
	g.joined(r)
	if !r.Shared() && g.trie == nil {
		g.few = slices.DeleteFunc(g.few, func(other *Route) bool { return other == r })
	}
	g.host.Later(func() { // the hub may be in mid-batch
		switch {
		case g.ended:
		case r.unwritten > 0:
			g.Resize(r, 0)
		case r.Shared():
			g.leave(r, false)
		default:
			for _, f := range r.filters {
				if g.live.Remove(f); g.trie != nil {
					g.trie.Remove(f, r)
				}
			}
		}
	})
}

// leave takes a member out of its group, which first hears what it has settled.
func (g *Guest) leave(r *Route, returning bool) {
	g.sendSettled(r)
	g.worker.Leave(&wire.Leave{Member: r.member, Returning: returning})
	delete(g.members, r.member)
}

// Match appends the routes, other than Shared ones, whose filters match a subject.
func (g *Guest) Match(subject string, routes []*Route) []*Route {
	if g.trie != nil {
		return g.trie.Match(subject, routes)
	}
	for _, r := range g.few {
		if r.matches(subject) {
			routes = append(routes, r)
		}
	}
	return routes
}

// Ended reports whether it has been unsubscribed.
func (r *Route) Ended() bool { return r.ended }
