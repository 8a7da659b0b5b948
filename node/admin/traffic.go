package admin

// Histogram counts durations since a process started.
type Histogram struct {
	// BoundsSeconds are the buckets' upper bounds, ascending.
	BoundsSeconds []float64 `json:"bounds_seconds"`
	// Counts has one count for each bucket, and a last one for all that is
	// longer. They are not cumulative.
	Counts     []uint64 `json:"counts"`
	SumSeconds float64  `json:"sum_seconds"`
}

// Subjects is the answer to GET /subjects.
type Subjects struct {
	// List holds the subjects that were heard most lately, in order of name.
	List []Subject `json:"subjects"`
	// Sampled is true when, in the last few seconds, messages came too fast to
	// look at each. Counts and rates are then estimates, and a last value may
	// not be the last.
	Sampled bool `json:"sampled"`
	// Truncated is true when older subjects have made room for newer ones.
	Truncated bool `json:"truncated"`
}

// Subject is the traffic on one subject.
type Subject struct {
	Subject  string `json:"subject"`
	Messages uint64 `json:"messages"`
	// Rate is in messages a second, over the last few seconds.
	Rate float64 `json:"rate"`
	// Last is the first 256 bytes of the latest payload, and LastBytes its whole size.
	Last      []byte `json:"last"`
	LastBytes int    `json:"last_bytes"`
	// AgeSeconds is the time since that message entered the mesh.
	AgeSeconds float64 `json:"age_seconds"`
}
