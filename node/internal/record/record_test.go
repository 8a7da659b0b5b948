package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"testing"
)

var (
	format = Format{Name: "test", Version: 2}
	// The second holds a whole file, whose records must never pass as real ones.
	records = []Record{{1, []byte("one")}, {-2, format.Encode(Record{9, []byte("inner")})}, {3, make([]byte, 50)}, {4, []byte("4")}}
)

func TestTheLayoutIsFixed(t *testing.T) {
	want := "09000000" + "0201000000000000" + "839206e3" + "42d9b934" + "313233343536373839"
	if got := hex.EncodeToString(Append(nil, 77, Record{0x102, []byte("123456789")})); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDamageCostsOnlyTheRecordsThatItTouches(t *testing.T) {
	file := format.Encode(records...)
	for name, harm := range map[string]func([]byte, int) []byte{
		"flipped":   func(data []byte, at int) []byte { data[at] ^= 1 << (at % 8); return data },
		"zeroed":    func(data []byte, at int) []byte { clear(data[at:min(len(data), at+30)]); return data },
		"truncated": func(data []byte, at int) []byte { return data[:at:at] },
	} {
		for at := range file {
			data := harm(slices.Clone(file), at)
			var want []Record
			wantDamaged, from := len(data), 0
			for i, r := range append([]Record{{2, []byte("test")}}, records...) {
				to := from + r.Size()
				if to <= len(data) && bytes.Equal(data[from:to], file[from:to]) {
					if wantDamaged -= r.Size(); i > 0 {
						want = append(want, r)
					}
				}
				from = to
			}
			if got, damaged, err := format.Decode(data); err != nil || damaged != wantDamaged || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s at %d: %v, %d damaged, %v; want %v, %d", name, at, got, damaged, err, want, wantDamaged)
			}
		}
	}
}

func TestWalkResumesWhereItStopped(t *testing.T) {
	file := format.Encode(records...)
	for cut := range file {
		var got []Record
		visit := func(_ int64, r Record) { got = append(got, r) }
		stop := Walk(file[:cut], 0, visit)
		if end := Walk(file[stop:], stop, visit); end != int64(len(file)) || !reflect.DeepEqual(got[1:], records) {
			t.Fatalf("cut at %d: ended at %d with %v", cut, end, got)
		}
	}
}

func TestOnlyALaterVersionIsRefused(t *testing.T) {
	for version := 1; version <= 3; version++ {
		if _, _, err := format.Decode(Format{"test", version}.Encode(records...)); errors.Is(err, ErrNewer) != (version == 3) {
			t.Errorf("version %d: %v", version, err)
		}
	}
}
