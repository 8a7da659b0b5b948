package broker

import (
	"net/http"

	"github.com/aether/aether/node/internal/gateway/web"
)

// withWeb puts the HTTP gateway before the other routes. Its stop must follow the servers'.
func (b *Broker) withWeb(others http.Handler) (routes http.Handler, stop func() error) {
	gateway := web.New(web.Config{Host: b.engine.Guests(), Loop: b.loop, Allowance: b.allowance, Closing: b.closing})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if web.Serves(r) {
			gateway.ServeHTTP(w, r)
		} else {
			others.ServeHTTP(w, r)
		}
	}), gateway.Close
}
