package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/internal/metrics"
	"github.com/aether/aether/internal/origin"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
)

const (
	maxBodyBytes = 64 << 10
	// snapshotTries covers a change of members that abandons a round.
	snapshotTries = 2
)

// route answers a request with a value to send as JSON.
type route func(r *http.Request) (any, *admin.Error)

func refuse(status int, code, format string, args ...any) *admin.Error {
	return &admin.Error{StatusCode: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone needs no answer
}

func (answer route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	if body, refusal := answer(r); refusal != nil {
		reply(w, refusal.StatusCode, refusal)
	} else {
		reply(w, http.StatusOK, body)
	}
}

func (b *Broker) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /healthz", b.probe(func(h admin.Health) bool { return h.Status != admin.HealthDiskFault }))
	mux.Handle("GET /readyz", b.probe(func(h admin.Health) bool { return h.Ready }))
	mux.Handle("GET /metrics", metrics.Handler(b.report))
	mux.HandleFunc("GET "+mqttPath, b.serveMQTTSocket)
	mux.HandleFunc("POST /backup", b.sendBackup)
	mux.HandleFunc("POST "+pipe.Path+"{op}", b.serveArchive)
	mux.HandleFunc("POST "+auth.ExchangePath, b.exchangeUsers)
	for pattern, answer := range map[string]route{
		"GET /status":                   func(*http.Request) (any, *admin.Error) { return b.Status(), nil },
		"GET /safe-to-stop":             b.checkStop,
		"GET /snapshots":                func(*http.Request) (any, *admin.Error) { return b.snapshots(), nil },
		"GET /snapshots/{host}/{port}":  b.snapshotOf,
		"GET /snapshots/":               badSnapshotPath,
		"GET /peer-snapshots":           func(*http.Request) (any, *admin.Error) { return b.replicas(), nil },
		"POST /snapshots":               b.takeSnapshot,
		"POST /recover":                 b.recover,
		"POST /drain":                   b.drain,
		"DELETE /drain":                 b.undrain,
		"POST /move":                    b.move,
		"DELETE /members/{incarnation}": b.removeMember,
		"GET /archive":                  b.recordings,
		"GET /subjects":                 b.subjects,
		"GET /durables":                 b.durables,
		"DELETE /durables/{name}":       b.removeDurable,
		"GET /whoami":                   whoami,
		"GET /users":                    b.users,
		"POST /users":                   b.addUser,
		"DELETE /users/{name}":          b.removeUser,
		"/":                             noRoute,
	} {
		mux.Handle(pattern, answer)
	}
	return mux
}

// guarded keeps web pages from reading or steering a broker through their
// visitor's browser.
func (b *Broker) guarded(routes http.Handler) http.HandlerFunc {
	guard := origin.New(slices.Concat(b.cfg.AllowedHosts, []string{b.cfg.Host, b.cfg.Advertise})...)
	return func(w http.ResponseWriter, r *http.Request) {
		if err := guard.Check(r); err != nil && r.URL.Path == mqttPath && r.Method == http.MethodGet && b.guard.Keyed() {
			b.openMQTTSocket(w, r, foreignPage(b.guard.CallerOf(r)))
			return
		} else if err != nil {
			reply(w, http.StatusForbidden, refuse(http.StatusForbidden, "foreign_origin", "%v", err))
			return
		}
		routes.ServeHTTP(w, r)
	}
}

// serveHTTP returns the function that stops it.
func (b *Broker) serveHTTP(l net.Listener, routes http.Handler) (stop func() error) {
	server := &http.Server{
		Handler: routes, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute,
		MaxHeaderBytes: guard.MaxHeaderBytes, ConnContext: guard.Remember, ErrorLog: slog.NewLogLogger(b.cfg.Logger.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // it returns only when stopped
	return func() error {
		defer serving.Wait()
		return server.Close()
	}
}

func noRoute(r *http.Request) (any, *admin.Error) {
	return nil, refuse(http.StatusNotFound, "not_found", "a broker has no route %s %s", r.Method, r.URL.Path)
}

func badSnapshotPath(*http.Request) (any, *admin.Error) {
	return nil, refuse(http.StatusBadRequest, "bad_path", "ask for /snapshots/{host}/{port}")
}

func (b *Broker) probe(passes func(admin.Health) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		var health admin.Health
		b.loop.Do(func() { health = b.engine.Health() })
		if tailnet := b.guard.TailnetStatus(); tailnet != nil {
			health.Tailnet = tailnet.State
		}
		if passes(health) {
			reply(w, http.StatusOK, health)
		} else {
			reply(w, http.StatusServiceUnavailable, health)
		}
	}
}

// ask starts work in a step, and waits for the later step that finishes it.
func ask[T any](b *Broker, r *http.Request, start func(done func(T, error))) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	finished := make(chan outcome, 1)
	b.loop.Do(func() { start(func(result T, err error) { finished <- outcome{result, err} }) })
	select {
	case o := <-finished:
		return o.result, o.err
	case <-r.Context().Done():
		return result, r.Context().Err()
	case <-b.closing:
		return result, errors.New("the broker is stopping")
	}
}

func (b *Broker) snapshots() (list []admin.Snapshot) {
	b.loop.Do(func() { list = b.engine.Snapshots() })
	return list
}

// replicas maps each other broker's address to its newest part here.
func (b *Broker) replicas() map[string]admin.Snapshot {
	newest := map[string]admin.Snapshot{}
	for _, s := range b.snapshots() {
		if s.Incarnation != b.self.Incarnation.String() {
			newest[s.BrokerAddress] = s
		}
	}
	return newest
}

