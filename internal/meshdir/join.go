package meshdir

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"strings"

	"github.com/aether/aether/internal/keyring"
)

const joinPrefix = "aether-join1-"

// Invitation is what a join secret holds. Whoever has one holds the mesh key.
type Invitation struct {
	Key    *keyring.Key `json:"-"`
	MeshID string       `json:"m"`
	// Addresses are the orchestrators', as host:port.
	Addresses []string `json:"a"`
	// Tailnet is nil for a mesh that is on none.
	Tailnet *Tailnet `json:"t,omitempty"`
}

// Tailnet has no auth key: that would let the secret's holder into more than the mesh.
type Tailnet struct {
	ControlURL string   `json:"c,omitempty"`
	Tags       []string `json:"t,omitempty"`
	PeerTag    string   `json:"p,omitempty"`
}

type encodedInvitation struct {
	KeyText string `json:"k"`
	Invitation
}

// Secret is one line with no spaces.
func (i Invitation) Secret() string {
	body, _ := json.Marshal(encodedInvitation{i.Key.Text(), i}) // its types cannot fail
	return joinPrefix + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(body, crc32.ChecksumIEEE(body)))
}

var (
	anyVersion = regexp.MustCompile(`aether-join\d+-`)
	// wrapped runs on over the line breaks that mail and terminals add.
	wrapped = regexp.MustCompile(`^[\w\s-]*`)
)

// ParseSecret finds the one join secret in some text. Its errors quote none of it.
func ParseSecret(text string) (Invitation, error) {
	pieces := strings.Split(text, joinPrefix)[1:]
	switch {
	case len(pieces) > 0:
	case anyVersion.MatchString(text):
		return Invitation{}, errors.New("the join secret is from a newer version of Aether (run the same version on every machine)")
	case strings.Contains(text, "aether-key"):
		return Invitation{}, errors.New("that is a mesh key, and not a join secret ('aether key join-secret' prints one)")
	case strings.Contains(text, "ae_"):
		return Invitation{}, errors.New("that is a user's token, and not a join secret ('aether key join-secret' prints one)")
	default:
		return Invitation{}, errors.New("that is not a join secret, which starts with " + joinPrefix + " ('aether key join-secret' prints one)")
	}
	var found []byte
	for _, piece := range pieces {
		switch body := checkedBody(piece); {
		case body == nil:
			return Invitation{}, errors.New("the join secret is cut short or mistyped (copy the whole line again)")
		case found != nil && string(found) != string(body):
			return Invitation{}, errors.New("there are two different join secrets (keep only the newer)")
		default:
			found = body
		}
	}
	var encoded encodedInvitation
	err := json.Unmarshal(found, &encoded)
	if err != nil || encoded.MeshID == "" || len(encoded.Addresses) == 0 {
		return Invitation{}, errors.New("the join secret names no mesh (make another with 'aether key join-secret')")
	}
	if encoded.Key, err = keyring.ParseKey(encoded.KeyText); err != nil {
		return Invitation{}, fmt.Errorf("the join secret's key: %w", err)
	}
	return encoded.Invitation, nil
}

// checkedBody takes words until their checksum holds, and returns nil if it never does.
func checkedBody(text string) []byte {
	const maxBytes = 8 << 10
	encoded := ""
	for word := range strings.FieldsSeq(wrapped.FindString(text[:min(len(text), maxBytes)])) {
		encoded += word
		data, err := base64.RawURLEncoding.DecodeString(encoded)
		if end := len(data) - crc32.Size; err == nil && end > 0 && crc32.ChecksumIEEE(data[:end]) == binary.BigEndian.Uint32(data[end:]) {
			return data[:end]
		}
	}
	return nil
}
