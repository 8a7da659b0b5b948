package keyring

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// orderTimeout bounds one of orderTries. Together they outlast the two WireGuard
	// handshakes, of 5 s each, that a tailnet may lose.
	orderTimeout, orderTries = 10 * time.Second, 2
	// MaxOrderBytes bounds an Order, and maxReportBytes its answer.
	MaxOrderBytes, maxReportBytes = 4 << 10, 1 << 20
	maxNodes                      = 4096
)

// Order changes a node's ring by one step of a rotation. An empty one only asks.
// Each may be repeated.
type Order struct {
	// Add is the text of a key to accept.
	Add string `json:"add,omitempty"`
	// Use is the id of the key to use, and Only drops the others.
	Use  string `json:"use,omitempty"`
	Only bool   `json:"only,omitempty"`
}

// Apply returns the ring that follows.
func (o Order) Apply(ring Ring) (Ring, error) {
	if o.Add != "" {
		key, err := ParseKey(o.Add)
		if err != nil {
			return nil, err
		}
		return ring.With(key)
	}
	if o.Use == "" {
		return ring, nil
	}
	ring, err := ring.using(o.Use)
	if err == nil && o.Only {
		ring = ring[:1]
	}
	return ring, err
}

// Report is a node's answer to an Order.
type Report struct {
	// Address is where it was asked.
	Address string `json:"address"`
	// Process is the same on all of one process's ports.
	Process string `json:"process"`
	Role    string `json:"role"`
	// Keys are the ids on its ring.
	Keys []string `json:"keys"`
	// Clock is its wall clock.
	Clock time.Time `json:"clock"`
	// Neighbours are the addresses of the other nodes that it knows to run.
	Neighbours []string `json:"neighbours,omitempty"`
	// Missing names those that should run, and that it does not hear.
	Missing []string `json:"missing,omitempty"`
	// Unsaved says why it cannot keep a change beyond its next start.
	Unsaved string `json:"unsaved,omitempty"`
	// Problem says why it did not follow the order, or why it did not answer.
	Problem string `json:"problem,omitempty"`

	// silent tells a timeout from a refusal.
	silent bool
}

// Operator reaches a mesh's nodes as a holder of its key.
type Operator struct {
	// File is the key file, which a rotation changes too.
	File string
	// Dial opens plain connections.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
	// Seeds are nodes from which the others are found.
	Seeds []string
}

func (o Operator) ask(ctx context.Context, node *Node, addr string, order Order) Report {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	r, err := o.exchange(ctx, node, addr, order)
	if err != nil {
		failure, known := errors.AsType[net.Error](err)
		r = Report{Problem: err.Error(), silent: known && failure.Timeout() || ctx.Err() != nil}
	}
	r.Address = addr
	return r
}

func (o Operator) exchange(ctx context.Context, node *Node, addr string, order Order) (r Report, err error) {
	raw, err := o.Dial(ctx, addr)
	if err != nil {
		return r, err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn, _, err := node.Greet(ctx, raw, KeysProtocol)
	if err == nil {
		err = json.NewEncoder(conn).Encode(order)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxReportBytes)).Decode(&r)
	}
	return r, err
}

// tell gives an order to each node that the seeds, or those met before, lead to.
// One of these that fails is left out, unless all do or another node names it.
// The silent get another try, except for a spare seed while others answer.
func (o Operator) tell(ctx context.Context, ring Ring, order Order, met ...string) ([]Report, error) {
	node, err := NewNode(ring, "", nil)
	if err != nil {
		return nil, err
	}
	reports, named, tries := map[string]Report{}, map[string]bool{}, map[string]int{}
	for next := slices.Concat(o.Seeds, met); len(next) > 0 && len(reports) < maxNodes; {
		slices.Sort(next)
		wave := make([]Report, len(slices.Compact(next)))
		var asking sync.WaitGroup
		for i := range wave {
			asking.Go(func() { wave[i] = o.ask(ctx, node, next[i], order) })
		}
		asking.Wait()
		for _, r := range wave {
			reports[r.Address] = r
			tries[r.Address]++
			for _, addr := range r.Neighbours {
				named[addr] = true
			}
		}
		next = slices.AppendSeq(slices.Clone(met), maps.Keys(named))
		if len(answered(slices.Collect(maps.Values(reports)))) == 0 {
			next = append(next, o.Seeds...)
		}
		next = slices.DeleteFunc(next, func(addr string) bool {
			return tries[addr] > 0 && (!reports[addr].silent || tries[addr] == orderTries)
		})
	}
	return distinct(reports, named), ctx.Err()
}

