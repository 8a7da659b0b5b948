package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// cutPatience covers a broker's joining, and two rounds that run to their deadline.
	cutPatience = time.Minute
	// streamPatience is for a stream in which a live broker says something each second.
	streamPatience = 15 * time.Second
)

// Backup describes what a backup holds. Brokers are named with their addresses.
type Backup struct {
	MeshID     string  `json:"mesh_id"`
	SnapshotID string  `json:"snapshot_id"`
	Timestamp  float64 `json:"timestamp"`
	// Broker sent it, and Members took part in its cut. LeftOut were on the
	// roster and did not, so it lacks whatever only they held.
	Broker  string   `json:"broker"`
	Members []string `json:"members"`
	LeftOut []string `json:"left_out"`

	Bytes        int64  `json:"bytes"`
	Messages     uint64 `json:"messages"`
	Publications int    `json:"publications"`
	// OldestSeconds is the age of the oldest message at the cut.
	OldestSeconds float64 `json:"oldest_seconds"`
	// Table counts the table's entries by kind, such as "durable".
	Table map[string]int `json:"table"`
	// Topology is an orchestrator's GET /api/state/wanted, if the backup has one.
	Topology json.RawMessage `json:"topology,omitempty"`

	// Recordings are as they were when the backup came to them, which is after the cut.
	// MissingRecordings names those that no broker in reach had up to date.
	Recordings        []BackupRecording `json:"recordings"`
	MissingRecordings []string          `json:"missing_recordings"`

	// Gaps are the messages of the cut that it lacks.
	Gaps []BackupGap `json:"gaps"`
	// AbsentMessages were known to exist at the cut, and no member held them.
	AbsentMessages uint64 `json:"absent_messages"`
	// OlderMessages had been dropped by Broker's retention, and not yet by every
	// member's. OlderAt held the most of them.
	OlderMessages uint64 `json:"older_messages"`
	OlderAt       string `json:"older_at,omitempty"`
	// UnknownRecords are of sections that a later release added.
	UnknownRecords int `json:"unknown_records"`
	// Damage lists the first places that a salvage passed over.
	Damage []string `json:"damage,omitempty"`
}

// BackupRecording is a recording in a backup, without its detached segments.
type BackupRecording struct {
	Name          string `json:"name"`
	StartPosition uint64 `json:"start_position"`
	StopPosition  uint64 `json:"stop_position"`
	Bytes         int64  `json:"bytes"`
	// MissingBytes could not be read, on its broker or in a salvage.
	MissingBytes int64 `json:"missing_bytes"`
	// DamagedSegments failed their checksums on its broker, and are in the backup as they were.
	DamagedSegments int `json:"damaged_segments"`
}

// BackupGap is a run of one publication's messages that a backup lacks.
type BackupGap struct {
	Publication string `json:"publication"`
	First       uint64 `json:"first"`
	Last        uint64 `json:"last"`
	// Reason is "retention" or "lost", as a subscriber would hear it.
	Reason string `json:"reason"`
}

// Backup has the broker take a snapshot, and returns the stream of its cut for
// broker.SaveBackup. Reading it fails once the broker has been silent for 15 s.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	s := &backupStream{addr: c.addr}
	ctx, s.cancel = context.WithCancelCause(ctx)
	s.silence = time.AfterFunc(cutPatience, func() { s.cancel(errors.New("it has gone silent")) })
	defer s.silence.Stop()
	response, err := c.open(ctx, http.MethodPost, "/backup", nil) //nolint:bodyclose // the stream owns the body
	if err != nil {
		s.cancel(nil)
		return nil, err
	}
	if s.body = response.Body; response.StatusCode != http.StatusOK {
		answer, _ := io.ReadAll(io.LimitReader(s.body, maxAnswerBytes)) // without it, the status is the cause
		return nil, errors.Join(c.refusal(response.StatusCode, answer), s.Close())
	}
	return s, nil
}

type backupStream struct {
	addr    string
	body    io.ReadCloser
	cancel  context.CancelCauseFunc
	silence *time.Timer
}

// Read times only itself, so a caller may be as slow as it likes between reads.
func (s *backupStream) Read(p []byte) (int, error) {
	s.silence.Reset(streamPatience)
	n, err := s.body.Read(p)
	s.silence.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("lost the broker at %s: %w (run the backup again, from it or another broker)", s.addr, err)
	}
	return n, err
}

func (s *backupStream) Close() error {
	defer s.cancel(nil)
	return s.body.Close()
}
