package admin

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Role says what a user may do beside publishing and subscribing.
type Role string

// The roles.
const (
	// RoleClient may do nothing more.
	RoleClient Role = "client"
	// RoleViewer may read the status, the metrics, the logs and the console.
	RoleViewer Role = "viewer"
	// RoleAdmin may do everything, with every subject.
	RoleAdmin Role = "admin"
)

// User is someone who holds a token. A tailnet's grant has the same form, with no name.
type User struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Publish and Subscribe list filters. Empty means no subject.
	Publish   []string `json:"publish,omitempty"`
	Subscribe []string `json:"subscribe,omitempty"`
	// DenyPublish and DenySubscribe take subjects out of those.
	DenyPublish   []string `json:"deny_publish,omitempty"`
	DenySubscribe []string `json:"deny_subscribe,omitempty"`
	// The broker sets these.
	CreatedAt time.Time `json:"created_at,omitzero"`
	CreatedBy string    `json:"created_by,omitempty"`
}

// AddedUser is the one answer that ever holds a user's token.
type AddedUser struct {
	User  User   `json:"user"`
	Token string `json:"token"`
	// Pin is the mesh's, for a connection string. It is empty if the broker has no
	// mesh key, and then everybody is let in without a token.
	Pin string `json:"pin"`
}

// Users lists the mesh's users by name.
func (c *Client) Users(ctx context.Context) ([]User, error) {
	return call[[]User](ctx, c, http.MethodGet, "/users", nil)
}

// AddUser makes a token for a new user. It fails if the name is taken.
func (c *Client) AddUser(ctx context.Context, user User) (AddedUser, error) {
	return call[AddedUser](ctx, c, http.MethodPost, "/users", user)
}

// ReplaceUser is AddUser that removes any user of that name in the same step. Its
// publications and durable subscriptions pass on.
func (c *Client) ReplaceUser(ctx context.Context, user User) (AddedUser, error) {
	return call[AddedUser](ctx, c, http.MethodPost, "/users?replace=true", user)
}

// RemoveUser ends a user's token for ever, and cuts its connections.
func (c *Client) RemoveUser(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, "/users/"+url.PathEscape(name), nil)
}

// Self describes the caller, as the broker knows it.
func (c *Client) Self(ctx context.Context) (User, error) {
	return call[User](ctx, c, http.MethodGet, "/whoami", nil)
}
