// Package jsonl writes and reads messages as JSON Lines: the format of sub --json,
// and of the archive's export and import. JSON strings cannot hold every byte, so
// what is not UTF-8 goes into the field's _base64 twin instead. Subjects need none,
// since their written form escapes such bytes.
//
// It imports nothing of Aether's.
package jsonl

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"time"
	"unicode/utf8"
)

// ID is a publication's UUID.
type ID [16]byte

func (id ID) MarshalText() ([]byte, error) {
	h := hex.EncodeToString(id[:])
	return []byte(h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]), nil
}

// Header is an alias, so that Headers takes any type of this shape.
type Header = struct{ Key, Value string }

// Headers converts another package's headers.
func Headers[H ~Header](headers []H) (converted []Header) {
	for _, h := range headers {
		converted = append(converted, Header(h))
	}
	return converted
}

// Message is a line's message. Of one that was read, Sequence is 0 if the line had
// no id, and Time is zero if it had no time.
type Message struct {
	Subject     string
	Publication ID
	Sequence    uint64
	Time        time.Time
	Headers     []Header
	Payload     []byte
}

// Gap stands for messages that are missing. One of unknown size has only a reason.
type Gap struct {
	Publication ID     `json:"publication,omitzero"`
	First       uint64 `json:"first,omitzero"`
	Last        uint64 `json:"last,omitzero"`
	Reason      string `json:"reason"`
}

// Line is a message, unless it has a Gap.
type Line struct {
	// Position is nil outside a recording.
	Position *uint64
	Message
	Gap *Gap
}

type messageJSON struct {
	Position      *uint64      `json:"position,omitempty"`
	Subject       string       `json:"subject"`
	Publication   ID           `json:"publication"`
	Sequence      uint64       `json:"sequence"`
	Time          time.Time    `json:"time"`
	Headers       []headerJSON `json:"headers,omitempty"`
	Payload       *string      `json:"payload,omitempty"`
	PayloadBase64 []byte       `json:"payload_base64,omitempty"`
}

type headerJSON struct {
	Key         *string `json:"key,omitempty"`
	KeyBase64   []byte  `json:"key_base64,omitempty"`
	Value       *string `json:"value,omitempty"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

type gapJSON struct {
	Position *uint64 `json:"position,omitempty"`
	Gap      *Gap    `json:"gap"`
}

// Writer writes each line with one call of Write.
type Writer struct{ json *json.Encoder }

func NewWriter(w io.Writer) *Writer {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return &Writer{encoder}
}

func (w *Writer) Write(l Line) error {
	if l.Gap != nil {
		return w.json.Encode(gapJSON{l.Position, l.Gap})
	}
	j := &messageJSON{Position: l.Position, Subject: l.Subject, Publication: l.Publication, Sequence: l.Sequence, Time: l.Time.UTC()}
	j.Payload, j.PayloadBase64 = textOrBytes(string(l.Payload))
	for _, header := range l.Headers {
		var h headerJSON
		h.Key, h.KeyBase64 = textOrBytes(header.Key)
		h.Value, h.ValueBase64 = textOrBytes(header.Value)
		j.Headers = append(j.Headers, h)
	}
	return w.json.Encode(j)
}

func textOrBytes(s string) (*string, []byte) {
	if utf8.ValidString(s) {
		return &s, nil
	}
	return nil, []byte(s)
}
