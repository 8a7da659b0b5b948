package record

import (
	"bytes"
	"testing"
)

var fuzzFormat = Format{Name: "fuzz", Version: 1}

func FuzzDecode(f *testing.F) {
	f.Add(fuzzFormat.Encode(Record{Stamp: 7, Payload: []byte("one")}, Record{Payload: []byte("two")}))
	f.Add(Format{Name: "fuzz", Version: 2}.Header())
	f.Fuzz(func(t *testing.T, data []byte) {
		intact := 0
		Walk(data, 0, func(offset int64, r Record) {
			if intact += r.Size(); !bytes.HasPrefix(data[offset:], Append(nil, offset, r)) {
				t.Fatalf("the record at %d is not what lies there", offset)
			}
		})
		if _, damagedBytes, err := fuzzFormat.Decode(data); err == nil && damagedBytes != len(data)-intact {
			t.Fatalf("%d bytes are intact and %d damaged, of %d", intact, damagedBytes, len(data))
		}
	})
}

// Whatever is written over a part of a file, the records outside it are found.
func FuzzDamageStaysWhereItIs(f *testing.F) {
	f.Add([]byte("payload"), []byte{0, 0, 0}, uint16(30))
	f.Fuzz(func(t *testing.T, payload, damage []byte, at uint16) {
		r := Record{Payload: append(payload, 0)}
		sound := fuzzFormat.Encode(r, r, r, r)
		data, found := bytes.Clone(sound), map[int]bool{}
		copy(data[int(at)%len(data):], damage)
		Walk(data, 0, func(offset int64, _ Record) { found[int(offset)] = true })
		for from := len(fuzzFormat.Header()); from < len(data); from += r.Size() {
			if bytes.Equal(data[from:from+r.Size()], sound[from:from+r.Size()]) && !found[from] {
				t.Fatalf("the intact record at %d was not found", from)
			}
		}
	})
}
