package traffic

import "time"

const (
	// rateSeconds is how many finished slots a rate is the mean of. Together
	// they span one second more.
	rateSeconds = 4
	// rateSpan is how long a message can bear on a rate.
	rateSpan = (rateSeconds + 2) * time.Second
)

// rate counts messages in slots, one at each whole second. A message is shared
// between the slots on either side of it, by nearness. So a steady publisher
// fills every slot alike, where plain buckets would flicker as its messages
// fell now before a boundary and now after.
type rate struct {
	// slots ends with the two on either side of the present, which are still filling.
	slots  [rateSeconds + 2]float64
	second time.Duration // the present, rounded down
}

func (r *rate) advance(now time.Duration) {
	if passed := (now - r.second) / time.Second; passed > 0 {
		kept := copy(r.slots[:], r.slots[min(int64(passed), int64(len(r.slots))):])
		clear(r.slots[kept:])
		r.second = now.Truncate(time.Second)
	}
}

// add counts messages that were published age ago.
func (r *rate) add(messages float64, now, age time.Duration) {
	r.advance(now)
	sinceFirst := now - age - r.second + rateSeconds*time.Second
	if sinceFirst < 0 {
		return
	}
	i, late := sinceFirst/time.Second, float64(sinceFirst%time.Second)/float64(time.Second)
	r.slots[i] += messages * (1 - late)
	r.slots[i+1] += messages * late
}

func (r *rate) perSecond(now time.Duration) (sum float64) {
	r.advance(now)
	for _, messages := range r.slots[:rateSeconds] {
		sum += messages
	}
	return sum / rateSeconds
}
