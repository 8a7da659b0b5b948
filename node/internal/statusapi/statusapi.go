// Package statusapi serves the small JSON interface on the status port of a
// bootstrap node or a demo workload.
//
// It imports nothing of Aether's.
package statusapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	maxBodyBytes   = 64 << 10
	requestTimeout = 10 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Routes maps a method and a path, such as "GET /status", to what answers it.
type Routes map[string]func(*http.Request) (code int, body any)

// Error is the body of a refusal.
type Error struct {
	Code   string `json:"error"`
	Detail string `json:"detail"`
}

// Health is the body of /healthz and /readyz.
type Health struct {
	Status string `json:"status"`
	Ready  bool   `json:"ready"`
}

// Server is a running HTTP server.
type Server struct {
	http *http.Server
	done chan struct{}
}

// Serve takes over l. It adds /healthz, which is 200 while the process runs, and
// /readyz, which is 503 unless health says that it is ready.
func Serve(l net.Listener, routes Routes, health func() Health, logger *slog.Logger) *Server {
	routes = maps.Clone(routes)
	routes["GET /healthz"] = func(*http.Request) (int, any) { return http.StatusOK, health() }
	routes["GET /readyz"] = func(*http.Request) (int, any) {
		h := health()
		if !h.Ready {
			return http.StatusServiceUnavailable, h
		}
		return http.StatusOK, h
	}
	s := &Server{done: make(chan struct{}), http: &http.Server{
		Handler:     routes,
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}}
	go func() {
		defer close(s.done)
		if err := s.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the status port has failed", "error", err)
		}
	}()
	return s
}

// Close closes the listener and every connection.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.done
	return err
}

func (routes Routes) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	code, body := routes.answer(w.Header(), r)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func (routes Routes) answer(header http.Header, r *http.Request) (code int, body any) {
	method := r.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if route, ok := routes[method+" "+r.URL.Path]; ok {
		return route(r)
	}
	known := slices.Sorted(maps.Keys(routes))
	for _, route := range known {
		if allowed, path, _ := strings.Cut(route, " "); path == r.URL.Path {
			header.Set("Allow", allowed)
			return http.StatusMethodNotAllowed, Error{"method_not_allowed", fmt.Sprintf("%s takes %s", path, allowed)}
		}
	}
	return http.StatusNotFound, Error{"not_found", "the routes here are " + strings.Join(known, ", ")}
}
