package conformance

import (
	"context"
	"errors"
	"time"

	"github.com/aether/aether/node/admin"
)

// handshakeLimit is the time after which a broker hangs up on an unfinished TLS handshake.
const handshakeLimit = 10 * time.Second

func (m suite) admin() *admin.Client {
	return admin.New(m.Server, admin.Options{Pin: m.Pin, Token: m.Token})
}

func (m suite) addUser(user admin.User) (token string) {
	m.t.Helper()
	if err := despiteSlowHandshakes(m.ctx, func() error {
		added, err := m.admin().AddUser(m.ctx, user)
		token = added.Token
		return err
	}); err != nil {
		m.t.Fatal(err)
	}
	return token
}

func (m suite) removeUser(name string) {
	m.t.Helper()
	if err := despiteSlowHandshakes(m.ctx, func() error { return m.admin().RemoveUser(m.ctx, name) }); err != nil {
		m.t.Fatal(err)
	}
}

// despiteSlowHandshakes repeats a call that went unanswered for the broker's limit. After
// a lost SYN, TCP waits for seconds at each further loss, and an admin.Client dials only
// once. Any answer stands, and so does any earlier failure.
func despiteSlowHandshakes(ctx context.Context, call func() error) error {
	for {
		start := time.Now()
		err := call()
		_, refused := errors.AsType[*admin.Error](err)
		if err == nil || refused || time.Since(start) < handshakeLimit || ctx.Err() != nil {
			return err
		}
	}
}
