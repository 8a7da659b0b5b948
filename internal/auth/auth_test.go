package auth

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/admin"
)

func TestEachAddressGetsFewGuesses(t *testing.T) {
	var logins Logins
	right := HashOf(NewToken())
	try := func(addr string, token Hash, now time.Duration) Reason {
		_, err := logins.Check(Caller{Address: netip.MustParseAddr(addr)}, token, func(h Hash) (Record, bool) {
			return Record{User: &admin.User{Name: "ann", Role: admin.RoleClient}}, h == right
		}, now)
		if err == nil {
			return ""
		}
		return err.Reason
	}
	stale := HashOf(NewToken())
	for range 100 {
		try("fd00::1", stale, 0)
	}
	judged := 0
	for now := time.Duration(0); now <= time.Minute; now += 10 * time.Millisecond {
		if try("fd00::2", HashOf(NewToken()), now) == Unauthorized {
			judged++
		}
	}
	if want := maxGuesses - 1 + int(time.Minute/guessInterval); judged != want {
		t.Errorf("%d guesses were judged in a minute, want %d", judged, want)
	}
	// A right guess must not tell itself from a wrong one by passing.
	if here, elsewhere := try("fd00::3", right, time.Minute), try("fd00:1::3", right, time.Minute); here != Throttled || elsewhere != "" {
		t.Errorf("the right token got %q from the same network, and %q from another", here, elsewhere)
	}
	for now := time.Minute; now < 10*time.Minute; now += time.Second {
		try("fd00:1::4", HashOf(NewToken()), now)
		try("fd00:1::4", HashOf(NewToken()), now)
	}
	if got := try("fd00:1::3", right, 10*time.Minute-time.Second); got != "" {
		t.Errorf("after others' guesses, a token that has worked got %q", got)
	}
	for i := range 3 * maxAddresses {
		try(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}).String(), stale, time.Minute)
	}
	if len(logins.byAddress) > maxAddresses+1 {
		t.Errorf("it watches %d addresses", len(logins.byAddress))
	}
}

func TestGrantsAddUpAndOneThatIsMisspeltSpoilsAll(t *testing.T) {
	grants := func(texts ...string) (list []json.RawMessage) {
		for _, text := range texts {
			list = append(list, json.RawMessage(text))
		}
		return list
	}
	u, err := FromGrants("ann@example.org", grants(`{"role": "viewer", "subscribe": ["a.>"]}`, `{"subscribe": ["b"], "deny_subscribe": ["a.x"]}`))
	if err != nil || u.Name != "tailnet:ann@example.org" || u.Role != admin.RoleViewer || !u.Reads.Allows("a.y") || !u.Reads.Allows("b") || u.Reads.Allows("a.x") || u.Writes.Allows("b") {
		t.Errorf("got %+v, %v", u, err)
	}
	for _, bad := range []string{`{"deny-subscribe": ["a"]}`, `{"role": "root"}`, `{"publish": ["a..b"]}`, `"admin"`} {
		if u, err := FromGrants("ann", grants(`{"role": "admin"}`, bad)); u != nil || err == nil {
			t.Errorf("%s gave %+v", bad, u)
		}
	}
	if u, _ := FromGrants("ann", nil); u != nil {
		t.Errorf("no grant gave %+v", u)
	}
}

func TestBadUsersAreNamed(t *testing.T) {
	for phrase, u := range map[string]admin.User{
		"cannot name a user":      {Name: Node.Name, Role: admin.RoleClient},
		"tailnet:ann":             {Name: "tailnet:ann", Role: admin.RoleClient},
		"no role":                 {Name: "a"},
		"takes no permissions":    {Name: "a", Role: admin.RoleAdmin, DenyPublish: []string{"a"}},
		"which must come last":    {Name: "a", Role: admin.RoleClient, Subscribe: []string{">.a"}},
		"the limit is 8192 (use ": {Name: "a", Role: admin.RoleClient, Publish: strings.Fields(strings.Repeat("abcdefgh ", 1000))},
	} {
		if err := Validate(u); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

const versionOne = `{"version": 1, "tokens": [
  {"token_sha256": "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb", "user": {"name": "ann", "role": "viewer", "subscribe": ["a.>"], "created_at": "2026-12-01T09:00:00Z"}},
  {"token_sha256": "3e23e8160039594a33894f6564e1b1348bbd7a0088d42c4acb73eeaed59c009d", "user": null}]}`

func TestAUsersFileOfVersionOneOpens(t *testing.T) {
	records, err := Decode([]byte("\ufeff" + strings.ReplaceAll(versionOne, "\n", "\r\n")))
	if err != nil || len(records) != 2 || records[0].Token != HashOf("a") || records[0].User.Subscribe[0] != "a.>" || records[1] != (Record{Token: HashOf("b")}) {
		t.Fatalf("got %+v, %v", records, err)
	}
	if _, err := Decode([]byte(`{"version": 2, "groups": []}`)); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a later version: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(versionOne))
	f.Fuzz(func(t *testing.T, data []byte) {
		if records, err := Decode(data); err == nil {
			if again, err := Decode([]byte(Encode(records))); err != nil || Digest(again) != Digest(records) {
				t.Errorf("it reads back as %v, %v", again, err)
			}
		}
	})
}
