package mqtt

import (
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

const hexDigits = "0123456789ABCDEF"

func appendEscaped(dst []byte, b byte) []byte {
	return append(dst, '%', hexDigits[b>>4], hexDigits[b&0xf])
}

// appendSubject appends the subject whose tokens are the levels of topic, which
// must be UTF-8. It writes what subject.Join would, without allocating.
func appendSubject(dst []byte, topic string) []byte {
	for {
		level, rest, more := strings.Cut(topic, "/")
		if dst = appendLevelAsToken(dst, level); !more {
			return dst
		}
		dst, topic = append(dst, '.'), rest
	}
}

func appendLevelAsToken(dst []byte, level string) []byte {
	switch level {
	case "":
		return append(dst, '%')
	case "*", ">":
		return appendEscaped(dst, level[0])
	}
	plain := 0
	for i := range len(level) {
		if b := level[i]; b <= ' ' || b == 0x7f || b == '.' || b == '%' {
			dst, plain = appendEscaped(append(dst, level[plain:i]...), b), i+1
		}
	}
	return append(dst, level[plain:]...)
}

// appendTopic undoes appendSubject. A valid subject from another door may have
// what no topic level can: each such byte is shown as %XX, and the subject of
// one empty token as %.
func appendTopic(dst []byte, subject string) []byte {
	if subject == "%" {
		return append(dst, '%')
	}
	for i := 0; i < len(subject); {
		b, size := subject[i], 1
		switch {
		case b == '.':
			dst = append(dst, '/')
		case b == '/' || b == '+' || b == '#':
			dst = appendEscaped(dst, b)
		case b == '%':
			dst, size = appendUnescaped(dst, subject[i:])
		case b < utf8.RuneSelf:
			dst = append(dst, b)
		default:
			_, size = utf8.DecodeRuneInString(subject[i:])
			dst = appendCharacter(dst, subject[i:i+size])
		}
		i += size
	}
	return dst
}

// appendUnescaped takes the empty token or the escape that s starts with.
func appendUnescaped(dst []byte, s string) (_ []byte, size int) {
	const escapeBytes = len("%XX")
	if len(s) < escapeBytes || s[1] == '.' {
		return dst, 1
	}
	b := byte(strings.IndexByte(hexDigits, s[1])<<4 | strings.IndexByte(hexDigits, s[2]))
	if b < ' ' || b >= 0x7f {
		return append(dst, s[:escapeBytes]...), escapeBytes
	}
	return append(dst, b), escapeBytes
}

func appendCharacter(dst []byte, character string) []byte {
	if packet.ValidText(character) {
		return append(dst, character...)
	}
	for i := range len(character) {
		dst = appendEscaped(dst, character[i])
	}
	return dst
}

// parseFilter checks a topic filter, and returns its written form and the name
// of its group if it is shared. "a/#" gives "a.>", which does not match "a":
// see subject.Filter.WithParent.
func parseFilter(filter string) (group, pattern string, err error) {
	if shared, ok := strings.CutPrefix(filter, "$share/"); ok {
		group, filter, _ = strings.Cut(shared, "/")
		if group == "" || filter == "" || strings.ContainsAny(group, "+#") {
			return "", "", errors.New("a shared subscription is written $share/NAME/FILTER, with no + or # in NAME")
		}
	}
	if filter == "" {
		return "", "", errors.New("the topic filter is empty")
	}
	written := make([]byte, 0, 128)
	for {
		level, rest, more := strings.Cut(filter, "/")
		switch {
		case level == "+":
			written = append(written, '*')
		case level == "#" && more:
			return "", "", errors.New("# must be the last level of a topic filter")
		case level == "#":
			written = append(written, '>')
		case strings.ContainsAny(level, "+#"):
			return "", "", errors.New("+ and # must each be a whole level of a topic filter")
		default:
			written = appendLevelAsToken(written, level)
		}
		if !more {
			return group, string(written), nil
		}
		written, filter = append(written, '.'), rest
	}
}
