package keeper

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aether/aether/internal/backoff"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
)

// askPatience is how long an Ask may wait for news.
const askPatience = time.Second

var redial = backoff.Policy{Base: 50 * time.Millisecond, Max: 2 * time.Second}

// sender offers a recording to one target, and answers what that asks. The home dials,
// so it needs no address that the other mesh can reach.
type sender struct {
	d *duty
	address
	trouble trouble
	job     *job
	standing
}

func (s *sender) run(ctx context.Context) {
	d, random := s.d, rand.New(rand.NewPCG(rand.Uint64(), 0))
	for failures := 0; sleep(ctx, redial.Delay(failures, random)); failures++ {
		manifest := d.r.Manifest()
		t := find(manifest, s.address)
		if t == nil || t.Done || d.deposed() {
			return
		}
		err := s.offer(ctx, manifest, *t, func() { failures = 0 })
		// Somebody has stopped or deleted the copy at its own end.
		unwanted := t.As != "" && !t.Fresh && (errors.Is(err, wire.ErrNoRecording) || errors.Is(err, wire.ErrWrongState))
		if unwanted {
			d.k.cfg.Logger.Warn("a copy has been stopped or deleted at its own end, and gets no more", "event_type", "recording_problem",
				"recording", manifest.Name, "to", d.k.label(d.k.mesh(), *t), "error", err)
		}
		if err == nil || unwanted {
			if err = s.finish(err); err == nil {
				return
			}
		}
		// An heir ends its session when it takes over.
		if ctx.Err() == nil && s.trouble.set(err) && d.r.Manifest().Leads() == nil {
			d.k.cfg.Logger.Warn("a recording cannot be copied, which is tried again", "event_type", "replication_waiting",
				"recording", manifest.Name, "to", d.k.label(d.k.mesh(), *t), "error", err)
		}
	}
}

func (s *sender) finish(refusal error) error {
	s.d.mu.Lock()
	s.finished, s.refusal = true, refusal
	s.d.mu.Unlock()
	return s.amend(func(m *archive.Manifest, t *archive.Target) {
		if t.Done = !t.Follow; t.As != "" {
			m.Targets = slices.DeleteFunc(m.Targets, func(t archive.Target) bool { return addressOf(t) == s.address })
		}
	})
}

func (s *sender) amend(change func(*archive.Manifest, *archive.Target)) error {
	return s.d.r.Update(func(m *archive.Manifest) error {
		t := find(m, s.address)
		if t == nil || s.d.deposed() {
			return archive.ErrUnchanged
		}
		change(m, t)
		return nil
	})
}

func (s *sender) dial(ctx context.Context, m *archive.Manifest, t archive.Target) (*pipe.Stream, error) {
	k := s.d.k
	request := pipe.Request{
		Op: pipe.Receive, Recording: t.As, Source: m.ID, Filter: m.Filter, SegmentBytes: m.SegmentBytes, Follow: t.Follow, Force: t.Fresh,
	}
	if t.As == "" {
		request.Recording, request.Replica, request.Term, request.Revision, request.Broker = m.Name, true, m.Term, m.Revision, m.Home.String()
	}
	if t.Broker != 0 {
		return k.open(ctx, t.Broker, request)
	}
	access, addresses, err := k.cfg.Outside(t.Address)
	if err != nil {
		return nil, err
	}
	stream, err := openAny(ctx, access, addresses, request)
	if refusal, refused := errors.AsType[*wire.Error](err); refused {
		err = wire.Errorf(refusal.Reason, "the other mesh, at %s, says: %v", k.label(nil, t), err)
	} else if err != nil {
		err = wire.Errorf(wire.CodeUnavailable, "%s does not answer %s: %v", k.label(nil, t), k.cfg.Self.Name(), err)
	}
	return stream, err
}

// offer returns nil once the target wants no more. It calls working whenever that gets on.
func (s *sender) offer(ctx context.Context, m *archive.Manifest, t archive.Target, working func()) error {
	stream, err := s.dial(ctx, m, t)
	if err != nil {
		return err
	}
	conn := pipe.New(stream, peerPatience)
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.FrameBytes = 64 << 10
	if err = conn.Await(new(struct{})); err == nil && t.Fresh {
		err = s.amend(func(_ *archive.Manifest, t *archive.Target) { t.Fresh = false })
	}
	var buf []byte
	for outlinedAt := time.Duration(0); err == nil; {
		var f pipe.Frame
		switch f, err = conn.Receive(); f := f.(type) {
		case nil:
		case *pipe.Read:
			if buf, err = s.d.r.Chunk(f, buf); err == nil {
				err = conn.Send(&pipe.Chunk{Data: buf})
			}
		case *pipe.Ask:
			if err = s.d.note(s, f, outlinedAt); f.Revision != 0 {
				s.trouble.set(nil)
				working()
			}
			if f.Finished || err != nil {
				return err
			}
			outline := s.await(ctx, f)
			if err = context.Cause(ctx); err == nil {
				outlinedAt, err = s.d.k.now(), conn.Send(outline)
			}
		default:
			err = pipe.Unexpected(f)
		}
	}
	return err
}

func (s *sender) await(ctx context.Context, ask *pipe.Ask) *pipe.Outline {
	timer := time.NewTimer(askPatience)
	defer timer.Stop()
	for {
		v := s.d.r.View()
		outline, news := v.Outline(ask, s.as == "")
		if news && s.as != "" { // a copy is a reader too, and must not get ahead of a takeover
			_ = poll(ctx, func() (bool, error) { return s.d.mirrored(&v), nil }) // the caller looks at ctx
		}
		if news {
			return outline
		}
		select {
		case <-v.Changed:
		case <-timer.C:
			return outline
		case <-ctx.Done():
			return outline
		}
	}
}
