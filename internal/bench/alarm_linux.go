package bench

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// alarm sleeps precisely. On Linux an idle Go runtime rounds its own timers up
// to a millisecond, which would be charged to the product as latency. A timerfd
// wakes the runtime's poller on time, and takes no core from the brokers as
// spinning would.
type alarm struct {
	fd    int
	file  *os.File
	count [8]byte
}

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	return &alarm{fd: fd, file: os.NewFile(uintptr(fd), "timerfd")}, nil
}

func (a *alarm) sleep(d time.Duration) error {
	if d <= 0 {
		return nil // zero would disarm the timer
	}
	if err := unix.TimerfdSettime(a.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(d))}, nil); err != nil {
		return fmt.Errorf("set a timer: %w", err)
	}
	_, err := a.file.Read(a.count[:])
	return err
}

func (a *alarm) close() { _ = a.file.Close() }
