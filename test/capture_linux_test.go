package test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// capture records every frame on the lan's switch, until its result is called.
func (l *lan) capture() (stop func() []byte) {
	l.t.Helper()
	var socket *os.File
	err := l.bridge.inside(func() error {
		const everyProtocol = unix.ETH_P_ALL << 8 // in network order
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, everyProtocol)
		if err == nil {
			socket, err = os.NewFile(uintptr(fd), "capture"), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 32<<20)
		}
		return err
	})
	if err != nil {
		l.t.Fatal(err)
	}
	var all []byte
	var reading sync.WaitGroup
	reading.Go(func() {
		for frame := make([]byte, 1<<16); ; {
			n, err := socket.Read(frame)
			if all = append(all, frame[:n]...); err != nil {
				return
			}
		}
	})
	stop = sync.OnceValue(func() []byte {
		socket.Close()
		reading.Wait()
		return all
	})
	l.t.Cleanup(func() { stop() })
	return stop
}

// The same mesh runs twice, since what a capture lacks proves nothing unless it
// finds those very things where there is no key.
func TestACaptureOfTheLANShowsNothingInClear(t *testing.T) {
	t.Parallel()
	const payload, subject = "the combination is 4-8-15", "vault.door"
	telltales := map[string]string{
		"a payload": payload, "a subject": subject, "a link": "AETHL", "memberlist's streams": "AETHM", "Raft": "AETHR", "an agent's link": "AETHA",
		"a poll": "messages_published", "the API": "component_type", "memberlist's probes": "SeqNo",
	}
	for _, keyed := range []bool{false, true} {
		t.Run(map[bool]string{true: "with a key", false: "with none"}[keyed], func(t *testing.T) {
			t.Parallel()
			key, l := newMeshKey(t), &lab{lan: newLAN(t, 4)}
			stop, outside := l.capture(), l.hosts[3]
			var env []string
			dial, options := outside.dial, client.Options{Dial: outside.dial}
			if keyed {
				env, dial = []string{"AETHER_MESH_KEY_FILE=" + key.file}, key.holder(outside.dial)
			}
			for _, h := range l.hosts[:2] {
				l.add(h, env, "orchestrator", "--peers", "10.77.0.1:9000,10.77.0.2:9000").http = httpOver(dial)
			}
			l.add(l.hosts[2], env, "agent", "--join", "10.77.0.1:9000")
			o := l.nodes[0]
			o.awaitHostsUp(3)
			ask[any](&o.managed, "POST /api/seed")
			o.awaitSettled()
			if options.Servers = []string{o.broker(1).Address}; keyed {
				options.Token, options.Pin = key.tokenFor(t, outside.dial, options.Servers[0], admin.User{Name: "ann", Role: admin.RoleAdmin}), key.Pin()
			}
			c := newWitness(t).connect(options)
			in, err := c.Subscribe(t.Context(), subject, client.SubscribeOptions{})
			for i := 0; i < 20 && err == nil; i++ {
				if _, err = c.Publish(t.Context(), subject, []byte(payload)); err == nil {
					_, err = in.Next(t.Context())
				}
			}
			if err != nil {
				t.Fatal(err)
			}
			frames := stop()
			for what, text := range telltales {
				if found := bytes.Contains(frames, []byte(text)); found == keyed {
					t.Errorf("%s in %d bytes: found is %t", what, len(frames), found)
				}
			}
			if keyed {
				if bytes.Contains(frames, []byte(options.Token)) || len(frames) < 100<<10 {
					t.Errorf("the capture has the token, or only %d bytes", len(frames))
				}
				requireTLSFromALAN(t, o, outside, options)
			}
		})
	}
}

func requireTLSFromALAN(t *testing.T, o *node, from *host, options client.Options) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for phrase, plaintext := range map[string]bool{"would cross the network in clear": false, "this mesh needs TLS": true} {
		_, err := client.Connect(ctx, client.Options{Servers: options.Servers, Token: options.Token, Plaintext: plaintext, Dial: from.dial})
		if !errors.Is(err, client.ErrUnauthorized) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("a client with no TLS got %v, want %q", err, phrase)
		}
	}
	plain := &managed{process: o.process, url: "http://" + net.JoinHostPort(o.host.ip, "9000"), http: httpOver(from.dial)}
	for line, want := range map[string]int{"GET /healthz": http.StatusOK, "GET /status": http.StatusForbidden} {
		if status, body := plain.request(line, "Authorization", "Bearer "+options.Token); status != want {
			t.Errorf("%s in clear: %d %s", line, status, body)
		}
	}
	if status, body := plain.request("GET /console/login", "Accept", "text/html"); status != http.StatusTemporaryRedirect || !strings.Contains(body, "https://") {
		t.Errorf("the login page in clear: %d %s", status, body)
	}
}
