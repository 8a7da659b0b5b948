package main

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 1, 31, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2026-01-31T09:00:00Z":        "2026-01-31T09:00:00Z",
		"2026-01-31T09:00:00.5+02:00": "2026-01-31T07:00:00.5Z",
		"2026-01-31 09:00:00+02:00":   "2026-01-31T07:00:00Z",
		"2026-01-31T09:00:00+0200":    "2026-01-31T07:00:00Z",
		"2026-01-31 09:00":            "2026-01-31T08:00:00Z",
		"2026-01-31":                  "2026-01-30T23:00:00Z",
		"1769850000":                  "2026-01-31T09:00:00Z",
		"1769850000.25":               "2026-01-31T09:00:00.25Z",
		"15m":                         "2026-01-31T10:45:00Z",
		"-2d":                         "2026-01-29T11:00:00Z",
		"30":                          "2026-01-31T10:59:30Z",
	} {
		if got, err := parseTime(text, now); err != nil || got.UTC().Format(time.RFC3339Nano) != want {
			t.Errorf("%q gave %v, %v; want %s", text, got.UTC(), err, want)
		}
	}
	for _, text := range []string{"", "yesterday", "01/02/2026", "2026-13-01", "1769850000000"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
