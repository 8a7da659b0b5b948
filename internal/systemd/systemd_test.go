//go:build linux

package systemd

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

func TestTakeLeavesNothingForChildren(t *testing.T) {
	for pid, want := range map[string]time.Duration{"": time.Second, strconv.Itoa(os.Getpid()): time.Second, "0": runningInterval} {
		t.Setenv("NOTIFY_SOCKET", "@socket")
		t.Setenv("WATCHDOG_USEC", "3000000")
		t.Setenv("WATCHDOG_PID", pid)
		if m := Take(); m.interval != want || Take() != nil || os.Getenv("WATCHDOG_USEC")+os.Getenv("WATCHDOG_PID") != "" {
			t.Errorf("with the pid %q it is %+v, or a variable is left", pid, m)
		}
	}
}

func TestAStartIsExtendedUntilThereIsSomethingToProbe(t *testing.T) {
	m := &Manager{socket: "@" + rand.Text(), interval: time.Millisecond}
	conn, err := net.ListenPacket("unixgram", m.socket)
	if err != nil {
		t.Fatal(err)
	}
	var holding sync.WaitGroup
	holding.Go(m.Hold)
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // it only bounds a failure
	for range 2 {
		buf := make([]byte, 100)
		if n, _, err := conn.ReadFrom(buf); err != nil || string(buf[:n]) != "EXTEND_TIMEOUT_USEC=90000000" {
			t.Errorf("got %q, %v", buf[:n], err)
		}
	}
	conn.Close()
	ctx, cancel := context.WithCancel(t.Context())
	m.Report(ctx, func() (bool, string) { return true, "" }, func(error) { cancel() })
	holding.Wait()
}

func TestNoticesFollowTheProbe(t *testing.T) {
	m := &Manager{socket: "@" + rand.Text(), interval: time.Millisecond}
	conn, err := net.ListenPacket("unixgram", m.socket)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(t.Context())
	probes := 0
	m.Report(ctx, func() (bool, string) {
		if probes++; probes == 3 {
			cancel()
		}
		return probes == 2, "a\nREADY=1"
	}, func(err error) { t.Error(err) })
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // it only bounds a failure
	for _, want := range []string{"EXTEND_TIMEOUT_USEC=90000000\nSTATUS=a READY=1", "READY=1\nSTATUS=a READY=1", "WATCHDOG=1\nSTATUS=a READY=1"} {
		buf := make([]byte, 100)
		if n, _, err := conn.ReadFrom(buf); err != nil || string(buf[:n]) != want {
			t.Fatalf("got %q, %v; want %q", buf[:n], err, want)
		}
	}
}
