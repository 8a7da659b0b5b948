package sim

import "github.com/aether/aether/node/internal/wire"

// stream is a conn as a wire.Stream, and the wire.Handler that feeds its parser.
type stream struct {
	*conn
	wire.Parser
	paused bool
}

// parsed gives one end of a connection to a parser of another protocol.
func parsed(end wire.Conn, accept func(wire.Stream) wire.Parser) wire.Handler {
	s := &stream{}
	s.conn, _ = end.(*conn)
	s.Parser, s.parse = accept(s), s.show
	return s
}

// show wipes what the parser has used, to catch logic that keeps it.
func (s *stream) show() {
	if data := s.in; !s.closed && !s.paused && len(data) > 0 {
		used, _ := s.Parse(data)
		clear(data[:used])
		s.in = data[used:]
	}
}

func (s *stream) Paused() bool { return s.paused }
func (s *stream) Pause()       { s.paused = true }
func (*stream) Rest()          {}
func (*stream) Frame([]byte)   {}

func (s *stream) Resume() {
	if s.paused {
		s.paused = false
		s.owner.world.After(0, func() { s.owner.step(s.show) })
	}
}
