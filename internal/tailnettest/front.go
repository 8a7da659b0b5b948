package tailnettest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"

	"golang.org/x/net/http2"
	"tailscale.com/control/controlhttp/controlhttpserver"
	"tailscale.com/tailcfg"
	"tailscale.com/tstest/integration/testcontrol"
	"tailscale.com/types/key"
)

// front ends the Noise connections in testcontrol's place, so that it can judge
// registrations: testcontrol knows one auth key, and wants it even from a node
// that is logged in.
type front struct {
	control *testcontrol.Server
	private key.MachinePrivate
	keys    keyring

	mu sync.Mutex
	// stopServing is nil while the server is down.
	stopServing func()
}

func newFront(control *testcontrol.Server) *front {
	return &front{control: control, private: key.NewMachine(), keys: keyring{
		kinds: map[string]KeyKind{}, admitted: map[key.NodePublic]bool{}, forgotten: map[key.NodePublic]bool{},
	}}
}

func (f *front) serve(l net.Listener) {
	ctx, cancel := context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /key", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, tailcfg.OverTLSPublicKeyResponse{LegacyPublicKey: f.private.Public(), PublicKey: f.private.Public()})
	})
	mux.HandleFunc("POST /ts2021", func(w http.ResponseWriter, r *http.Request) { f.serveNoise(ctx, w, r) })
	mux.HandleFunc("POST /api/v2/oauth/token", f.keys.serveToken)
	mux.HandleFunc("POST /api/v2/tailnet/-/keys", f.keys.serveNewKey)
	server := &http.Server{Handler: mux, ErrorLog: quiet}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) })
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopServing = func() {
		_ = server.Close()
		cancel()
		serving.Wait()
	}
}

func (f *front) stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.stopServing != nil {
		f.stopServing()
		f.stopServing = nil
	}
}

func (f *front) serveNoise(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	conn, err := controlhttpserver.AcceptHTTP(ctx, w, r, f.private, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// testcontrol panics on a path that it does not know.
	mux := http.NewServeMux()
	mux.HandleFunc("POST /machine/register", f.register)
	mux.Handle("POST /machine/map", f.control)
	//nolint:staticcheck // http.Server serves listeners, and this is one connection
	new(http2.Server).ServeConn(conn, &http2.ServeConnOpts{
		Context:    fromMachine{ctx, conn.Peer()},
		BaseConfig: &http.Server{Handler: mux, ErrorLog: quiet},
	})
}

// fromMachine tells testcontrol who is calling, under a key that it does not
// export.
type fromMachine struct {
	context.Context
	machine key.MachinePublic
}

func (c fromMachine) Value(name any) any {
	if fmt.Sprintf("%T", name) == "testcontrol.peerMachinePublicContextKey" {
		return c.machine
	}
	return c.Context.Value(name)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
