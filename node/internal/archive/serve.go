package archive

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/pipe"
)

// readBytes is the most that one Read brings.
const readBytes = 2 << 20

// Outline answers an Ask, and reports whether that is news. A copy is told nothing
// of the other targets.
func (v *View) Outline(ask *pipe.Ask, replica bool) (o *pipe.Outline, news bool) {
	o = &pipe.Outline{OpenBytes: v.Tail.Bytes}
	if ask.Revision != v.Revision {
		m := v.Manifest
		if !replica {
			m = m.alone()
		}
		o.Manifest = codec.Marshal(m)
	}
	return o, o.Manifest != nil || o.OpenBytes != ask.OpenBytes
}

// Chunk answers a Read, in buf if that is large enough. The receiver checks a closed
// segment and tries twice. So what is missing or unreadable of one goes as zeros: damage
// stays damage, and holds nothing up.
func (r *Recording) Chunk(read *pipe.Read, buf []byte) ([]byte, error) {
	for {
		v := r.View()
		s := v.Tail
		for i := len(v.Segments) - 1; s.File != read.File && i >= v.Detached; i-- {
			s = v.Segments[i]
		}
		if s.File != read.File || read.Offset >= s.Bytes {
			return nil, nil
		}
		n := int(min(read.Bytes, readBytes, s.Bytes-read.Offset))
		buf = slices.Grow(buf[:0], n)[:n]
		f, err := r.store.open(read.File)
		if err == nil {
			defer f.Close()
			data, err := disk.ReadUpTo(f, buf, read.Offset)
			if err != nil && s.IndexAt == 0 {
				return nil, err
			}
			clear(buf[len(data):])
			return buf, nil
		}
		switch now := r.settled(); {
		case !errors.Is(err, fs.ErrNotExist):
			return nil, err
		case now.Manifest != v.Manifest:
		case now.Broken != nil || s.IndexAt == 0: // a removal, or a change that failed halfway, may have taken the file
			return nil, cmp.Or(now.Broken, err)
		default:
			clear(buf)
			return buf, nil
		}
	}
}
