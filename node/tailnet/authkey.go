package tailnet

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf16"
)

const maxKeyFileBytes = 16 << 10

// ReadAuthKey returns the auth key or OAuth secret that Open would use, or ""
// if there is none. Its errors never quote the key.
func ReadAuthKey(c Config) (key string, err error) {
	switch {
	case c.AuthKey != "" && c.AuthKeyFile != "":
		return "", errors.New("both an auth key and an auth key file are set (keep one)")
	case c.AuthKey != "":
		return oneKey(c.AuthKey, "the auth key setting")
	case c.AuthKeyFile != "":
		return readKeyFile(c.AuthKeyFile)
	case ambientKey() != "":
		return oneKey(ambientKey(), "the environment's auth key")
	}
	return "", nil
}

// ambientKey is what tsnet takes from the environment when it is given no key.
func ambientKey() string {
	return cmp.Or(os.Getenv("TS_AUTHKEY"), os.Getenv("TS_AUTH_KEY"), os.Getenv("TS_CLIENT_SECRET"))
}

func readKeyFile(path string) (string, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && keyPattern.MatchString(path) {
		return "", errors.New("the auth key file's name looks like a key (put the key in a file, and give the file's path)")
	}
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxKeyFileBytes+1))
	}
	if err != nil {
		return "", fmt.Errorf("read the auth key: %w (give the path of a readable file that holds the key)", err)
	}
	if len(data) > maxKeyFileBytes {
		return "", fmt.Errorf("%s is too large to be an auth key (it should hold the key alone)", path)
	}
	return oneKey(decodeText(data), path)
}

// decodeText also takes UTF-16, which Windows PowerShell writes by default.
func decodeText(data []byte) string {
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	default:
		return string(data)
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func oneKey(text, source string) (string, error) {
	words := strings.Fields(strings.TrimPrefix(text, "\ufeff"))
	switch {
	case len(words) == 0:
		return "", fmt.Errorf("%s is empty (put an auth key or an OAuth client secret in it)", source)
	case len(words) > 1:
		return "", fmt.Errorf("%s holds more than one word (it should hold the key alone)", source)
	case strings.HasPrefix(words[0], "tskey-api-"):
		return "", fmt.Errorf("%s holds an API access token, which cannot add a node (make an auth key or an OAuth client instead)", source)
	}
	return words[0], nil
}
