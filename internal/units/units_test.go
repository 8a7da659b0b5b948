package units

import (
	"errors"
	"testing"
	"time"
)

var now = time.Date(2026, 1, 31, 11, 0, 0, 0, time.UTC)

func requireMoment(t *testing.T, text string, zone *time.Location, want string) {
	t.Helper()
	if got, err := ParseMoment(text, now, zone); err != nil || got.Now || got.Start || got.Time.UTC().Format(time.RFC3339Nano) != want {
		t.Errorf("%q in the zone %v gave %+v, %v; want %s", text, zone, got, err, want)
	}
}

func TestAMomentIsTheSameInEveryZone(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-31T09:00:00Z":        "2026-01-31T09:00:00Z",
		"2026-01-31t09:00z":           "2026-01-31T09:00:00Z",
		"2026-01-31T09:00:00.5+02:00": "2026-01-31T07:00:00.5Z",
		"2026-01-31 09:00:00+02:00":   "2026-01-31T07:00:00Z",
		"2026-01-31T09:00:00+0200":    "2026-01-31T07:00:00Z",
		"2026-01-31T09:00:00 02:00":   "2026-01-31T07:00:00Z",
		"2026-01-31 09:00:00 02:00":   "2026-01-31T07:00:00Z",
		"1769850000":                  "2026-01-31T09:00:00Z",
		"1_769_850_000":               "2026-01-31T09:00:00Z",
		"1769850000.25":               "2026-01-31T09:00:00.25Z",
		"15m":                         "2026-01-31T10:45:00Z",
		"7d":                          "2026-01-24T11:00:00Z",
		"-2d":                         "2026-01-29T11:00:00Z",
		"30s":                         "2026-01-31T10:59:30Z",
	} {
		requireMoment(t, text, nil, want)
		requireMoment(t, text, time.FixedZone("", 3600), want)
	}
}

func TestATimeWithNoZoneNeedsTheWriters(t *testing.T) {
	for text, want := range map[string]string{
		"2026-01-31T09:00:05": "2026-01-31T08:00:05Z",
		"2026-01-31 09:00":    "2026-01-31T08:00:00Z",
		"2026-01-31":          "2026-01-30T23:00:00Z",
	} {
		requireMoment(t, text, time.FixedZone("", 3600), want)
		if got, err := ParseMoment(text, now, nil); !errors.Is(err, errNoZone) {
			t.Errorf("with no zone %q gave %+v, %v", text, got, err)
		}
	}
}

func TestTheWordsForMoments(t *testing.T) {
	for text, want := range map[string]Moment{"now": {Now: true, Time: now}, "Start": {Start: true}} {
		if got, err := ParseMoment(text, now, nil); err != nil || got != want {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestASmallBareNumberIsNotGuessedAt(t *testing.T) {
	for _, text := range []string{"0", "1", "300", "-77", "0.5", "999999999", "-1769850000"} {
		if got, err := ParseMoment(text, now, nil); !errors.Is(err, errBare) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
}

func TestWhatIsNoMoment(t *testing.T) {
	for _, text := range []string{"", "yesterday", "01/02/2026", "2026-13-01", "1769850000000", "NaN", "1e400", "1h2", "9999-01-01T00:00:00Z", "1066-10-14"} {
		if got, err := ParseMoment(text, now, time.UTC); err == nil {
			t.Errorf("%q gave %+v", text, got)
		}
	}
}

func FuzzUnits(f *testing.F) {
	f.Add("1w1.5d")
	f.Add("1_000.5MiB")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err == nil {
			if again, err := ParseDuration(d.String()); d < 0 || again != d {
				t.Fatalf("%v came back as %v: %v", d, again, err)
			}
		}
		if n, err := ParseBytes(text); err == nil && n < 0 {
			t.Fatalf("it is %d bytes", n)
		}
	})
}