// answered returns the addresses of the nodes that followed an order.
func answered(reports []Report) (addrs []string) {
	for _, r := range reports {
		if r.Problem == "" {
			addrs = append(addrs, r.Address)
		}
	}
	return addrs
}

func distinct(reports map[string]Report, named map[string]bool) (list []Report) {
	processes := map[string]bool{}
	for _, wanted := range []bool{true, false} { // so that each is listed as the mesh knows it
		for _, addr := range slices.Sorted(maps.Keys(reports)) {
			if r := reports[addr]; named[addr] == wanted && !processes[r.Process] && (r.Process != "" || wanted) {
				list, processes[r.Process] = append(list, r), r.Process != ""
			}
		}
	}
	if len(list) == 0 {
		return slices.SortedFunc(maps.Values(reports), func(a, b Report) int { return strings.Compare(a.Address, b.Address) })
	}
	return list
}

// Survey asks every node about its keys, and changes nothing.
func (o Operator) Survey(ctx context.Context) ([]Report, error) {
	ring, err := Load(o.File)
	if err != nil {
		return nil, err
	}
	return o.tell(ctx, ring, Order{})
}

// Obstacles lists what would make a rotation shut a node out.
func Obstacles(reports []Report) (lines []string) {
	for _, r := range reports {
		if r.Problem != "" {
			lines = append(lines, r.Address+": "+r.Problem)
		}
		if r.Unsaved != "" {
			lines = append(lines, fmt.Sprintf("the %s at %s cannot save a new key: %s", r.Role, r.Address, r.Unsaved))
		}
		for _, name := range r.Missing {
			lines = append(lines, name+" is out of reach")
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// Rotate has every node accept a key, then use it, and then drop all others. No
// step begins until each node has taken the one before, so any two nodes can
// always talk, wherever it stops. With force, nodes that fail are left behind.
func (o Operator) Rotate(ctx context.Context, next *Key, force bool, done func(step string, nodes int)) error {
	ring, err := Load(o.File)
	if err != nil {
		return err
	}
	reports, err := o.tell(ctx, ring, Order{})
	if obstacles := Obstacles(reports); err == nil && len(obstacles) > 0 && !force {
		err = errors.New("nothing was changed: " + strings.Join(obstacles, "; "))
	}
	if err != nil {
		return err
	}
	// A node that was met is reached even while its neighbours have lost it.
	met := answered(reports)
	accept := Order{Add: next.Text()}
	// The first is given twice, for a process that started with the old file just then.
	for i, step := range []struct {
		order Order
		name  string
	}{{accept, ""}, {accept, "accept"}, {Order{Use: next.id}, "use"}, {Order{Use: next.id}, ""}, {Order{Use: next.id, Only: true}, "have dropped all but"}} {
		if ring, err = step.order.Apply(ring); err == nil && !step.order.Only {
			err = ring.Save(o.File)
		}
		if err != nil {
			return err
		}
		reports, err := o.tell(ctx, ring, step.order, met...)
		if err != nil {
			return err
		}
		followed := answered(reports)
		if step.order.Only { // which breaks every link for a moment
			for j := range reports {
				reports[j].Missing = nil
			}
		}
		if obstacles := Obstacles(reports); len(obstacles) > 0 && (!force || len(followed) == 0) {
			return fmt.Errorf("the rotation stopped at step %d of 5, and the mesh works on as it is: %w", i+1, errors.New(strings.Join(obstacles, "; ")))
		}
		if step.name != "" {
			done(step.name, len(followed))
		}
		met = append(met, followed...)
	}
	return ring.Save(o.File)
}
