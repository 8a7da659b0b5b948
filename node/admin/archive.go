package admin

import (
	"context"
	"net/http"
	"time"
)

// RecordingState says what a recording is doing.
type RecordingState string

// The states of a recording.
const (
	// RecordingActive takes in the messages that match its filter.
	RecordingActive RecordingState = "active"
	// RecordingStopped does not change unless it is told to.
	RecordingStopped RecordingState = "stopped"
	// RecordingCopying is being filled from another recording.
	RecordingCopying RecordingState = "copying"
	// RecordingUnavailable has its home out of reach. Its figures are the last that were heard.
	RecordingUnavailable RecordingState = "unavailable"
)

// Recording is an entry of the archive's catalog.
type Recording struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Filter string `json:"filter"`
	// Home is the broker that writes and serves it, such as "broker-1".
	Home        string         `json:"home"`
	HomeAddress string         `json:"home_address"`
	State       RecordingState `json:"state"`
	// Problem says why it is not getting on, or cannot be reached.
	Problem string `json:"problem,omitempty"`

	// StartPosition is that of its first message, and StopPosition the one after its
	// last. While it is active, that is its current position.
	StartPosition uint64 `json:"start_position"`
	StopPosition  uint64 `json:"stop_position"`
	// StartTime and StopTime are the earliest and latest of its messages' times.
	StartTime time.Time `json:"start_time,omitzero"`
	StopTime  time.Time `json:"stop_time,omitzero"`
	CreatedAt time.Time `json:"created_at"`
	// Bytes and Gaps leave out the detached segments.
	Bytes int64  `json:"bytes"`
	Gaps  uint64 `json:"gaps"`
	// Lag counts the messages on its home that an active one has yet to look at.
	Lag uint64 `json:"lag"`

	SegmentBytes int64 `json:"segment_bytes"`
	// Compress is true if each segment is compressed as it closes.
	Compress bool `json:"compress"`
	// Replays counts those that are running.
	Replays  int       `json:"replays"`
	Replicas []Replica `json:"replicas"`

	// Directory is where its files lie on its home. The catalog as a whole leaves
	// it out, and Segments too.
	Directory string    `json:"directory,omitempty"`
	Segments  []Segment `json:"segments,omitempty"`
}

// SegmentState says where a segment stands.
type SegmentState string

// The states of a segment.
const (
	SegmentOpen   SegmentState = "open"
	SegmentClosed SegmentState = "closed"
	// SegmentDetached lies below the start, and its file is still in the directory.
	SegmentDetached SegmentState = "detached"
	// SegmentAway lies below the start, and its file has been moved away or deleted.
	SegmentAway SegmentState = "away"
)

// Segment is one file of a recording.
type Segment struct {
	File          string       `json:"file"`
	State         SegmentState `json:"state"`
	StartPosition uint64       `json:"start_position"`
	StopPosition  uint64       `json:"stop_position"`
	StartTime     time.Time    `json:"start_time,omitzero"`
	StopTime      time.Time    `json:"stop_time,omitzero"`
	Bytes         int64        `json:"bytes"`
	Compressed    bool         `json:"compressed"`
}

// Replica is a place that a recording is copied to.
type Replica struct {
	// To is a broker of this mesh, such as "broker-2", or the addresses of another mesh.
	To string `json:"to"`
	// As is the name of a copy, which is a recording of its own. It is empty for a
	// replica proper, which mirrors this one and can become its home.
	As     string `json:"as,omitempty"`
	Follow bool   `json:"follow"`
	// InSync is true of a following replica that would take over now.
	InSync bool `json:"in_sync"`
	// Position is how far it has synced, as last heard.
	Position uint64 `json:"position"`
	Problem  string `json:"problem,omitempty"`
}

// Verification is the outcome of reading a whole recording back. The figures are its home's.
type Verification struct {
	Segments int    `json:"segments"`
	Bytes    int64  `json:"bytes"`
	Messages uint64 `json:"messages"`
	// Damage is empty if all is well.
	Damage   []SegmentDamage `json:"damage"`
	Replicas []ReplicaCheck  `json:"replicas"`
}

// ReplicaCheck names a replica that was asked to read its own files back.
type ReplicaCheck struct {
	Broker string `json:"broker"`
	// Problem says why it could not, if so.
	Problem string `json:"problem,omitempty"`
}

// SegmentDamage says what is wrong with one segment.
type SegmentDamage struct {
	Broker  string `json:"broker"`
	File    string `json:"file"`
	Problem string `json:"problem"`
}

// ArchiveStatus adds up the recordings that a broker is the home of.
type ArchiveStatus struct {
	Recordings int   `json:"recordings"`
	Bytes      int64 `json:"bytes"`
	// Lag is the largest of any.
	Lag uint64 `json:"lag"`
	// Troubled counts those with a Problem, and Unreplicated those with no replica in sync.
	Troubled     int `json:"troubled"`
	Unreplicated int `json:"unreplicated"`
	// WithDetachedFiles counts those that have some in the directory, and so cannot move.
	WithDetachedFiles int `json:"with_detached_files"`
	// ReplicasBehind counts their replicas and copies that should follow, and do not.
	ReplicasBehind int `json:"replicas_behind"`
	// Unavailable counts the recordings of the whole mesh whose home it cannot reach.
	Unavailable int `json:"unavailable"`
	// Orphans counts the replicas on the broker that may have what no home in reach has.
	Orphans int `json:"orphans"`
}

// Recordings lists those of the mesh that the caller may read, by name. Package
// client has the archive's other operations.
func (c *Client) Recordings(ctx context.Context) ([]Recording, error) {
	return call[[]Recording](ctx, c, http.MethodGet, "/archive", nil)
}
