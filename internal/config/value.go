package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aether/aether/internal/reach"
	"github.com/aether/aether/internal/units"
)

// defaultPort is a broker's port where none is given.
const defaultPort = 8000

// parse reads the key's value from text. A file, a variable and a flag all come
// through here, so they accept the same spellings, and YAML's own guesses at
// types (010 as eight, no as false) play no part.
func (k *key) parse(text string) (any, error) {
	text = strings.TrimSpace(text)
	switch kind := k.typ.Kind(); {
	case k.typ == reflect.TypeFor[time.Duration]():
		return k.parseDuration(text)
	case kind == reflect.Bool:
		return parseBool(text)
	case kind == reflect.Int || kind == reflect.Int64:
		return k.parseInteger(text)
	case kind == reflect.Slice:
		return k.parseList(text)
	case kind == reflect.String:
		return k.parseString(text)
	}
	panic("config: no parser for the type of " + k.name)
}

func (k *key) parseDuration(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if k.tag.Get("is") == "interval" {
		// Roles read zero as their default, and a negative interval as never.
		if err == nil && d == 0 || strings.EqualFold(text, "off") {
			return -1, nil
		}
	}
	if err == nil && d == 0 {
		return 0, errors.New("it must be longer than 0 (leave it out for the default)")
	}
	return d, err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

func (k *key) parseInteger(text string) (int64, error) {
	parse, least := parseWhole, int64(math.MinInt64)
	if k.tag.Get("is") == "bytes" {
		parse, least = units.ParseBytes, 1
	}
	n, err := parse(text)
	if err != nil {
		return 0, err
	}
	least, most := k.bound("min", least), k.bound("max", math.MaxInt64>>(64-k.typ.Bits()))
	switch {
	case n < least:
		return 0, fmt.Errorf("%s is too small: the least is %d", text, least)
	case n > most:
		return 0, fmt.Errorf("%s is too large: the most is %d", text, most)
	}
	return n, nil
}

func (k *key) bound(tag string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(k.tag.Get(tag), 10, 64); err == nil {
		return n
	}
	return otherwise
}

// parseWhole takes 8000.0 too, which is how some tools write every number. It
// refuses 8.000, which may be eight or eight thousand.
func parseWhole(text string) (int64, error) {
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"), 10, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%s is out of range", text)
	case err != nil:
		return 0, fmt.Errorf("%q is not a whole number (write plain digits, such as 8000)", text)
	}
	return n, nil
}

func (k *key) parseList(text string) ([]string, error) {
	if k.tag.Get("is") == "server" && strings.Contains(text, "://") { // its commas are its own
		_, err := reach.Parse(text)
		return []string{text}, err
	}
	items := []string{}
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		item, err := k.parseString(item)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items, nil
}

func (k *key) parseString(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if words := strings.Fields(k.tag.Get("oneof")); len(words) > 0 {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(words, ", "))
	}
	switch k.tag.Get("is") {
	case "host":
		return parseHost(text)
	case "address", "server":
		return parseAddress(text)
	case "url":
		if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return "", fmt.Errorf("%q is not a URL such as http://127.0.0.1:9000", text)
		}
	}
	return text, nil
}

// parseHost checks the spelling only. Names are resolved when they are used.
func parseHost(text string) (string, error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	if _, err := netip.ParseAddr(bare); err == nil {
		return bare, nil
	}
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	}
	if strings.ContainsFunc(text, foreign) {
		return "", fmt.Errorf("%q is not a host name or an IP address (it takes no port, scheme or space)", text)
	}
	return text, nil
}

// parseAddress completes HOST and :PORT to HOST:PORT.
func parseAddress(text string) (string, error) {
	if strings.Trim(text, "0123456789") == "" {
		return "", fmt.Errorf("%q has no host (write 127.0.0.1:%s)", text, text)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, strconv.Itoa(defaultPort)
	}
	if host == "" {
		host = loopback
	}
	if host, err = parseHost(host); err != nil || strings.Contains(text, "/") {
		return "", fmt.Errorf("%q is not an address (write HOST:PORT, such as 127.0.0.1:8000)", text)
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", fmt.Errorf("the port in %q is not a number from 1 to 65535", text)
	}
	return address(host, int(n)), nil
}

func address(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
