// Package archive stores recordings. Each is a manifest and a row of segment
// files, of which only the last can grow. Replacing the manifest is the one step
// in which anything else changes, so a crash leaves the state before or after it.
//
// It blocks, is safe for concurrent use, and knows nothing of the mesh: package
// keeper does. It imports disk, record, pipe and what is beneath them.
package archive

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/internal/word"
	"github.com/aether/aether/node/internal/record"
)

// The sizes at which a segment may be told to close.
const (
	DefaultSegmentBytes = 64 << 20
	MinSegmentBytes     = 4 << 10
	MaxSegmentBytes     = 1 << 30
)

// State says what adds to a recording.
type State uint8

// The states.
const (
	Stopped State = iota
	Active        // a subscription does
	Copying       // another recording does
)

// Segment describes one file.
type Segment struct {
	File string
	// Tag stays with its messages through compression, truncation and copying. Version
	// changes whenever its bytes do, other than by growing.
	Tag, Version uint64
	First, End   uint64
	// Earliest and Latest are of its batches' times, if it has any.
	Earliest, Latest int64
	Gaps             uint64
	Bytes            int64
	// IndexAt is 0 while it is open.
	IndexAt int64
	Packed  bool
	// Deleted marks a detached one whose file was deleted on request. It is listed for a
	// while yet, so that a copy of that file can be attached. Elsewhere means that there is
	// reason to think that there is one: the file had been moved away, or has come back.
	Deleted, Elsewhere bool
}

func (s *Segment) Code(c *codec.Coder) {
	codec.Text(c, &s.File)
	codec.Uint(c, &s.Tag)
	codec.Uint(c, &s.Version)
	codec.Uint(c, &s.First)
	codec.Uint(c, &s.End)
	codec.Int(c, &s.Earliest)
	codec.Int(c, &s.Latest)
	codec.Uint(c, &s.Gaps)
	codec.Int(c, &s.Bytes)
	codec.Int(c, &s.IndexAt)
	codec.Bool(c, &s.Packed)
	codec.Bool(c, &s.Deleted)
	codec.Bool(c, &s.Elsewhere)
	c.Require(isFileName(s.File, segmentSuffix) && s.First <= s.End && s.End <= frontier.MaxSequence && s.IndexAt >= 0 && s.IndexAt <= s.Bytes)
}

// name gives the segment a file in a recording. The names sort by position.
func (s *Segment) name(recording string, version uint64) {
	s.Version, s.File = version, fmt.Sprintf("%s.%020d.%016x%s", recording, s.First, version, segmentSuffix)
}

// Target is a place that a recording's home copies it to.
type Target struct {
	// Broker is one of this mesh. If it is 0, Address is another mesh's connection string.
	Broker  wire.Incarnation
	Address string
	// As names a copy, and is empty for a replica.
	As     string
	Follow bool
	// Fresh means that it has yet to take the first offer, and Done that it wants no more.
	Fresh, Done bool
	// InSync promises that no reader has been given what it lacks.
	InSync bool
}

func (t *Target) Code(c *codec.Coder) {
	codec.Uint(c, &t.Broker)
	codec.Text(c, &t.Address)
	codec.Text(c, &t.As)
	codec.Bool(c, &t.Follow)
	codec.Bool(c, &t.Fresh)
	codec.Bool(c, &t.Done)
	codec.Bool(c, &t.InSync)
}

// Place is a cursor, and the wall time at which a broker last served it.
type Place struct {
	Cursor frontier.Frontier
	Served int64
}

func (p *Place) Code(c *codec.Coder) {
	p.Cursor.Code(c)
	codec.Int(c, &p.Served)
}

// merge takes a sequence of 0 to mean that the publication is forgotten.
func (p *Place) merge(moved Place) {
	for id, seq := range moved.Cursor {
		if p.Cursor.Advance(id, seq); seq == 0 {
			delete(p.Cursor, id)
		}
	}
	p.Served = moved.Served
}

// Age is the time since it was served.
func (p Place) Age() time.Duration { return max(0, time.Since(time.Unix(0, p.Served))) }

func (p Place) clone() Place { return Place{maps.Clone(p.Cursor), p.Served} }

// Manifest describes a recording. One that a Recording has returned is never changed.
type Manifest struct {
	ID, Name, Filter string
	Created          int64
	SegmentBytes     int64
	Compress         bool
	State            State
	// Source is the id of the recording that it is a copy of, if any.
	Source string
	// Revision counts its home's changes, and Cuts the truncations among them.
	Revision, Cuts uint64

	// Segments are the closed ones, of which the first Detached are below the start.
	Segments []Segment
	Detached int
	// Forgotten is the position below which segments were deleted, and are no longer listed.
	Forgotten uint64
	// End and Place are where those end.
	End   uint64
	Place Place
	// Open is the zero value if no segment is. Only its file says how far it goes.
	Open Segment

	// Term rises with each change of Home. Heir is a replica that is to be the next,
	// and Leave means that this home then keeps no replica.
	Term       uint64
	Home, Heir wire.Incarnation
	Leave      bool
	Targets    []Target
	// Dismissed are the brokers that have been told to delete their replicas.
	Dismissed []wire.Incarnation

	// The rest is not mirrored. Deposed marks a Replica that was the home, and may
	// have given readers what the new one lacks.
	Replica, Deposed bool
	chores           []chore
}

