package journal

import (
	"slices"
	"time"

	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/seglog"
)

// Seek turns a wall time into a cursor: for each publication that wanted
// accepts, the sequence before its first batch of that time or later. Where
// missing messages could be of either side, the cursor stays before them, so
// that its reader hears of them. done is called once, perhaps before Seek returns.
func (j *Journal) Seek(at time.Time, wanted func(*Publication) bool, done func(frontier.Frontier)) {
	cursor := frontier.Frontier{}
	var boundaries []frontier.Span
	for p := range j.Publications() {
		if !wanted(p) {
			continue
		}
		i := slices.IndexFunc(p.runs, func(r run) bool { return !time.Unix(0, r.latest).Before(at) })
		switch {
		case i >= 0:
			boundaries = append(boundaries, frontier.Span{Publication: p.ID, Range: p.runs[i].Range})
			if i > 0 {
				cursor.Advance(p.ID, p.runs[i-1].Last)
			}
		case j.cfg.Clock.Wall().Add(-j.Age(p)).Before(at):
			cursor.Advance(p.ID, p.Top)
		default:
			cursor.Advance(p.ID, p.Held.Last())
		}
	}
	reached := map[frontier.ID]bool{}
	var scan *Scan
	step := func() {
		b, status := scan.Next()
		for ; status == seglog.Ready; b, status = scan.Next() {
			if id := b.Publication(); reached[id] || !b.Time().Before(at) {
				reached[id] = true
			} else {
				cursor.Advance(id, b.Range().Last)
			}
		}
		if status == seglog.Done {
			done(cursor)
		}
	}
	scan = j.Scan(boundaries, step)
	step()
}
