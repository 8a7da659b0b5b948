package jsonl

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// field is a value as the line has it, and nil if it is absent or null. Package json
// would silently take the last of two, and replace what is not Unicode.
type field []byte

func (f *field) UnmarshalJSON(value []byte) error {
	if *f != nil {
		return fmt.Errorf("a field comes twice, as %.40s and as %.40s", *f, value)
	}
	if string(value) != "null" {
		*f = bytes.Clone(value)
	}
	return nil
}

type lineFields struct {
	Position, Subject, Publication, Sequence, Time, Headers, Payload, Gap field

	PayloadBase64 field `json:"payload_base64"`
}

type headerFields struct {
	Key, Value field

	KeyBase64   field `json:"key_base64"`
	ValueBase64 field `json:"value_base64"`
}

type gapFields struct{ Publication, First, Last, Reason field }

// parser keeps the first thing that is wrong with a line.
type parser struct{ err error }

func (p *parser) require(ok bool, complaint string) {
	if !ok && p.err == nil {
		p.err = errors.New(complaint)
	}
}

func (p *parser) fail(format string, args ...any) { p.err = cmp.Or(p.err, fmt.Errorf(format, args...)) }

func parse(text []byte) (l Line, err error) {
	var p parser
	var f lineFields
	p.require(utf8.Valid(text), "it is not UTF-8 (convert the file with iconv, or put bytes in payload_base64)")
	p.decode(text, &f, "a line has subject, payload or payload_base64, headers, time, publication, sequence and position, or else gap")
	if f.Position != nil {
		l.Position = new(p.number("position", f.Position))
	}
	if f.Gap != nil {
		others := len(f.Subject) + len(f.Publication) + len(f.Sequence) + len(f.Time) + len(f.Headers) + len(f.Payload) + len(f.PayloadBase64)
		p.require(others == 0, "it has both a gap and a message's fields: give each a line of its own")
		l.Gap = p.gap(f.Gap)
	} else {
		l.Message = p.message(&f)
	}
	return l, p.err
}

func (p *parser) decode(text []byte, into any, shape string) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	syntax, _ := errors.AsType[*json.SyntaxError](err)
	switch {
	case err == nil:
		p.require(decoder.InputOffset() == int64(len(text)), "more follows its object: end each with LF or CRLF, and no comma")
	case errors.Is(err, io.ErrUnexpectedEOF):
		p.fail("it ends in the middle of its object (was the file cut short? If objects span lines, convert it: jq -c .)")
	case syntax != nil:
		p.fail("it is not JSON at byte %d: %v", syntax.Offset, err)
	case mistyped:
		p.fail("%.40s has the wrong shape: %s", text, shape)
	default:
		p.fail("%.120s (%s)", strings.TrimPrefix(err.Error(), "json: "), shape)
	}
}

func (p *parser) message(f *lineFields) (m Message) {
	p.require(f.Subject != nil, "it has no subject")
	m.Subject, m.Payload = string(p.text("subject", f.Subject)), p.either("payload", f.Payload, f.PayloadBase64)
	p.require((f.Publication == nil) == (f.Sequence == nil), "publication and sequence are a message's id: give both or neither")
	if f.Sequence != nil {
		m.Publication, m.Sequence = p.id(f.Publication), p.number("sequence", f.Sequence)
		p.require(m.Sequence > 0, "sequence is 0, and sequences start at 1")
	}
	if f.Time != nil {
		m.Time = p.time(f.Time)
	}
	if f.Headers != nil {
		var headers []headerFields
		p.decode(f.Headers, &headers, `headers are a list such as [{"key":"k","value":"v"}], with key_base64 or value_base64 for bytes`)
		for _, h := range headers {
			m.Headers = append(m.Headers, Header{string(p.either("key", h.Key, h.KeyBase64)), string(p.either("value", h.Value, h.ValueBase64))})
		}
	}
	return m
}

func (p *parser) gap(object field) *Gap {
	var f gapFields
	p.decode(object, &f, "a gap is an object with reason, publication, first and last")
	p.require(f.Reason != nil, "the gap has no reason")
	g := &Gap{Reason: string(p.text("reason", f.Reason))}
	if f.Publication != nil || f.First != nil || f.Last != nil {
		p.require(f.Publication != nil && f.First != nil && f.Last != nil, "a gap has all of publication, first and last, or none")
		g.Publication, g.First, g.Last = p.id(f.Publication), p.number("first", f.First), p.number("last", f.Last)
	}
	return g
}

// either reads a field that has a _base64 twin.
func (p *parser) either(name string, plain, encoded field) []byte {
	switch {
	case plain != nil && encoded != nil:
		p.fail("it has both %s and %[1]s_base64: keep one", name)
	case plain != nil:
		return p.text(name, plain)
	case encoded == nil:
		p.fail(`it has no %s (write an empty one as "%[1]s":"")`, name)
	}
	data, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(p.text(name+"_base64", encoded), "=\r\n"))
	if err != nil {
		p.fail("%s_base64 is not standard base64: %v", name, err)
	}
	return data
}

func (p *parser) text(name string, f field) []byte {
	if len(f) == 0 || f[0] != '"' {
		p.fail("%s is %.40s, and must be a string", name, f)
		return nil
	}
	if bytes.IndexByte(f, '\\') < 0 {
		return f[1 : len(f)-1]
	}
	var s string
	_ = json.Unmarshal(f, &s) // the line as a whole has been checked
	if strings.Contains(s, "\ufffd") && hasLoneSurrogate(f) {
		p.fail(`%s has half of a surrogate pair, such as \ud800, which is no text (put bytes in a _base64 field)`, name)
	}
	return []byte(s)
}

// hasLoneSurrogate takes a valid JSON string.
func hasLoneSurrogate(s []byte) bool {
	unit := func(at int) rune {
		if !bytes.HasPrefix(s[at:], []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(s[at+2:at+6]), 16, 16)
		return rune(n)
	}
	for i := 0; i < len(s); i++ {
		switch first := unit(i); {
		case !utf16.IsSurrogate(first):
			if s[i] == '\\' {
				i++
			}
		case utf16.DecodeRune(first, unit(i+6)) == utf8.RuneError:
			return true
		default:
			i += len(`\ud800\udc00`) - 1
		}
	}
	return false
}

// number also takes "7" and 7.0, as databases and data frames write them.
func (p *parser) number(name string, f field) uint64 {
	n, err := strconv.ParseUint(strings.TrimSuffix(strings.Trim(string(f), `"`), ".0"), 10, 64)
	if err != nil {
		p.fail("%s is %.40s, and must be a whole number from 0, in plain digits", name, f)
	}
	return n
}

func (p *parser) id(f field) (id ID) {
	digits, err := hex.AppendDecode(nil, bytes.ReplaceAll(p.text("publication", f), []byte("-"), nil))
	if err != nil || len(digits) != len(id) {
		p.fail("publication is %.60s, and must be a UUID", f)
	}
	copy(id[:], digits)
	return id
}

func (p *parser) time(f field) time.Time {
	text := strings.Replace(string(p.text("time", f)), " ", "T", 1)
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", text) // as strftime writes a zone
	}
	if err != nil {
		p.fail("time is %.40s, and must be like 2026-01-31T09:30:00Z, with its zone", f)
	} else if t.Before(time.Unix(0, math.MinInt64)) || t.After(time.Unix(0, math.MaxInt64)) {
		p.fail("time is %.40s, and must lie between the years 1678 and 2262", f)
	}
	return t
}
