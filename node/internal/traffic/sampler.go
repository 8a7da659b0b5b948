package traffic

// tickMessages is the budget of messages to look at in a tick, in batches of
// mixed subjects. A flood's first tick exceeds it by a factor of the logarithm
// of the excess, which is the price of estimates with no bias.
const tickMessages = 4096

// goldenStep is 2^64 divided by the golden ratio. Its multiples spread evenly,
// and so does every nth of them, so publishers that take turns are all seen.
const goldenStep = 0x9e3779b97f4a7c15

// sampler chooses the batches to look at. Each one's chance depends only on
// those before it, so a burst after a quiet spell is never missed altogether.
type sampler struct {
	offered, offeredBefore uint64 // messages in this tick, and in the last
	phase                  uint64
}

// weigh returns how many batches like it a batch stands for, or 0 to skip it.
func (s *sampler) weigh(messages uint64) float64 {
	load := max(s.offered, s.offeredBefore)
	if s.offered += messages; load <= tickMessages {
		return 1
	}
	weight := float64(load) / tickMessages
	if s.phase += goldenStep; float64(s.phase)*weight >= 1<<64 {
		return 0
	}
	return weight
}

func (s *sampler) tick() { s.offered, s.offeredBefore = 0, s.offered }
