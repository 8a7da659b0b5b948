package sim

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/aether/aether/internal/history"
)

// Each mutation is made in the product's own source, as the compiler reads it, so
// the product has no switch that could turn a safeguard off.
func TestTheCheckerCatchesABrokerThatSkipsASafeguard(t *testing.T) {
	for _, m := range []struct {
		skipped, file, from, to string
		want                    history.Kind
	}{
		{"the sync", "../seglog/write.go", "file.Sync()", "error(nil)", history.Lost},
		{"the second copy", "../admit/policy.go", "copies >= n.copies && hosts >= n.hosts", "hosts > 0", history.Lost},
		{"the wait for retention", "../journal/retention.go", "youngest >= j.cfg.RetentionAge {", "youngest >= j.cfg.RetentionAge/2 {", history.Lost},
		{"the dedup", "../journal/journal.go", "p.Held.Covers(r) {\n\t\t\treturn false, nil\n\t\t}\n\t\tif r.First <= p.Floor || p.Held.Overlaps(r) {", "false {", history.Duplicate},
		{"the cursor", "../session/subscription.go", "wire.FromCursor, sub.cursor", "wire.FromCursor, nil", history.Duplicate},
		{"the repair", "../gossip/fetch.go", "missing := p.Missing().Minus(t.asked)", "var missing frontier.Set", history.NoConvergence},
		{"the channel recording", "../snapshot/record.go", "in.InFlight++", "", history.InconsistentSnapshot},
	} {
		t.Run(m.skipped, func(t *testing.T) {
			original, _ := filepath.Abs(m.file)
			source, err := os.ReadFile(original)
			if err != nil || bytes.Count(source, []byte(m.from)) != 1 {
				t.Fatalf("%s must have %q exactly once (%v)", m.file, m.from, err)
			}
			mutant, overlay := filepath.Join(t.TempDir(), "mutant.go"), filepath.Join(t.TempDir(), "overlay.json")
			replace, _ := json.Marshal(map[string]any{"Replace": map[string]string{original: mutant}})
			for path, content := range map[string][]byte{mutant: bytes.Replace(source, []byte(m.from), []byte(m.to), 1), overlay: replace} {
				if err := os.WriteFile(path, content, 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "-failfast", "-run", "^TestStorms$", ".", "-storms", "1500")
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
			if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte(string(m.want)+" (")) {
				t.Fatalf("the storms did not fail with %q:\n%.3000s", m.want, out)
			}
		})
	}
}
