package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/table"
)

// maxDamageListed bounds the memory that salvaging a ruined file takes.
const maxDamageListed = 100

// Progress hears how many bytes have been read, and about how many there are.
// It may be nil.
type Progress func(done, expected int64)

// Contents is all that a backup holds but the bytes of its messages.
type Contents struct {
	manifest     manifest
	topology     []byte
	publications map[frontier.ID]*publication
	entries      map[string]table.Entry
	held         map[frontier.ID]frontier.Set
	recordings   archive.Inventory
	missing      []string // recordings
	oldest       time.Duration
	bytes        int64
	unknown      int // records of sections that a later release added
	damage       []*DamageError
	ended        bool // the trailer has been read
}

// Verify reads a whole backup, and fails at the first damage.
func Verify(src io.Reader, progress Progress) (*Contents, error) {
	return read(src, false, progress, func(*Contents, item) error { return nil })
}

// read visits each record once it has been checked and added to the contents.
// With salvage it notes damage and goes on.
func read(src io.Reader, salvage bool, progress Progress, visit func(*Contents, item) error) (*Contents, error) {
	d := newDecoder(src)
	c := &Contents{publications: map[frontier.ID]*publication{}, entries: map[string]table.Entry{}, held: map[frontier.ID]frontier.Set{}}
	var reportAt int64
	for intact := false; ; {
		it, err := d.next()
		atEnd := errors.Is(err, io.EOF)
		switch {
		case atEnd && !intact:
			return nil, errors.New("it has no intact record of an aether backup")
		case atEnd:
			err = c.end(d.offset)
		case err == nil:
			if err = c.add(it, d); err == nil {
				intact, err = true, visit(c, it)
			}
		}
		if damage, ok := errors.AsType[*DamageError](err); ok && salvage {
			c.note(damage)
		} else if err != nil {
			return nil, err
		}
		if atEnd {
			return c, nil
		}
		if progress != nil && d.offset >= reportAt {
			reportAt = d.offset + chunkBytes
			progress(d.offset, max(d.offset, c.manifest.expectedBytes))
		}
	}
}

func (c *Contents) end(offset int64) error {
	if c.bytes = offset; !c.ended {
		return &DamageError{offset, "it ends before its trailer"}
	}
	return nil
}

func (c *Contents) note(damage *DamageError) {
	if n := len(c.damage); n == 0 || (n < maxDamageListed && c.damage[n-1].Offset != damage.Offset) {
		c.damage = append(c.damage, damage)
	}
}

func (c *Contents) add(it item, d *decoder) error {
	problem := ""
	switch {
	case c.ended:
		problem = "a record follows the trailer"
	case it.section == sectionTrailer:
		// Earlier damage explains a wrong sum, and has been reported.
		if c.ended = true; len(c.damage) == 0 && !bytes.HasPrefix(it.body, d.headers.Sum(nil)) {
			problem = "the trailer's checksum is not that of the records before it"
		}
	case it.section == sectionBatch:
		if !c.addBatch(it.body, it.stamp) {
			problem = "a batch is malformed, or overlaps another"
		}
	case !c.addToCatalogue(it):
		problem = "a record of the catalogue is malformed"
	}
	if problem != "" {
		return &DamageError{it.offset, problem}
	}
	return nil
}

func (c *Contents) addBatch(b wire.Batch, age time.Duration) bool {
	if b.Check() != nil || b.Sparse() || !validAge(age) {
		return false
	}
	held := c.held[b.Publication()]
	if held.Overlaps(b.Range()) {
		return false
	}
	held.Add(b.Range())
	c.held[b.Publication()], c.oldest = held, max(c.oldest, age)
	return true
}

// addToCatalogue lets the second copy of each record replace the first.
func (c *Contents) addToCatalogue(it item) bool {
	switch it.section {
	case sectionManifest:
		var m manifest
		if codec.Unmarshal(it.body, &m) != nil {
			return false
		}
		c.manifest = m
	case sectionTopology:
		if !json.Valid(it.body) {
			return false
		}
		c.topology = bytes.Clone(it.body)
	case sectionPublication:
		p := new(publication)
		if codec.Unmarshal(it.body, p) != nil {
			return false
		}
		c.publications[p.id] = p
	case sectionTable:
		var e table.Entry
		if codec.Unmarshal(it.body, &e) != nil || e.Key == "" || !validAge(e.Age) {
			return false
		}
		c.entries[e.Key] = e
	case sectionRecording:
		switch p, err := archive.DecodePiece(it.body); {
		case errors.Is(err, record.ErrNewer):
			c.unknown++
		case err != nil:
			return false
		default:
			c.recordings.Add(p)
		}
	case sectionNoRecording:
		c.missing = append(c.missing, string(it.body))
	case sectionIdle:
	default:
		c.unknown++
	}
	return true
}
