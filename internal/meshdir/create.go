package meshdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/internal/secret"
	"github.com/aether/aether/node/admin"
)

// FirstAdmin names the user that a new mesh starts with.
const FirstAdmin = "admin"

const (
	// tokenFile holds the first admin's token until a person has been shown it.
	tokenFile    = "admin.token"
	welcomedFile = "welcomed"
	// A process that was just killed may hold the lock for a moment longer.
	lockWait = 500 * time.Millisecond
)

// Lock makes the directory if need be, and keeps other processes from changing it.
func (d Dir) Lock() (unlock func(), err error) {
	const unusable = "use the directory: %w (choose one that this user owns with --dir)"
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf(unusable, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(d.file("up.lock"))
	switch _, err := lock.TryLockContext(ctx, lockWait/20); {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("'aether up' is already running in %s (stop that one, or pass another --dir)", d)
	case err != nil:
		return nil, fmt.Errorf(unusable, err)
	}
	return func() { _ = lock.Close() }, nil // it holds no data
}

// HasKey is false until a mesh has been started or joined.
func (d Dir) HasKey() bool { return exists(d.KeyFile()) }

// Begun reports whether a new mesh's files are there, if only some of them.
func (d Dir) Begun() bool { return exists(d.file(tokenFile)) || exists(d.UsersFile()) || d.HasKey() }

// CheckUnused refuses a directory whose data has lost its config file, and with
// that its mesh's id.
func (d Dir) CheckUnused() error {
	if exists(d.agentFile()) {
		return fmt.Errorf("%s holds a mesh's data, and %s is missing (put that back, or move the directory aside to start afresh)", d, d.ConfigFile())
	}
	return nil
}

// MakeSecrets writes whichever of a new mesh's secrets are missing, so a second
// call finishes one that crashed.
func (d Dir) MakeSecrets() error {
	if !exists(d.UsersFile()) {
		token := d.UnshownToken()
		if token == "" {
			token = auth.NewToken()
			if err := secret.Write(d.file(tokenFile), token+"\n"); err != nil {
				return err
			}
		}
		first := admin.User{Name: FirstAdmin, Role: admin.RoleAdmin, CreatedAt: time.Now().UTC().Truncate(time.Second)}
		if err := secret.Write(d.UsersFile(), auth.Encode([]auth.Record{{Token: auth.HashOf(token), User: &first}})); err != nil {
			return err
		}
	}
	if !d.HasKey() {
		return keyring.Ring{keyring.New()}.Save(d.KeyFile())
	}
	_, err := keyring.Load(d.KeyFile())
	return err
}

// UnshownToken is the first admin's, or "" after ForgetToken.
func (d Dir) UnshownToken() string {
	token, _ := secret.Read(d.file(tokenFile))
	return token
}

func (d Dir) ForgetToken() error { return remove(d.file(tokenFile)) }

// agentFile is written by the first run, and ties the machine to its orchestrators.
func (d Dir) agentFile() string { return filepath.Join(d.DataDir(), "agent.json") }

// ReplacedFile lists the addresses of the orchestrators that the machine has left.
func (d Dir) ReplacedFile() string { return d.file("replaced-orchestrators") }

// Replaced reads that file, which is there only after a take-over.
func (d Dir) Replaced() []string {
	text, _ := secret.Read(d.ReplacedFile())
	return strings.Fields(text)
}

// ForgetOrchestrators frees the machine to serve the next that it meets, and notes
// the former ones, so that an old join secret cannot lead it back.
func (d Dir) ForgetOrchestrators(former []string) error {
	all := slices.Compact(slices.Sorted(slices.Values(append(d.Replaced(), former...))))
	if err := secret.Write(d.ReplacedFile(), strings.Join(all, "\n")+"\n"); err != nil {
		return err
	}
	return errors.Join(remove(d.agentFile()), d.SaveAddresses(Addresses{Brokers: d.Addresses().Brokers}))
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// FirstRun is true until Welcomed.
func (d Dir) FirstRun() bool { return !exists(d.file(welcomedFile)) }

// Welcomed notes that a person has been shown the token and the join secret.
func (d Dir) Welcomed() error {
	return errors.Join(d.ForgetToken(), os.WriteFile(d.file(welcomedFile), nil, 0o600))
}
