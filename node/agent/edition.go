package agent

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"

	"github.com/aether/aether/internal/version"
)

// edition names the program and the settings that an agent starts components with.
// It goes by the binary's bytes, since not every build has a version of its own.
type edition struct {
	// Version is empty where an image decides it.
	Version string `json:"version,omitempty"`
	// Digest is empty if the binary cannot be read.
	Digest string `json:"digest,omitempty"`
}

func editionOf(c Config) (e edition) {
	binary, err := os.Open(c.Executable)
	if err != nil {
		return e
	}
	defer binary.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, binary); err != nil {
		return e
	}
	fmt.Fprintf(sum, "%q %q", c.Image, c.Settings)
	if c.Driver == "docker" { // a container has copies, where a process follows the files
		for _, path := range []string{c.Trust.KeyFile, c.Trust.CertFile, c.Trust.CertKeyFile} {
			text, _ := os.ReadFile(path) // it may be unset, and the guard has read those that are set
			fmt.Fprintf(sum, " %q", text)
		}
	}
	if e.Digest = fmt.Sprintf("%.12x", sum.Sum(nil)); c.Image == "" {
		e.Version = version.Get().Version
	}
	return e
}

// outdates is false for an agent that could start nothing in the other's place.
func (e edition) outdates(other edition) bool { return e.Digest != "" && e.Digest != other.Digest }
