package cluster

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// format is the first byte of every log entry and snapshot.
const format byte = 1

func seal(body []byte) []byte {
	return append([]byte{format}, body...)
}

func unseal(sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, errors.New("it is empty")
	}
	if sealed[0] != format {
		return nil, fmt.Errorf("it has format %d and this build reads %d (use the newer build that wrote it)", sealed[0], format)
	}
	return sealed[1:], nil
}

// fsm presents a StateMachine to Raft.
type fsm struct {
	machine StateMachine
	// Raft gives Apply no way to fail, so the first entry that cannot be read
	// is kept here, and nothing after it is applied.
	failure atomic.Pointer[error]
}

func (f *fsm) unreadable() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *fsm) Apply(entry *raft.Log) any {
	if f.unreadable() != nil {
		return nil
	}
	command, err := unseal(entry.Data)
	if err != nil {
		err = fmt.Errorf("entry %d: %w", entry.Index, err)
		f.failure.Store(&err)
		return nil
	}
	return f.machine.Apply(command)
}

func (f *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if err := f.unreadable(); err != nil {
		return nil, err
	}
	state, err := f.machine.Snapshot()
	return snapshot(seal(state)), err
}

func (f *fsm) Restore(source io.ReadCloser) error {
	sealed, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	state, err := unseal(sealed)
	if err != nil {
		return fmt.Errorf("snapshot: %w", err)
	}
	return f.machine.Restore(state)
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
