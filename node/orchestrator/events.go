package orchestrator

import (
	"context"
	"sync"
	"time"
)

// Event is something that has just happened. docs/api.md lists the types and
// their data.
type Event struct {
	Type string `json:"type"`
	// Data is a Component or a map, and is shared: it must not be changed.
	Data any `json:"data"`
	// Timestamp is in Unix seconds.
	Timestamp float64 `json:"timestamp"`
}

type fields = map[string]any

// maxQueuedEvents is how far a listener may fall behind.
const maxQueuedEvents = 1024

// Events delivers what happens from now on, in order. The channel is closed
// when ctx ends, when the orchestrator stops, or when the listener falls 1,024
// events behind: it holds nobody up, and never misses one without knowing.
func (o *Orchestrator) Events(ctx context.Context) <-chan Event { return o.events.listen(ctx) }

type hub struct {
	mu sync.Mutex
	// listeners maps each to the function that unhooks it from its context. It
	// is nil once the hub is closed.
	listeners map[chan Event]func() bool
}

func newHub() *hub { return &hub{listeners: map[chan Event]func() bool{}} }

func (h *hub) listen(ctx context.Context) <-chan Event {
	c := make(chan Event, maxQueuedEvents)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners == nil {
		close(c)
		return c
	}
	h.listeners[c] = context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.drop(c)
	})
	return c
}

func (h *hub) drop(c chan Event) {
	if unhook, ok := h.listeners[c]; ok {
		unhook()
		delete(h.listeners, c)
		close(c)
	}
}

func (h *hub) publish(eventType string, data any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	event := Event{Type: eventType, Data: data, Timestamp: unixSeconds(time.Now())}
	for c := range h.listeners {
		select {
		case c <- event:
		default:
			h.drop(c)
		}
	}
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for c := range h.listeners {
		h.drop(c)
	}
	h.listeners = nil
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
