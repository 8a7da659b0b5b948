package test

import (
	"runtime"
	"testing"
)

// crowds has a place for each core.
var crowds = make(chan struct{}, runtime.GOMAXPROCS(0))

// parallelCrowd is t.Parallel for a test that runs a dozen processes or so. Under the
// race detector, more than one of those to a core may miss their meshes' own timeouts.
func parallelCrowd(t *testing.T) {
	t.Parallel()
	crowds <- struct{}{}
	t.Cleanup(func() { <-crowds })
}
