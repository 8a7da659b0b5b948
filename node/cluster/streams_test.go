package cluster

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func TestRaftStreamOutlastsRestAndSlownessButNotAStall(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		stream := &acceptedStream{raftStream: &raftStream{patientConn: patientConn{near, time.Second}}}
		go func() {
			time.Sleep(time.Hour)
			for range 10 {
				_, _ = far.Write([]byte{0})
				time.Sleep(time.Second / 2)
			}
		}()
		if n, err := io.ReadFull(stream, make([]byte, 11)); n != 10 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("read %d bytes, %v", n, err)
		}
	})
}

func TestPortTurnsAwayWhatItDoesNotKnow(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 1)
		m := r.members[0]
		for want, h := range map[string]hello{
			"takes no such stream":   {purpose: 99},
			"belongs to the cluster": {cluster: "another"},
			"is now the address":     {to: "another"},
			"has not joined":         {purpose: purposeRaft},
			"does not lead":          {purpose: purposeSession, term: 99},
			"expired or was closed":  {purpose: purposeSession, session: r.connect(ClientOptions{}).Session(), key: "another"},
		} {
			_, _, err := dial(r.ctx, m.cfg.Network.Dial, m.Addr(), h)
			r.fails(err, want)
		}

		for sent, wantVersion := range map[string]uint32{string(encode(&hello{version: protocolVersion + 1})): protocolVersion, "\xff\xff\xff\xff": 0} {
			conn, err := m.cfg.Network.Dial(r.ctx, m.Addr())
			r.must(err)
			_, err = io.WriteString(conn, "AETHR"+sent)
			r.must(err)
			var w welcome
			if err := decode(conn, maxHandshakeBytes, &w); w.version != wantVersion || err == nil && w.code != codeRefused {
				t.Errorf("%q got %+v, %v", sent, w, err)
			}
			r.must(conn.Close())
		}
		m.submit("one")
	})
}
