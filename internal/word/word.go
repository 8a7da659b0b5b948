// Package word checks names that people choose. A regular expression that counts
// Unicode letters would cost every process megabytes at its start.
//
// It imports nothing of Aether's.
package word

import (
	"strings"
	"unicode"
)

// Is reports whether text has from 1 to most characters, which are letters, digits,
// underscores or, after the first, some marks.
func Is(text string, most int, marks string) bool {
	count := 0
	for _, r := range text {
		plain := unicode.IsLetter(r) || unicode.IsNumber(r) || r == '_'
		if count++; count > most || !plain && (count == 1 || !strings.ContainsRune(marks, r)) {
			return false
		}
	}
	return count > 0
}