// Code begins with the version, since a manifest also travels outside its file. The
// manifest and each of its parts can gain fields at the end. An earlier release drops
// those, so one that must not be dropped takes a later version.
func (m *Manifest) Code(c *codec.Coder) {
	version := uint64(manifestFormat.Version)
	codec.Uint(c, &version)
	c.Require(version > 0 && version <= uint64(manifestFormat.Version))
	codec.Text(c, &m.ID)
	codec.Text(c, &m.Name)
	codec.Text(c, &m.Filter)
	codec.Int(c, &m.Created)
	codec.Int(c, &m.SegmentBytes)
	codec.Bool(c, &m.Compress)
	codec.Uint(c, &m.State)
	codec.Text(c, &m.Source)
	codec.Uint(c, &m.Revision)
	codec.Uint(c, &m.Cuts)
	codec.List(c, &m.Segments, sized)
	codec.Int(c, &m.Detached)
	codec.Uint(c, &m.Forgotten)
	codec.Uint(c, &m.End)
	sized(c, &m.Place)
	open := m.Open.File != ""
	if codec.Bool(c, &open); open {
		sized(c, &m.Open)
	}
	codec.Uint(c, &m.Term)
	codec.Uint(c, &m.Home)
	codec.Uint(c, &m.Heir)
	codec.Bool(c, &m.Leave)
	codec.List(c, &m.Targets, sized)
	codec.List(c, &m.Dismissed, codec.Uint[wire.Incarnation])
	codec.Bool(c, &m.Replica)
	codec.Bool(c, &m.Deposed)
	codec.List(c, &m.chores, sized)
	if c.Decoding() {
		c.Require(m.sound())
	}
}

// sized codes a part after its length, so that a reader can pass the fields that it does not know.
func sized[T any, P interface {
	*T
	codec.Value
}](c *codec.Coder, part *T) {
	var fields []byte
	if !c.Decoding() {
		fields = codec.Marshal(P(part))
	}
	if codec.Text(c, &fields); c.Decoding() {
		c.Require(codec.Unmarshal(fields, P(part)) == nil)
	}
}

// decodeManifest gives record.ErrNewer as the cause for one of a later version.
func decodeManifest(data []byte) (*Manifest, error) {
	if version, _ := binary.Uvarint(data); version > uint64(manifestFormat.Version) {
		return nil, fmt.Errorf("it has %s format %d and this build reads up to %d: %w", manifestFormat.Name, version, manifestFormat.Version, record.ErrNewer)
	}
	m := new(Manifest)
	return m, codec.Unmarshal(data, m)
}

// sound matters since a manifest may come from another mesh, or from a backup.
func (m *Manifest) sound() bool {
	at := m.End
	for _, s := range slices.Backward(m.Segments) {
		if s.End != at {
			return false
		}
		at = s.First
	}
	return IsID(m.ID) && CheckName(m.Name) == nil && m.State <= Copying && m.SegmentBytes >= MinSegmentBytes && m.SegmentBytes <= MaxSegmentBytes &&
		m.Detached >= 0 && m.Detached <= len(m.Segments) && m.End <= frontier.MaxSequence && (m.Open.File == "" || m.Open.First == m.End)
}

// Start is the position of its first message.
func (m *Manifest) Start() uint64 {
	if m.Detached < len(m.Segments) {
		return m.Segments[m.Detached].First
	}
	return m.End
}

// Attached lists the closed segments from the start on.
func (m *Manifest) Attached() []Segment { return m.Segments[m.Detached:] }

// reaching returns the index of the first attached segment that ends at a position
// or later. It is that of the open one if there is none.
func (m *Manifest) reaching(position uint64) int {
	attached := m.Attached()
	return m.Detached + sort.Search(len(attached), func(i int) bool { return attached[i].End >= position })
}

// closesAt is the size of the next segment. Each one rewrites the manifest, so those of
// a recording that has very many grow, and that stays a small part of the work. Those
// that purges leave listed do not count, since they are bounded.
func (m *Manifest) closesAt() int64 {
	const many = 1024
	if n := int64(len(m.Segments) - min(m.Detached, listedPurged)); n > many {
		return min(max(m.SegmentBytes, n<<10), MaxSegmentBytes)
	}
	return m.SegmentBytes
}

// Trusts reports whether a new home has all that this one's readers could have seen.
// Across several terms, nothing says what it started from.
func (m *Manifest) Trusts(term uint64, home wire.Incarnation) bool {
	return term == m.Term+1 && slices.ContainsFunc(m.Targets, func(t Target) bool { return t.Broker == home && t.InSync })
}

// OutOfSync withdraws the promise of every replica.
func (m *Manifest) OutOfSync() {
	for i := range m.Targets {
		m.Targets[i].InSync = false
	}
}

// mirrors reports whether its bytes come from another broker.
func (m *Manifest) mirrors() bool { return m.Replica || m.State == Copying }

func (m *Manifest) clone() *Manifest {
	next := *m
	next.Segments, next.Targets, next.Place, next.chores = slices.Clone(m.Segments), slices.Clone(m.Targets), m.Place.clone(), nil
	next.Dismissed = slices.Clone(m.Dismissed)
	return &next
}

// IsID reports whether text has the form of a recording's id.
func IsID(text string) bool { return len(text) == 16 && strings.Trim(text, "0123456789abcdef") == "" }

// CheckName says why a recording cannot have a name, if so. A name is part of its
// files' names, where 160 bytes leave room for the rest.
func CheckName(name string) error {
	if !word.Is(name, 64, ".-") || len(name) > 160 {
		return wire.Errorf(wire.CodeBadRequest, "%.80q cannot name a recording: use up to 64 letters, digits and _ . - and begin with neither . nor -", name)
	}
	return nil
}

func isFileName(name, suffix string) bool {
	return word.Is(name, 255, ".-") && strings.HasSuffix(name, suffix)
}
