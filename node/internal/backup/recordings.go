package backup

import (
	"github.com/aether/aether/node/admin"
)

// Ending is the rest of a stream whose Source is Done: the recordings, and then the
// trailer. It touches nothing of the broker's, and so needs no steps.
type Ending struct {
	out   *encoder
	write func(chunk []byte) error
}

// Ending passes each further chunk to write.
func (s *Source) Ending(write func(chunk []byte) error) *Ending { return &Ending{s.out, write} }

func (e *Ending) add(s section, body []byte) error {
	e.out.add(s, 0, body)
	return e.write(e.out.take())
}

// Piece adds an encoded archive.Piece.
func (e *Ending) Piece(data []byte) error { return e.add(sectionRecording, data) }

// Missing names a recording that could not be had.
func (e *Ending) Missing(name string) error { return e.add(sectionNoRecording, []byte(name)) }

// Idle tells the downloader that the broker is alive.
func (e *Ending) Idle() error { return e.add(sectionIdle, nil) }

// Finish writes the trailer.
func (e *Ending) Finish() error {
	e.out.finish()
	return e.write(e.out.take())
}

func (c *Contents) describeRecordings(b *admin.Backup) {
	b.Recordings, b.MissingRecordings = []admin.BackupRecording{}, append([]string{}, c.missing...)
	for _, m := range c.recordings.Manifests() {
		r := admin.BackupRecording{Name: m.Name, StartPosition: m.Start(), StopPosition: max(m.End, m.Open.End), DamagedSegments: c.recordings.Damaged(m)}
		r.Bytes, r.MissingBytes = c.recordings.Bytes(m)
		b.Recordings = append(b.Recordings, r)
	}
}
