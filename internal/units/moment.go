package units

import (
	"errors"
	"strings"
	"time"
)

// Moment is a place in time from which to read.
type Moment struct {
	// Now and Start stand for the words, which need no clock: the live edge, and the oldest
	// that there is.
	Now, Start bool
	// Time is zero only for Start.
	Time time.Time
}

// unixFrom is the smallest bare number that is a Unix time. Whoever writes less may mean
// an age, a position or the start, and a wrong guess would skip messages unseen.
const unixFrom = 1e9 * time.Second

var (
	zonedLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"}
	localLayouts = []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

	errNoMoment = errors.New("write now, start, a time such as 2026-01-31T09:00:00Z, Unix seconds, or an age such as 15m")
	errNoZone   = errors.New("the server cannot know your time zone: write a time such as 2026-01-31T09:00:00Z or 2026-01-31T09:00:00+01:00")
	errBare     = errors.New("a small number could be an age or a position: write start for the oldest message, or an age with its unit, such as 30s")
	errFarOff   = errors.New("the time must lie between the years 1678 and 2262")
)

// ParseMoment reads now, start, a time, Unix seconds or an age. A time that names no zone is
// in the writer's. A server passes nil for that and so refuses one, since its own zone would
// give the text another meaning.
func ParseMoment(text string, now time.Time, zone *time.Location) (Moment, error) {
	switch strings.ToLower(text) {
	case "now":
		return Moment{Now: true, Time: now}, nil
	case "start":
		return Moment{Start: true}, nil
	}
	t, err := parseTime(text, now, zone)
	switch {
	case err != nil:
		return Moment{}, err
	case !time.Unix(0, t.UnixNano()).Equal(t): // which is how it travels
		return Moment{}, errFarOff
	}
	return Moment{Time: t}, nil
}

func parseTime(text string, now time.Time, zone *time.Location) (time.Time, error) {
	iso := strings.ToUpper(text)
	if n := len(time.DateOnly); len(iso) > n && iso[n] == ' ' {
		iso = iso[:n] + "T" + iso[n+1:]
	}
	iso = strings.Replace(iso, " ", "+", 1) // a URL's query turns the + of a zone into a space
	for _, layout := range zonedLayouts {
		if t, err := time.Parse(layout, iso); err == nil {
			return t, nil
		}
	}
	for _, layout := range localLayouts {
		if _, err := time.Parse(layout, iso); err == nil && zone == nil {
			return time.Time{}, errNoZone
		} else if err == nil {
			return time.ParseInLocation(layout, iso, zone)
		}
	}
	switch age, err := ParseDuration(strings.TrimPrefix(text, "-")); {
	case err != nil:
		return time.Time{}, errNoMoment
	case strings.Trim(text, "-0123456789._ ") != "":
		return now.Add(-age), nil
	case age < unixFrom || strings.HasPrefix(text, "-"):
		return time.Time{}, errBare
	default:
		return time.Unix(0, int64(age)), nil
	}
}
