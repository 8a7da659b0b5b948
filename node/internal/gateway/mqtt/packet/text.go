package packet

import (
	"math"
	"unicode/utf8"
)

// ValidText reports whether s can be an MQTT string: at most 65,535 bytes of
// UTF-8 with no control character and no non-character. The specifications
// forbid only NUL, but let a receiver hang up on the others, and libmosquitto
// does. Passing one on would let a publisher disconnect its subscribers.
func ValidText(s string) bool {
	if len(s) > math.MaxUint16 {
		return false
	}
	for i := 0; i < len(s); {
		if b := s[i]; b >= ' ' && b < 0x7f {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		// The printable characters of one byte were taken above.
		if size == 1 || r <= 0x9f || r >= 0xfdd0 && r <= 0xfdef || r&0xfffe == 0xfffe {
			return false
		}
		i += size
	}
	return true
}
