package bench

import "testing"

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		figure Figure
		value  float64
		want   string
	}{
		{MessagesPerSecond, 1_234_567, "1,230,000/s"},
		{MessagesPerSecond, 999.7, "1,000/s"},
		{MessagesPerSecond, 106_400, "106,000/s"},
		{DeliveryP50, 0.04567, "0.0457 ms"},
		{KillStall, 6012, "6,010 ms"},
		{IdleRSS, 18.54, "18.5 MB"},
	} {
		if got := c.figure.Format(c.value); got != c.want {
			t.Errorf("%s of %v = %q, want %q", c.figure, c.value, got, c.want)
		}
	}
}
