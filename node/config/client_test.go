package config

import (
	"reflect"
	"testing"
	"time"

	"github.com/aether/aether/node/client"
)

func TestEveryOptionOfAClientHasAKey(t *testing.T) {
	c := load(t, Sources{File: write(t, `
server: a:1
client: {name: n, redundancy: 2, cooldown: 3, ping_interval: 4, ping_timeout: 5, ack: accepted, ack_timeout: 6, buffer_bytes: 7KiB}
`)})
	got := c.ClientOptions()
	want := client.Options{Servers: []string{"a:1"}, Name: "n", Redundancy: 2, Cooldown: 3 * time.Second, PingInterval: 4 * time.Second, PingTimeout: 5 * time.Second}
	if names := unset(reflect.ValueOf(got)); len(names) > 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, with %v unset", got, names)
	}
	publisher, err := c.PublisherOptions()
	wantPublisher := client.PublisherOptions{Ack: client.Accepted, AckTimeout: 6 * time.Second, MaxBufferedBytes: 7 << 10}
	if names := unset(reflect.ValueOf(publisher)); err != nil || len(names) > 0 || publisher != wantPublisher {
		t.Errorf("got %+v, %v, with %v unset", publisher, err, names)
	}
}
