package chaos

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/aether/aether/internal/child"
)

// silence is how long a test listens to be sure that nothing comes.
const silence = 100 * time.Millisecond

// standIns is a proxied mesh of two whose sockets the test holds.
func standIns(t *testing.T) (m *bare, ends []sockets) {
	m = newBare("", t.TempDir(), 2, true)
	t.Cleanup(func() { must(t, m.close(false)) })
	for _, b := range m.brokers {
		must(t, m.place(b))
		s, err := listen(netip.MustParseAddrPort(b.addr()))
		must(t, err)
		t.Cleanup(s.close)
		ends = append(ends, s)
		adopt(t, b, "sleep", "600")
	}
	return m, ends
}

func adopt(t *testing.T, b *broker, program string, args ...string) {
	must(t, kill(b))
	cmd := exec.Command(program, args...)
	cmd.Dir = t.TempDir()
	p, err := child.Start(b.String(), cmd)
	must(t, err)
	b.setProcess(p)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireByte(t *testing.T, conn net.Conn, want byte) {
	t.Helper()
	got := make([]byte, 1)
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if _, err := conn.Read(got); err != nil || got[0] != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func requireSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(silence)))
	if _, err := conn.Read(make([]byte, 1)); !os.IsTimeout(err) {
		t.Fatalf("the read gave %v, want silence", err)
	}
}

func send(t *testing.T, conn net.Conn, b byte) {
	t.Helper()
	_, err := conn.Write([]byte{b})
	must(t, err)
}

func TestACutHoldsAStreamBackOneWayAndADelayDelaysIt(t *testing.T) {
	m, ends := standIns(t)
	near, err := m.dial(t.Context(), m.addresses(0)[0])
	must(t, err)
	defer near.Close()
	far, err := ends[0].streams.Accept()
	must(t, err)
	defer far.Close()

	mend := m.network.disturb(func(r route) bool { return r == route{clients, 1} }, 0)
	send(t, near, 'a')
	send(t, far, 'b')
	requireByte(t, near, 'b')
	requireSilence(t, far)
	mend()
	requireByte(t, far, 'a')

	defer m.network.disturb(func(r route) bool { return r.touches(1) }, silence)()
	began := time.Now()
	send(t, near, 'c')
	if requireByte(t, far, 'c'); time.Since(began) < silence {
		t.Errorf("it took only %v", time.Since(began))
	}
}

func TestACutKnowsWhichBrokerHasDialled(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs bash")
	}
	m, ends := standIns(t)
	mend := m.network.disturb(func(r route) bool { return r == route{1, 2} }, 0)
	// It dials only once the mesh knows its pid.
	gate := t.TempDir() + "/go"
	adopt(t, m.brokers[0], "bash", "-c", fmt.Sprintf("until [ -e %q ]; do sleep 0.01; done; exec 3<>/dev/tcp/%s/%d; printf a >&3; exec sleep 600",
		gate, proxyHost, m.brokers[1].current().port))
	must(t, os.WriteFile(gate, nil, 0o600))
	must(t, ends[1].streams.SetDeadline(time.Now().Add(patience)))
	far, err := ends[1].streams.Accept()
	must(t, err)
	defer far.Close()
	requireSilence(t, far)
	mend()
	requireByte(t, far, 'a')
}

func TestACutDropsPacketsAndAnswersComeThroughTheProxyToo(t *testing.T) {
	m, ends := standIns(t)
	post := func(from int, b byte) {
		_, err := ends[from].packets.WriteToUDPAddrPort([]byte{b}, netip.MustParseAddrPort(m.addresses(1 - from)[0]))
		must(t, err)
	}
	mend := m.network.disturb(func(r route) bool { return r == route{1, 2} }, 0)
	post(0, 'a')
	post(1, 'b')
	must(t, ends[0].packets.SetReadDeadline(time.Now().Add(patience)))
	if _, source, err := ends[0].packets.ReadFromUDPAddrPort(make([]byte, 1)); err != nil || source.String() != m.addresses(1)[0] {
		t.Errorf("a packet came from %v (%v), want the proxy of its sender", source, err)
	}
	requireSilence(t, ends[1].packets)
	mend()
	post(0, 'c')
	got := []byte{0}
	must(t, ends[1].packets.SetReadDeadline(time.Now().Add(patience)))
	for got[0] != 'c' { // a slow proxy may have looked at the first only after the mend
		_, err := ends[1].packets.Read(got)
		must(t, err)
	}
}
