package config

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzFile(f *testing.F) {
	f.Add("gap_wait: 1h30m\nretention: {bytes: 4GiB}\nbrokers:\n  - &b {id: 1, host: a}\n  - {<<: *b, id: 2, port: 2}\njoin: [a:1]\n")
	path := filepath.Join(f.TempDir(), "c.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Check(path); err != nil && err.Error() == "" {
			t.Fatal("a file was refused with no reason")
		}
	})
}
