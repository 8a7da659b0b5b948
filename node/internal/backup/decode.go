package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/aether/aether/node/internal/record"
)

// DamageError is a stretch of a backup that is not as it was written.
type DamageError struct {
	Offset  int64
	Problem string
}

func (d *DamageError) Error() string { return fmt.Sprintf("at offset %d %s", d.Offset, d.Problem) }

var errForeign = errors.New("it is not an aether backup")

// item is a record after the header. Its body is valid until the next is read.
type item struct {
	offset  int64
	section section
	stamp   time.Duration
	body    []byte
}

// decoder splits a stream into records. After a DamageError it can go on with
// the next one that is intact.
type decoder struct {
	in      *bufio.Reader
	offset  int64
	buf     bytes.Buffer
	headers hash.Hash
	lost    bool // it is searching for a record, and has said so
}

func newDecoder(src io.Reader) *decoder {
	return &decoder{in: bufio.NewReaderSize(src, chunkBytes), headers: sha256.New()}
}

// next returns io.EOF where the stream ends between two records.
func (d *decoder) next() (item, error) {
	r, at, err := d.record()
	switch {
	case err != nil:
		return item{}, err
	case at > 0:
		it := item{offset: at, section: section(r.Payload[0]), stamp: r.Stamp, body: r.Payload[1:]}
		if it.section != sectionTrailer {
			_, _ = d.headers.Write(d.buf.Bytes()[:record.HeaderBytes]) // a hash.Hash never fails
		}
		return it, nil
	case string(r.Payload) != format.Name:
		return item{}, errForeign
	}
	if err := format.Check(d.buf.Bytes()); err != nil {
		return item{}, err
	}
	return d.next()
}

func (d *decoder) record() (r record.Record, at int64, err error) {
	size, err := d.seek()
	if at = d.offset; err != nil {
		return r, at, err
	}
	// The buffer grows only as bytes arrive, whatever length the header claims.
	d.buf.Reset()
	n, err := d.buf.ReadFrom(io.LimitReader(d.in, size))
	if d.offset += n; err != nil {
		return r, at, err
	}
	if n < size {
		return r, at, &DamageError{d.offset, "it ends in the middle of a record"}
	}
	record.Walk(d.buf.Bytes(), at, func(_ int64, intact record.Record) { r = intact })
	if r.Payload == nil {
		return r, at, &DamageError{at, fmt.Sprintf("a record of %d bytes fails its checksum", size)}
	}
	return r, at, nil
}

// seek moves to an intact header, and returns the size of its record.
func (d *decoder) seek() (int64, error) {
	for {
		header, err := d.in.Peek(record.HeaderBytes)
		if err != nil && (!errors.Is(err, io.EOF) || len(header) == 0) {
			return 0, err
		}
		if size := record.Size(header, d.offset); size > 0 && size <= maxRecordBytes {
			d.lost = false
			return size, nil
		}
		if !d.lost {
			d.lost = true
			return 0, d.noHeader(len(header))
		}
		_, _ = d.in.Discard(1) // Peek has it in the buffer
		d.offset++
	}
}

func (d *decoder) noHeader(available int) *DamageError {
	switch {
	case d.offset == 0:
		return &DamageError{0, "it does not start as an aether backup does"}
	case available < record.HeaderBytes:
		return &DamageError{d.offset + int64(available), "it ends in the middle of a record"}
	}
	return &DamageError{d.offset, "a record's header fails its checksum"}
}
