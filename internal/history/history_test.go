package history

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

// play feeds a reader a story of words: 3 is a message, 3! a damaged one, 3?
// another message under that id, lost:2-3 a gap, and restart a restart.
func play(r *Reader, story string) {
	for word := range strings.FieldsSeq(story) {
		if reason, numbers, isGap := strings.Cut(word, ":"); isGap {
			first, last, _ := strings.Cut(numbers, "-")
			r.Gap(Publication{1}, number(first), number(last), reason)
			continue
		}
		if word == "restart" {
			r.Restart()
			continue
		}
		n, payload := number(strings.TrimRight(word, "!?")), make([]byte, 20)
		Message{Writer: 7, Number: 100 + n + uint64(strings.Count(word, "?"))}.Fill(payload)
		payload[19] = byte(strings.Count(word, "!"))
		r.Got(Publication{1}, n, payload)
	}
}

func number(text string) uint64 {
	n, _ := strconv.ParseUint(text, 10, 64)
	return n
}

// Messages 1 to 4 are acked, and 5 was sent with no ack.
func TestVerdicts(t *testing.T) {
	type counts = map[Kind]uint64
	even := func(m Message) bool { return m.Number%2 == 0 }
	for _, c := range []struct {
		rules   Rules
		stories string // of readers, between bars
		want    counts
	}{
		{Rules{}, "1 2 3 4 | 1 2 3 4 5 | 1 2 3 4 lost:5-5", nil},
		{Rules{}, "1 2 2 3 4", counts{Duplicate: 1}},
		{Rules{}, "1 3 2 4", counts{UnreportedGap: 1, OutOfOrder: 1, Lost: 1}},
		{Rules{}, "1 4 | 1 2 4", counts{UnreportedGap: 2, Lost: 2}},
		{Rules{}, "1 2! 3 4?", counts{Corrupt: 2}},
		{Rules{}, "1 lost:2-3 4", counts{Lost: 2}},
		{Rules{}, "retention:1-2 3 4", counts{Lost: 2}},
		{Rules{}, "1 2", counts{NoConvergence: 1}},
		{Rules{}, "1 expired: 4", counts{Lost: 1}},
		{Rules{}, "1 2 3 restart 2 3 4", nil},
		{Rules{}, "1 2 restart 4", counts{UnreportedGap: 1, Lost: 1}},
		{Rules{}, "1 2 restart 2 2 3 4", counts{Duplicate: 1}},
		{Rules{Retention: true}, "retention:1-2 3 4 | 1 expired: 4", nil},
		{Rules{Retention: true}, "1 lost:2-2 3 4", counts{Lost: 1}},
		{Rules{CutOff: true}, "1 lost:2-3 4", nil},
		{Rules{CutOff: true}, "1 lost:2-3 3 4", counts{OutOfOrder: 1}},
		{Rules{Wants: even}, "2 4", nil},
		{Rules{Wants: even}, "4", counts{UnreportedGap: 1, Lost: 1}},
		{Rules{Wants: even}, "2 3 4", counts{Corrupt: 1}},
		{Rules{Audit: true}, "1 2 | 1 2", counts{Lost: 2}},
		{Rules{Audit: true}, "1 2 3 4 | 1 2", counts{NoConvergence: 1}},
		{Rules{Audit: true}, "1 2 3 4 5 | 1 2 3 4 lost:5-5", counts{NoConvergence: 1}},
		{Rules{Audit: true, Retention: true}, "1 2 3 4 | retention:1-3 4", nil},
	} {
		checker := New()
		for n := uint64(1); n <= 4; n++ {
			checker.Acked(Publication{1}, n, Message{Writer: 7, Number: 100 + n})
		}
		for story := range strings.SplitSeq(c.stories, "|") {
			play(checker.Reader("reader", c.rules), story)
		}
		for range 2 { // judging changes nothing
			if v := checker.Judge(); !maps.Equal(v.Counts, c.want) || (v.Err() == nil) != (c.want == nil) || v.Acked != 4 {
				t.Errorf("%q: got %v, want %v", c.stories, v.Err(), c.want)
			}
		}
		if c.want == nil && !checker.Settled() || c.stories == "1 2" && checker.Settled() {
			t.Errorf("%q: Settled is %t", c.stories, checker.Settled())
		}
	}
}

func TestALossSaysWhetherItWasReportedAndWhetherTheMessagesExist(t *testing.T) {
	for stories, want := range map[[2]string]string{
		{"1 lost:2-2 3", "1 2 3"}:        ":2-2, which was reported as a gap, though a broker has them",
		{"1 lost:2-2 3", "1 lost:2-2 3"}: ":2-2, which was reported as a gap",
		{"1 3", "1 2 3"}:                 ":2-2, though a broker has them",
	} {
		checker := New()
		for n := uint64(1); n <= 3; n++ {
			checker.Acked(Publication{1}, n, Message{Writer: 7, Number: 100 + n})
		}
		play(checker.Reader("reader", Rules{}), stories[0])
		play(checker.Reader("audit", Rules{Audit: true}), stories[1])
		if got := checker.Judge().Examples[Lost]; len(got) != 1 || !strings.HasSuffix(got[0], want) {
			t.Errorf("%q: got %q, want one that ends in %q", stories, got, want)
		}
	}
}

func TestSetsAgreeWithBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	some := func() (s set, bits uint64) {
		for range random.IntN(6) {
			first := random.Uint64N(56)
			n := span{first, first + random.Uint64N(8)}
			s.add(n)
			bits |= 1<<(n.last+1) - 1<<n.first
		}
		return s, bits
	}
	for range 2000 {
		a, aBits := some()
		b, bBits := some()
		for i := range uint64(64) {
			if a.minus(b).has(i) != (aBits&^bBits>>i&1 == 1) || a.plus(b).has(i) != ((aBits|bBits)>>i&1 == 1) {
				t.Fatalf("%v and %v disagree with their bits at %d", a, b, i)
			}
		}
	}
}
