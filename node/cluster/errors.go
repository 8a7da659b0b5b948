package cluster

import (
	"errors"
	"fmt"
)

var (
	// ErrLocked means that another node is using the data directory.
	ErrLocked = errors.New("in use by another process")
	// ErrClosed means that Close was called on the node or the client.
	ErrClosed = errors.New("it is closed")
	// ErrNoLeader means that no leader was found in time.
	ErrNoLeader = errors.New("the cluster has no leader")
	// ErrNotLeader means that this node does not lead in the term that was named.
	ErrNotLeader = errors.New("this member is not the leader")
	// ErrRemoved means that the cluster has removed this member.
	ErrRemoved = errors.New("this member was removed from its cluster")
	// ErrSessionClosed means that the cluster has ended the client's session.
	ErrSessionClosed = errors.New("the cluster has ended the session")

	errRemoved = fmt.Errorf("%w (to join again, start it with an empty data directory)", ErrRemoved)
)

// code is the part of an error that programs act on. Its values are on the wire.
type code uint8

const (
	codeOK code = iota
	// codeRefused is final.
	codeRefused
	// codeNotLeader asks the caller to find the leader and try again.
	codeNotLeader
	codeNoLeader
	codeRemoved
	codeSessionClosed
	codeForeign
)

// refusal is an error that can cross the network.
type refusal struct {
	code code
	text string
}

func refuse(c code, format string, args ...any) error {
	return &refusal{c, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.text }

var sentinels = map[code]error{
	codeNotLeader:     ErrNotLeader,
	codeNoLeader:      ErrNoLeader,
	codeRemoved:       ErrRemoved,
	codeSessionClosed: ErrSessionClosed,
}

func (r *refusal) Unwrap() error { return sentinels[r.code] }

func codeOf(err error) code {
	if err == nil {
		return codeOK
	}
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	for c, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			return c
		}
	}
	return codeRefused
}

// errBroken marks a call whose connection failed before the answer came.
var errBroken = errors.New("the connection broke")

// retriable reports whether another connection or leader might do better.
func retriable(err error) bool { return errors.Is(err, ErrNotLeader) || errors.Is(err, errBroken) }

func checkSize(what string, message []byte) error {
	if len(message) > maxMessageBytes {
		return fmt.Errorf("the %s has %d bytes and the limit is %d (split it)", what, len(message), maxMessageBytes)
	}
	return nil
}

func checkReply(reply []byte) error { return checkSize("request was applied, but its reply", reply) }
