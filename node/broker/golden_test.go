package broker_test

import (
	"context"
	"encoding/json"
	"flag"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/internal/record"
)

const goldenRoot = "testdata/golden"

var newGolden = flag.String("golden", "", "add a golden data directory of this `name`")

func goldenDirs() []string { return must(filepath.Glob(filepath.Join(goldenRoot, "*"))) }

func TestEveryFormatHasAGoldenDirectory(t *testing.T) {
	specimen := filepath.Join(makeSpecimen(t), "1")
	if *newGolden != "" {
		check(t, os.CopyFS(filepath.Join(goldenRoot, *newGolden), os.DirFS(specimen))) // it overwrites nothing
	}
	golden := map[record.Format]bool{}
	for _, dir := range goldenDirs() {
		for _, data := range contents(t, dir) {
			format, _ := formatOf(data)
			golden[format] = true
		}
	}
	for file, data := range contents(t, specimen) {
		if format, _ := formatOf(data); !golden[format] {
			t.Errorf("%s has the format %v, and no golden directory does: add one with -golden NAME", file, format)
		}
	}
}

func TestGoldenDirectoriesOpenWhole(t *testing.T) {
	t.Parallel()
	for _, golden := range goldenDirs() {
		if v := verify(t, golden); len(v.Findings) > 0 || v.Messages != specimenMessages || v.Segments != 3 {
			t.Errorf("%s: %+v", golden, v)
		}
		inLab(t, func(l *lab) {
			cfg := l.config(1, copyOf(l.T, golden))
			cfg.MinCopies = 1
			b := start(l.T, cfg)
			l.wantSpecimen(b)
			l.scrub(b)
			s, stored := b.Status(), contents(l.T, golden)
			if logged := l.damageLogged(); len(logged) > 0 || len(s.Members) != 2 || !strings.Contains(stored["incarnation"], s.Incarnation) {
				l.Errorf("%s: it is %s with %d members, and logged %q", golden, s.Incarnation, len(s.Members), logged)
			}
			if parts := l.snapshotParts(b); parts < 2 {
				l.Errorf("%s: it keeps %d parts of snapshots", golden, parts)
			}
		})
	}
}

func (l *lab) snapshotParts(b *broker.Broker) int {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, addr string) (net.Conn, error) { return l.lan.Dial(ctx, addr) },
	}
	answer, err := transport.RoundTrip(must(http.NewRequestWithContext(l.Context(), http.MethodGet, "http://"+b.StatusAddr()+"/snapshots", nil)))
	check(l.T, err)
	defer answer.Body.Close()
	var parts []admin.Snapshot
	check(l.T, json.NewDecoder(answer.Body).Decode(&parts))
	return len(parts)
}
