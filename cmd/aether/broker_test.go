package main

import (
	"runtime/debug"
	"testing"

	"github.com/aether/aether/node/broker"
)

func TestSoftMemoryLimit(t *testing.T) {
	const operators = 1 << 40
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(operators))
	for _, tc := range []struct {
		gomemlimit string
		cfg        broker.Config
		want       int64
	}{
		{"1TiB", broker.Config{}, operators},
		{"", broker.Config{}, 176 << 20},
		{"", broker.Config{Storage: broker.Memory, RetentionBytes: 1 << 30}, 1456 << 20},
	} {
		t.Setenv("GOMEMLIMIT", tc.gomemlimit)
		limitMemory(tc.cfg)
		if got := debug.SetMemoryLimit(-1); got != tc.want {
			t.Errorf("with GOMEMLIMIT=%q and storage %q the limit is %d, want %d", tc.gomemlimit, tc.cfg.Storage, got, tc.want)
		}
	}
}
