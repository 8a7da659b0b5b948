package tailnettest

import (
	"crypto/rand"
	"net/http"
	"strings"
	"sync"

	"tailscale.com/types/key"
)

// KeyKind says how the control server treats an auth key.
type KeyKind int

const (
	Reusable KeyKind = iota + 1
	SingleUse
	Expired
	used
	oauthSecret
	accessToken
)

// NewKey makes an auth key.
func (tn *Tailnet) NewKey(kind KeyKind) string { return tn.front.keys.add("tskey-auth-", kind) }

// NewOAuthSecret makes an OAuth client secret that names this tailnet's API,
// which is down whenever the control server is.
func (tn *Tailnet) NewOAuthSecret() string {
	return tn.front.keys.add("tskey-client-", oauthSecret) + "?baseURL=" + tn.ControlURL
}

// keyring is the credentials that were handed out, and the node keys that have
// logged in.
type keyring struct {
	mu                  sync.Mutex
	kinds               map[string]KeyKind
	admitted, forgotten map[key.NodePublic]bool
}

func (k *keyring) add(prefix string, kind KeyKind) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	secret := prefix + rand.Text()
	k.kinds[secret] = kind
	return secret
}

func (k *keyring) is(secret string, kind KeyKind) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.kinds[secret] == kind
}

// spend returns why a key is refused, if it is. The refusal of an unknown key
// quotes it, so that tests see whether a server's words are redacted.
func (k *keyring) spend(secret string) (refusal string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch k.kinds[secret] {
	case Reusable:
		return ""
	case SingleUse:
		k.kinds[secret] = used
		return ""
	case Expired:
		return "authkey expired"
	case used:
		return "authkey already used"
	}
	return "invalid key: " + secret + " not valid"
}

func (k *keyring) admit(node key.NodePublic) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.admitted[node] = true
}

func (k *keyring) isAdmitted(node key.NodePublic) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.admitted[node]
}

func (k *keyring) forget(node key.NodePublic) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.forgotten[node] = true
}

func (k *keyring) isForgotten(node key.NodePublic) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.forgotten[node]
}

func (k *keyring) serveToken(w http.ResponseWriter, r *http.Request) {
	if !k.is(r.FormValue("client_secret"), oauthSecret) {
		reply(w, http.StatusUnauthorized, map[string]string{"message": "API token invalid"})
		return
	}
	reply(w, http.StatusOK, map[string]string{"access_token": k.add("tskey-api-", accessToken), "token_type": "Bearer"})
}

func (k *keyring) serveNewKey(w http.ResponseWriter, r *http.Request) {
	if !k.is(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), accessToken) {
		reply(w, http.StatusUnauthorized, map[string]string{"message": "API token invalid"})
		return
	}
	reply(w, http.StatusOK, map[string]string{"key": k.add("tskey-auth-", SingleUse)})
}