func joinAddress(host string, port int) (string, bool) {
	return net.JoinHostPort(host, strconv.Itoa(port)), host != "" && port >= 1 && port <= 65535
}

func (b *Broker) snapshotOf(r *http.Request) (any, *admin.Error) {
	port, _ := strconv.Atoi(r.PathValue("port"))
	address, ok := joinAddress(r.PathValue("host"), port)
	if !ok {
		return nil, refuse(http.StatusBadRequest, "bad_port", "%q is not a port from 1 to 65535", r.PathValue("port"))
	}
	if s, held := b.replicas()[address]; held {
		return s, nil
	}
	return nil, refuse(http.StatusNotFound, "no_snapshot", "%s keeps no snapshot of %s", b.self.Name(), address)
}

func (b *Broker) takeSnapshot(r *http.Request) (any, *admin.Error) {
	for try := 1; ; try++ {
		round, err := ask(b, r, b.engine.TakeSnapshot)
		if err == nil {
			return round, nil
		}
		if try == snapshotTries || r.Context().Err() != nil {
			return nil, refuse(http.StatusServiceUnavailable, "snapshot_abandoned", "%v", err)
		}
	}
}

func decode(r *http.Request, body any) *admin.Error {
	if err := json.NewDecoder(r.Body).Decode(body); err != nil {
		return refuse(http.StatusBadRequest, "bad_body", "the body is not the JSON object that %s takes: %v", r.URL.Path, err)
	}
	return nil
}

func (b *Broker) recover(r *http.Request) (any, *admin.Error) {
	var body struct {
		Host string `json:"dead_broker_host"`
		Port int    `json:"dead_broker_port"`
	}
	if refusal := decode(r, &body); refusal != nil {
		return nil, refusal
	}
	address, ok := joinAddress(body.Host, body.Port)
	if !ok {
		return nil, refuse(http.StatusBadRequest, "bad_body", "give dead_broker_host, and dead_broker_port from 1 to 65535")
	}
	if slices.Contains(b.Status().Peers, address) && address != b.Addr() {
		return nil, refuse(http.StatusConflict, "broker_alive", "the broker at %s is alive and linked, so there is nothing to recover", address)
	}
	report, err := ask(b, r, func(done func(admin.Recovery, error)) { b.engine.Recover(address, done) })
	switch {
	case errors.Is(err, engine.ErrNoSnapshot):
		return nil, refuse(http.StatusInternalServerError, "no_snapshot_available", "no peer in reach has a snapshot of %s", address)
	case err != nil:
		return nil, refuse(http.StatusInternalServerError, "recovery_failed", "%v", err)
	}
	return report, nil
}

func outcome(status string) map[string]string { return map[string]string{"status": status} }

func (b *Broker) drain(*http.Request) (any, *admin.Error) {
	b.loop.Do(b.engine.Drain)
	return outcome("draining"), nil
}

func (b *Broker) undrain(*http.Request) (any, *admin.Error) {
	var serving bool
	if b.loop.Do(func() { serving = b.engine.Undrain() }); !serving {
		return nil, refuse(http.StatusConflict, "broker_removed",
			"%s was removed from the roster, which is final (start a broker with an empty data directory in its place)", b.self.Name())
	}
	return outcome("serving"), nil
}

func (b *Broker) move(r *http.Request) (any, *admin.Error) {
	var body struct {
		Client string `json:"client"`
		To     string `json:"to"`
	}
	if refusal := decode(r, &body); refusal != nil {
		return nil, refusal
	}
	if _, _, err := net.SplitHostPort(body.To); err != nil || body.Client == "" {
		return nil, refuse(http.StatusBadRequest, "bad_body", "give client, a name or id, and to, as host:port")
	}
	var found bool
	if b.loop.Do(func() { found = b.engine.Move(body.Client, body.To) }); !found {
		return nil, refuse(http.StatusNotFound, "no_client", "%s has no client %q", b.self.Name(), body.Client)
	}
	return outcome("advised"), nil
}

// remove changes the table, and answers once that is synced.
func (b *Broker) remove(r *http.Request, change func() bool, absent *admin.Error) (any, *admin.Error) {
	found, err := ask(b, r, func(done func(bool, error)) {
		found := change()
		b.engine.WhenSaved(func(err error) { done(found, err) })
	})
	switch {
	case err != nil:
		return nil, refuse(http.StatusServiceUnavailable, "not_saved", "the change could not be saved: %v", err)
	case !found:
		return nil, absent
	}
	return outcome("removed"), nil
}

func (b *Broker) removeMember(r *http.Request) (any, *admin.Error) {
	id, _ := wire.ParseIncarnation(r.PathValue("incarnation"))
	return b.remove(r, func() bool { return b.engine.Remove(id) },
		refuse(http.StatusNotFound, "no_member", "the roster has no incarnation %q", r.PathValue("incarnation")))
}

func (b *Broker) subjects(r *http.Request) (any, *admin.Error) {
	var answer admin.Subjects
	b.loop.Do(func() { answer = b.engine.Subjects() })
	reads := guard.UserOf(r.Context()).Reads
	answer.List = slices.DeleteFunc(answer.List, func(s admin.Subject) bool { return !reads.Allows(s.Subject) })
	return answer, nil
}

func (b *Broker) durables(*http.Request) (list any, _ *admin.Error) {
	b.loop.Do(func() { list = b.engine.Durables() })
	return list, nil
}

func (b *Broker) removeDurable(r *http.Request) (any, *admin.Error) {
	name := r.PathValue("name")
	return b.remove(r, func() bool { return b.engine.RemoveDurable(name) },
		refuse(http.StatusNotFound, "no_durable", "there is no durable subscription %q", name))
}
