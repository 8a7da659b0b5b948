package test

import (
	"runtime"
	"testing"
)

// crowds has a place for every two cores.
var crowds = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))

// parallelCrowd is t.Parallel for a test that runs a dozen processes or so. Under the
// race detector, those miss their meshes' own timeouts if they get too little CPU.
func parallelCrowd(t *testing.T) {
	t.Parallel()
	crowds <- struct{}{}
	t.Cleanup(func() { <-crowds })
}
