package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// readBytes is how much input is asked for at once, and so the most that a
// batch of short lines holds.
const readBytes = 256 << 10

// lineReader splits input into lines, and hands out together those that arrived
// together. So a file goes out in large batches and a terminal line by line,
// with no timer. A line ends in LF, in CRLF or with the input.
type lineReader struct {
	input        io.Reader
	maxLineBytes int

	buf     []byte // what has been read, from the start of a line
	handed  int    // bytes of buf that next has returned
	scanned int    // bytes of buf known to hold no further line end
	count   uint64 // lines returned
	lines   [][]byte
	err     error
}

// next returns at least one line, valid until the next call, or an error. An
// error comes only after every good line before it, and io.EOF is the end.
func (r *lineReader) next() ([][]byte, error) {
	r.lines = r.lines[:0]
	if r.handed > 0 {
		r.buf = r.buf[:copy(r.buf, r.buf[r.handed:])]
		r.scanned, r.handed = r.scanned-r.handed, 0
	}
	for len(r.lines) == 0 && r.err == nil {
		r.buf = slices.Grow(r.buf, readBytes)
		n, err := r.input.Read(r.buf[len(r.buf) : len(r.buf)+readBytes])
		r.buf = r.buf[:len(r.buf)+n]
		r.split(err)
	}
	if len(r.lines) == 0 {
		return nil, r.err
	}
	return r.lines, nil
}

// split takes the lines that the last read completed.
func (r *lineReader) split(readErr error) {
	for r.err == nil {
		i := bytes.IndexByte(r.buf[r.scanned:], '\n')
		if i < 0 {
			break
		}
		end := r.scanned + i
		r.take(bytes.TrimSuffix(r.buf[r.handed:end], []byte("\r")))
		r.handed, r.scanned = end+1, end+1
	}
	r.scanned = len(r.buf)
	switch rest := r.buf[r.handed:]; {
	case r.err != nil:
	case len(rest)-1 > r.maxLineBytes: // the last byte may be the CR of a CRLF
		r.take(rest)
	case errors.Is(readErr, io.EOF):
		if r.err = io.EOF; len(rest) > 0 {
			r.take(rest)
		}
	case readErr != nil:
		r.err = fmt.Errorf("read line %d: %w", r.count+1, readErr)
	}
}

func (r *lineReader) take(line []byte) {
	if len(line) > r.maxLineBytes {
		r.err = fmt.Errorf("line %d is too long: %s", r.count+1, overLimit(r.maxLineBytes))
		return
	}
	r.count++
	r.lines = append(r.lines, line)
}

func overLimit(maxBytes int) string {
	return fmt.Sprintf("the broker's limit on a message is %d bytes (split it, or raise limits.message_bytes)", maxBytes)
}
