package chaos

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

func TestEachDamageChangesOneFileAndAnyCanBeHit(t *testing.T) {
	files := fstest.MapFS{
		"lock":          {},
		"table":         {Data: bytes.Repeat([]byte{1}, 100)},
		"journal/0.log": {Data: bytes.Repeat([]byte{2}, 100_000)},
	}
	for name, spoil := range map[string]spoiler{"flip": flipBits, "zero": zeroFile, "truncate": truncateFile, "delete": deleteFile} {
		hit := map[string]bool{}
		for seed := range uint64(20) {
			dir := t.TempDir()
			if err := os.CopyFS(dir, files); err != nil {
				t.Fatal(err)
			}
			what, err := spoilOneFile(dir, spoil, rand.New(rand.NewPCG(seed, 0)))
			if err != nil {
				t.Fatal(err)
			}
			for path, before := range files {
				after, err := os.ReadFile(filepath.Join(dir, path))
				changed := err != nil || !bytes.Equal(after, before.Data)
				if changed != strings.HasPrefix(what, path+",") {
					t.Errorf("%s says %q, and %s changed: %t", name, what, path, changed)
				}
				if changed {
					hit[path] = true
				}
			}
		}
		if len(hit) != 2 {
			t.Errorf("%s hit %v, want both files that have bytes", name, hit)
		}
	}
}
