package broker

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/gateway/web"
)

func need(r *http.Request) guard.Need {
	if op, ok := strings.CutPrefix(r.URL.Path, pipe.Path); ok {
		return guard.Need(pipe.Op(op).Role())
	}
	if web.Serves(r) {
		return guard.Client
	}
	switch r.URL.Path {
	case "/whoami", "/archive":
		return guard.Client
	case mqttPath:
		return guard.Nothing
	case "/users":
		return guard.Admin
	case auth.ExchangePath:
		if r.Method == http.MethodPost { // a DELETE is of a user with that name
			return guard.MeshKey
		}
	}
	return guard.Usual(r)
}

func (b *Broker) protect(routes http.Handler) http.Handler {
	return b.guard.Protect(guard.Door{
		Need: need,
		Users: func(token auth.Hash) (r auth.Record, known bool) {
			// Until it has joined, which takes 5 s at most, it may have missed a removal.
			b.await(context.Background(), b.closing, func() bool {
				if b.engine.Joined() {
					r, known = b.engine.FindToken(token)
				}
				return b.engine.Joined()
			})
			return r, known
		},
		Refuse: func(w http.ResponseWriter, _ *http.Request, status int, refusal *auth.Error) {
			reply(w, status, refuse(status, string(refusal.Reason), "%v", refusal))
		},
	}, routes)
}

func whoami(r *http.Request) (any, *admin.Error) { return guard.UserOf(r.Context()).User, nil }

func (b *Broker) users(*http.Request) (list any, _ *admin.Error) {
	b.loop.Do(func() { list = b.engine.Users() })
	return list, nil
}

func (b *Broker) addUser(r *http.Request) (any, *admin.Error) {
	user := admin.User{Role: admin.RoleClient}
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = auth.DecodeStrictly(body, &user)
	}
	if err == nil {
		err = auth.Validate(user)
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "bad_user", "%v", err)
	}
	user.CreatedAt, user.CreatedBy = time.Now().UTC().Truncate(time.Second), guard.UserOf(r.Context()).Name
	replace, _ := strconv.ParseBool(r.URL.Query().Get("replace"))
	added, err := ask(b, r, func(done func(admin.AddedUser, error)) {
		token := auth.NewToken()
		if err := b.engine.AddUser(user, auth.HashOf(token), replace); err != nil {
			done(admin.AddedUser{}, err)
			return
		}
		b.engine.WhenSaved(func(err error) { done(admin.AddedUser{User: user, Token: token, Pin: b.guard.Pin()}, err) })
	})
	switch {
	case errors.Is(err, engine.ErrUserExists):
		return nil, refuse(http.StatusConflict, "user_exists", "there is already a user called %s (replace or remove it)", user.Name)
	case errors.Is(err, engine.ErrTooManyUsers):
		return nil, refuse(http.StatusConflict, "limit", "%v", err)
	case err != nil:
		return nil, refuse(http.StatusServiceUnavailable, "not_saved", "the user could not be saved: %v", err)
	}
	b.cfg.Logger.Info("added the user "+user.Name, "event_type", "user_added", "user", guard.UserOf(r.Context()).Name, "role", string(user.Role))
	return added, nil
}

func (b *Broker) removeUser(r *http.Request) (any, *admin.Error) {
	name := r.PathValue("name")
	return b.remove(r, func() bool { return b.engine.RemoveUser(name) }, refuse(http.StatusNotFound, "no_user", "there is no user called %q", name))
}

func (b *Broker) exchangeUsers(w http.ResponseWriter, r *http.Request) {
	var theirs, ours auth.Exchange
	if err := json.NewDecoder(io.LimitReader(r.Body, auth.MaxExchangeBytes)).Decode(&theirs); err != nil {
		reply(w, http.StatusBadRequest, refuse(http.StatusBadRequest, "bad_body", "%v", err))
		return
	}
	b.loop.Do(func() {
		b.engine.MergeTokens(theirs.Records...)
		if ours.Digest = b.engine.UsersDigest(); ours.Digest != theirs.Digest {
			ours.Records = b.engine.Tokens()
		}
	})
	reply(w, http.StatusOK, ours)
}
