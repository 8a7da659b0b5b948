package jsonl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// LineError says why a line cannot be taken.
type LineError struct {
	Number uint64
	Cause  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Number, e.Cause) }

// Reader reads lines of UTF-8. It passes over byte order marks, carriage returns
// and blank lines.
type Reader struct {
	in           *bufio.Reader
	maxLineBytes int
	number       uint64
	buf          []byte
}

func NewReader(r io.Reader, maxLineBytes int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, 64<<10), maxLineBytes: maxLineBytes}
}

// Read returns the next line, which is the caller's to keep, or io.EOF after the
// last. An error that is no *LineError is the source's own.
func (r *Reader) Read() (Line, error) {
	for {
		text, err := r.next()
		if err != nil {
			return Line{}, err
		}
		if len(text) == 0 {
			continue
		}
		line, err := parse(text)
		if err != nil {
			return Line{}, r.Refuse(err)
		}
		return line, nil
	}
}

// Refuse blames the line that was read last.
func (r *Reader) Refuse(cause error) error { return &LineError{r.number, cause} }

// next looks at a line as it comes in, so that a huge file of another kind fails at once.
func (r *Reader) next() ([]byte, error) {
	r.number++
	for r.buf = r.buf[:0]; ; {
		part, err := r.in.ReadSlice('\n')
		r.buf = append(r.buf, part...)
		whole := !errors.Is(err, bufio.ErrBufferFull)
		if whole && err != nil && (!errors.Is(err, io.EOF) || len(r.buf) == 0) {
			return nil, err
		}
		if len(r.buf) > r.maxLineBytes {
			return nil, r.Refuse(fmt.Errorf("it has over %d bytes, which is more than any message needs (is there one message on each line?)", r.maxLineBytes))
		}
		if !whole && len(r.buf) > len(part) {
			continue
		}
		text := bytes.TrimSpace(bytes.TrimPrefix(r.buf, []byte("\ufeff")))
		if err := checkStart(text); err != nil {
			return nil, r.Refuse(err)
		}
		if whole {
			return text, nil
		}
	}
}

func checkStart(text []byte) error {
	switch start := string(text[:min(len(text), 2)]); {
	case start == "\xff\xfe" || start == "\xfe\xff" || start == "{\x00" || start == "\x00{":
		return errors.New("the text is UTF-16, and JSON Lines are UTF-8 (convert it: iconv -f UTF-16 -t UTF-8)")
	case start == "\x1f\x8b":
		return errors.New("the file is compressed with gzip (unpack it with zcat)")
	case start == "" || start[0] == '{':
		return nil
	case start[0] == '[':
		return errors.New("it starts an array, and each line must be one object (convert it: jq -c '.[]')")
	}
	return fmt.Errorf(`it starts with %.20q, and each line must be a JSON object such as {"subject":"orders.new","payload":"hello"}`, text)
}
