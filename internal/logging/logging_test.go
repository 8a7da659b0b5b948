package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/slogtest"
	"time"
)

// open returns a logger whose console is a file, and that file's path.
func open(t *testing.T, o Options) (*slog.Logger, string) {
	t.Helper()
	console, err := os.Create(filepath.Join(t.TempDir(), "console"))
	if err != nil {
		t.Fatal(err)
	}
	logger, closer, err := New(o, console)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(closer.Close(), console.Close()); err != nil {
			t.Error(err)
		}
	})
	return logger, console.Name()
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestJSONLine(t *testing.T) {
	logger, console := open(t, Options{Component: "orchestrator"})
	logger.Warn("broker is dead", "component_type", "broker", "broker_id", 2, "error", errors.New("no\nanswer"),
		"after", 3*time.Second, "filter", "a.>", "level", "durable", "ratio", math.NaN(), "peers", []string{"a"})

	stamp, rest, _ := strings.Cut(strings.TrimPrefix(read(t, console), `{"timestamp":"`), `",`)
	if _, err := time.Parse(time.RFC3339, stamp); err != nil || !strings.HasSuffix(stamp, "Z") {
		t.Errorf("timestamp %q is not ISO UTC: %v", stamp, err)
	}
	const want = `"level":"warning","logger":"aether.logging","thread":"main","message":"broker is dead",` +
		`"service_name":"aether-orchestrator","component_type":"broker","broker_id":2,"error":"no\nanswer",` +
		`"after":"3s","filter":"a.>","level_":"durable","ratio":"NaN","peers":["a"]}` + "\n"
	if rest != want {
		t.Errorf("got  %swant %s", rest, want)
	}
}

func TestTextLine(t *testing.T) {
	e := entry{
		time: time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.UTC), level: slog.LevelError, message: "client left",
		fields: []slog.Attr{slog.String(serviceKey, "aether-broker"), slog.Int("port", 80), slog.String("name", "a\x1b[2J\n")},
	}
	if got, want := string(textFormat{}.append(nil, &e)), `03:04:05.006 ERROR   client left port=80 name="a\x1b[2J\n"`+"\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := string(textFormat{colour: true}.append(nil, &e)); !strings.Contains(got, "\x1b[31mERROR") {
		t.Errorf("the level is not red: %q", got)
	}
}

func TestLevelBindsTheConsoleButNotTheFile(t *testing.T) {
	for level, lines := range map[string]int{"debug": 4, "": 3, "Info": 3, "WARNING": 2, "error": 1} {
		file := filepath.Join(t.TempDir(), "new", "aether.log")
		logger, console := open(t, Options{Level: level, File: file})
		logger.Debug("a")
		logger.Info("b")
		logger.Warn("c")
		logger.Error("d")
		if shown, kept := strings.Count(read(t, console), "\n"), strings.Count(read(t, file), "\n"); shown != lines || kept != 4 {
			t.Errorf("level %q: %d lines shown and %d kept, want %d and 4", level, shown, kept, lines)
		}
	}
}

func TestBadOptions(t *testing.T) {
	for want, o := range map[string]Options{
		`unknown log level "loud" (use DEBUG`: {Level: "loud"},
		"--log-file":                          {File: t.TempDir()},
	} {
		if _, _, err := New(o, os.Stderr); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v, want %q", o, err, want)
		}
	}
}

func TestAFullFileIsRotated(t *testing.T) {
	file := filepath.Join(t.TempDir(), "aether.log")
	if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, maxFileMegabytes<<20)); err != nil {
		t.Fatal(err)
	}
	logger, _ := open(t, Options{File: file})
	logger.Info("fresh")
	if files, _ := os.ReadDir(filepath.Dir(file)); len(files) != 2 || !strings.HasPrefix(read(t, file), "{") {
		t.Errorf("want a backup and a new file, got %v", files)
	}
}

func TestHandlerKeepsTheRulesOfSlog(t *testing.T) {
	var out bytes.Buffer
	slogtest.Run(t, func(*testing.T) slog.Handler {
		out.Reset()
		return &handler{sinks: []sink{&stream{out: &out, format: appendJSON}}}
	}, func(t *testing.T) map[string]any {
		var flat map[string]any
		if err := json.Unmarshal(out.Bytes(), &flat); err != nil {
			t.Fatal(err)
		}
		nested := map[string]any{}
		for key, value := range flat {
			path := strings.Split(strings.NewReplacer("timestamp", slog.TimeKey, "message", slog.MessageKey).Replace(key), ".")
			group := nested
			for _, name := range path[:len(path)-1] {
				if group[name] == nil {
					group[name] = map[string]any{}
				}
				group = group[name].(map[string]any)
			}
			group[path[len(path)-1]] = value
		}
		return nested
	})
}
