// Package units reads the durations, sizes and points in time that people write, so that a
// text means the same in a config file, a flag and a URL. It imports nothing of Aether's.
package units

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"
)

// quantity matches a number and its unit at the start of a string.
var quantity = regexp.MustCompile(`^(\d[\d_]*(?:\.\d*)?|\.\d+)\s*([a-zA-Zµμ]*)\s*`)

var durationUnits = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "μs": time.Microsecond,
	"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour,
	"d": 24 * time.Hour, "w": 7 * 24 * time.Hour,
}

// A lone letter is binary, as it is to Docker and systemd.
var byteUnits = map[string]int64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "tib": 1 << 40,
	"ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40,
}

// ParseDuration reads seconds (30, 0.5) or numbers with units (30s, 1h30m, 7d).
// It is never negative.
func ParseDuration(text string) (time.Duration, error) {
	var total int64
	text = strings.TrimSpace(text)
	for rest := text; ; {
		m := quantity.FindStringSubmatch(rest)
		if m == nil {
			break
		}
		unit, ok := durationUnits[m[2]]
		if m[2] == "" && m[0] == text {
			unit, ok = time.Second, true
		}
		if !ok {
			break
		}
		n, ok := scale(m[1], int64(unit))
		if !ok || n > math.MaxInt64-total {
			return 0, fmt.Errorf("%s is too long: the most is 290 years", text)
		}
		total += n
		if rest = rest[len(m[0]):]; rest == "" {
			return time.Duration(total), nil
		}
	}
	return 0, fmt.Errorf("%q is not a duration (write seconds, such as 30 or 0.5, or add a unit: 250ms, 30s, 5m, 1h30m, 7d)", text)
}

// ParseBytes reads a count of bytes, with a unit or without.
func ParseBytes(text string) (int64, error) {
	if m := quantity.FindStringSubmatch(text); m != nil && m[0] == text {
		unit, ok := byteUnits[strings.ToLower(m[2])]
		if fraction := strings.Contains(strings.TrimSuffix(m[1], ".0"), "."); ok && (unit > 1 || !fraction) {
			if n, ok := scale(m[1], unit); ok {
				return n, nil
			}
			return 0, fmt.Errorf("%s is out of range", text)
		}
	}
	return 0, fmt.Errorf("%q is not a size (write bytes, such as 65536, or add a unit: 64KiB, 8MiB, 4GiB, 500MB)", text)
}

// scale multiplies a decimal number by a unit exactly, and rounds down.
func scale(number string, unit int64) (int64, bool) {
	r, ok := new(big.Rat).SetString(strings.ReplaceAll(number, "_", ""))
	if !ok {
		return 0, false
	}
	n := new(big.Int).Mul(r.Num(), big.NewInt(unit))
	n.Quo(n, r.Denom())
	return n.Int64(), n.IsInt64()
}
