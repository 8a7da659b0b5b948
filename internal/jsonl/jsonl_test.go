package jsonl

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const uuid = `"00112233-4455-6677-8899-aabbccddeeff"`

// written has every kind of line, as a Writer spells it.
const written = `{"position":7,"subject":"a.é","publication":` + uuid + `,"sequence":3,"time":"2026-01-31T09:30:00.000000001Z","payload":"<\u0000\"\n😀` + "\ufffd" + `"}
{"position":8,"gap":{"publication":` + uuid + `,"first":4,"last":9,"reason":"lost"}}
{"position":8,"gap":{"reason":"expired"}}
{"subject":"b","publication":` + uuid + `,"sequence":10,"time":"1970-01-01T00:00:00Z","headers":[{"key":"","value":""},{"key_base64":"/w==","value_base64":"/g=="}],"payload_base64":"/wA="}
`

func rewrite(r io.Reader) (string, error) {
	var out strings.Builder
	for in := NewReader(r, 1<<20); ; {
		line, err := in.Read()
		if errors.Is(err, io.EOF) {
			return out.String(), nil
		}
		if err == nil {
			err = NewWriter(&out).Write(line)
		}
		if err != nil {
			return out.String(), err
		}
	}
}

func TestEverySpellingReadsAlike(t *testing.T) {
	for name, text := range map[string]string{
		"as written":      written,
		"BOMs":            "\ufeff" + strings.ReplaceAll(written, "\n", "\n\ufeff"),
		"CRLF":            strings.ReplaceAll(written, "\n", "\r\n"),
		"blank lines":     "\n \t\n" + strings.ReplaceAll(written, "\n", " \n\r\n "),
		"no last newline": strings.TrimSpace(written),
		"escapes":         strings.NewReplacer("😀", `\ud83d\ude00`, "é", `\u00e9`, "\ufffd", `\ufffd`, "/", `\/`).Replace(written),
		"no padding":      strings.ReplaceAll(written, "=", ""),
		"nulls":           strings.Replace(written, `"payload":`, `"headers":null, "payload_base64": null, "payload":`, 1),
		"another zone":    strings.Replace(written, "T09:30:00.000000001Z", " 10:30:00.000000001+01:00", 1),
		"a bare zone":     strings.Replace(written, "00:00:00Z", "01:00:00+0100", 1),
		"other numbers":   strings.NewReplacer(":7,", ":7.0,", ":3,", `:"3",`).Replace(written),
		"a long line":     strings.Replace(written, `"subject"`, strings.Repeat(" ", 200<<10)+`"subject"`, 1),
	} {
		if got, err := rewrite(iotest.HalfReader(strings.NewReader(text))); err != nil || got != written {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

var badLines = map[string]string{
	"subject,payload":                               `starts with "subject,payload"`,
	`[{"subject":"a"}]`:                             "starts an array",
	"\xff\xfe{\x00":                                 "UTF-16",
	"\x00{\x00\"":                                   "UTF-16",
	"\x1f\x8b\x08":                                  "gzip",
	`{"subject":"a","pay`:                           "ends in the middle",
	`{subject:"a"}`:                                 "not JSON at byte 2",
	`{"subject":"a","payload":""},`:                 "more follows",
	`{"subject":"a","paylaod":""}`:                  `unknown field "paylaod"`,
	`{"subject":"a","subject":"b"}`:                 "comes twice",
	`{"payload":""}`:                                "no subject",
	`{"subject":"a"}`:                               "no payload",
	`{"subject":"a","payload":{}}`:                  "payload is {}, and must be a string",
	"{\"subject\":\"caf\xe9\"}":                     "not UTF-8",
	`{"subject":"\udc80"}`:                          "surrogate",
	`{"subject":"\\\ud800\u0041"}`:                  "surrogate",
	`{"subject":"a","position":-1}`:                 "position is -1",
	`{"subject":"a","gap":{}}`:                      "both a gap and",
	`{"position":7.5}`:                              "position is 7.5",
	`{"gap":3}`:                                     "3 has the wrong shape",
	`{"gap":{}}`:                                    "no reason",
	`{"gap":{"reason":"","first":1}}`:               "or none",
	with(`"payload_base64":""`):                     "both payload and payload_base64",
	with(`"sequence":1`):                            "both or neither",
	with(`"headers":{"k":"v"}`):                     "headers are a list",
	with(`"headers":[{"name":"k"}]`):                `unknown field "name"`,
	with(`"headers":[{"key":"k"}]`):                 "no value",
	with(`"time":"2026-01-31 09:30"`):               "with its zone",
	with(`"time":"0001-01-01T00:00:00Z"`):           "1678",
	with(`"publication":"7","sequence":1`):          "UUID",
	with(`"publication":` + uuid + `,"sequence":0`): "start at 1",
	`{"subject":"a","payload_base64":"a b"}`:        "not standard base64",
}

func with(fields string) string { return `{"subject":"a","payload":"",` + fields + `}` }

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range badLines {
		_, err := rewrite(strings.NewReader(written + "\r\n" + line + "\n" + written))
		if bad, ok := errors.AsType[*LineError](err); !ok || bad.Number != 6 || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want line 6 and %q", line, err, want)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestAnEndlessLineIsGivenUp(t *testing.T) {
	for start, mostBytes := range map[string]int{"": 64 << 10, `{"payload":"`: 2 << 20} {
		var rest endless
		_, err := rewrite(io.MultiReader(strings.NewReader(start), &rest))
		if _, ok := errors.AsType[*LineError](err); !ok || rest.read > mostBytes {
			t.Errorf("after %q: got %v, having read %d bytes", start, err, rest.read)
		}
	}
}

func TestASourceThatFailsIsNoEnd(t *testing.T) {
	_, err := rewrite(io.MultiReader(strings.NewReader(strings.TrimSpace(written)), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(written)
	for line := range badLines {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line, err := NewReader(strings.NewReader(text), 1<<20).Read()
		if err != nil {
			if _, ok := errors.AsType[*LineError](err); !ok && !errors.Is(err, io.EOF) {
				t.Fatalf("an error with no line: %v", err)
			}
			return
		}
		if g := line.Gap; g == nil && (line.Sequence == 0 || line.Time.IsZero()) || g != nil && (g.Publication == ID{} || g.First == 0 || g.Last == 0) {
			return // only a whole line is ever written
		}
		var once strings.Builder
		if err := NewWriter(&once).Write(line); err != nil {
			t.Fatal(err)
		}
		if twice, err := rewrite(strings.NewReader(once.String())); err != nil || twice != once.String() {
			t.Fatalf("%s came back as %s, %v", &once, twice, err)
		}
	})
}
