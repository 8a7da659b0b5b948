package view

import (
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/node/admin"
)

func TestAKeyIsWarnedOfInItsLastFourteenDays(t *testing.T) {
	const day = 24 * 3600
	now := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	for left, want := range map[float64]Look{
		14 * day: {"Expires in 14 days", "clock", Quiet}, 13 * day: {"Expires in 13 days", "clock", Warn}, 0: {"Expired", "alert", Bad},
	} {
		var m Mesh
		m.Hosts.Tailnet = &admin.Tailnet{State: admin.TailnetRunning, Name: "pi.example.ts.net", KeyExpiresAt: now.Add(time.Duration(left) * time.Second)}
		m.Hosts.Hosts = []api.Host{{Name: "pi", Tailnet: m.Hosts.Tailnet}}
		list, warnings := m.Standings(now), strings.Join(m.Warnings(now), "")
		if len(list) != 1 || list[0].Key != want || strings.HasPrefix(warnings, "the host pi") != (want.Tone != Quiet) {
			t.Errorf("with %v s left: %+v, and the warnings %q", left, list, warnings)
		}
	}
}
