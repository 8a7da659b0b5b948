package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/snapshot"
	"github.com/aether/aether/node/internal/table"
)

// Verification is what VerifyDataDir found in a data directory.
type Verification struct {
	// Damaged is true if any finding has that verdict.
	Damaged bool `json:"damaged"`
	// Segments, Bytes and Messages describe the journal. Only intact messages count.
	Segments int       `json:"segments"`
	Bytes    int64     `json:"bytes"`
	Messages uint64    `json:"messages"`
	Findings []Finding `json:"findings"`
}

// Verdict says how much a finding matters.
type Verdict string

// Only VerdictDamaged calls for repair.
const (
	// VerdictDamaged is a loss that has not been made good.
	VerdictDamaged Verdict = "damaged"
	// VerdictTorn is a write that a crash cut short.
	VerdictTorn Verdict = "torn"
	// VerdictRefilled is damage whose messages have been fetched again, or are past retention.
	VerdictRefilled Verdict = "refilled"
	// VerdictBehind is messages that the peers have, with no sign of damage here.
	VerdictBehind Verdict = "behind"
)

// Finding is something amiss.
type Finding struct {
	// File is a path within the directory, and empty for VerdictBehind.
	File    string  `json:"file,omitempty"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	// Missing lists the messages that the directory lacks for this reason.
	Missing []MessageRange `json:"missing,omitempty"`
}

// MessageRange is a publication's messages from First to Last, both included.
type MessageRange struct {
	Publication string `json:"publication"`
	First       uint64 `json:"first"`
	Last        uint64 `json:"last"`
}

// VerifyOptions describes a check of a backup or a data directory. Each field may be left out.
type VerifyOptions struct {
	Progress Progress
}

// VerifyDataDir reads all of a stopped broker's data directory, and changes nothing.
// Damage is a result and no error.
func VerifyDataDir(ctx context.Context, dataDir string, opts VerifyOptions) (Verification, error) {
	v := Verification{Findings: []Finding{}}
	err := v.verify(dataDir, func(doneBytes, totalBytes int64) error {
		if opts.Progress != nil {
			opts.Progress(doneBytes, totalBytes)
		}
		return ctx.Err()
	})
	if err != nil {
		return Verification{}, fmt.Errorf("verify %s: %w", dataDir, err)
	}
	return v, nil
}

func (v *Verification) verify(dataDir string, progress func(doneBytes, totalBytes int64) error) error {
	root := readOnlyDir{path: dataDir}
	names, err := root.List()
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(names, func(name string) bool { return name == journalDir || rootNames.MatchString(name) }) {
		return errors.New("it is no broker's data directory (name the one that has the files incarnation and table)")
	}
	lock := flock.New(filepath.Join(dataDir, lockFile), flock.SetFlag(os.O_RDONLY))
	defer func() { _ = lock.Close() }() // nothing was written
	if locked, err := lock.TryRLock(); err == nil && !locked {
		return fmt.Errorf("%w (stop that first; while it runs, its scrub does this check)", ErrLocked)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := v.verifyRoot(root); err != nil || !slices.Contains(names, journalDir) {
		return err
	}
	if info, err := os.Stat(filepath.Join(dataDir, journalDir)); err == nil && !info.IsDir() {
		v.add("", journal.Finding{File: journalDir, Verdict: journal.Damaged, Detail: "it is no directory"})
		return nil
	}
	report, err := journal.Verify(readOnlyDir{path: filepath.Join(dataDir, journalDir)}, progress)
	v.Segments, v.Bytes, v.Messages = report.Segments, report.Bytes, report.Messages
	v.add(journalDir, report.Findings...)
	return err
}

func (v *Verification) verifyRoot(root disk.Dir) error {
	for _, name := range incarnationFiles {
		c, err := incarnationFormat.Read(root, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if v.add("", journal.Judge(name, c)...); !c.Damaged() && len(c.Records) == 0 {
			v.add("", journal.Finding{File: name, Verdict: journal.Damaged, Detail: "it is missing or cut short"})
		}
	}
	name, c, err := table.Verify(root)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	findings := journal.Judge(name, c)
	if c.Torn { // of these files, only the table is appended to
		findings[0].Verdict = journal.Torn
	} else if c.Data == nil && c.Unreadable == nil {
		findings = append(findings, journal.Finding{File: name, Verdict: journal.Damaged, Detail: "it is missing"})
	}
	v.add("", findings...)
	if name, c, err = snapshot.Verify(root); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	v.add("", journal.Judge(name, c)...)
	return nil
}

func (v *Verification) add(dir string, findings ...journal.Finding) {
	for _, f := range findings {
		out := Finding{Verdict: Verdict(f.Verdict), Detail: f.Detail}
		if f.File != "" {
			out.File = path.Join(dir, f.File)
		}
		for _, span := range f.Messages {
			out.Missing = append(out.Missing, MessageRange{Publication: span.Publication.String(), First: span.First, Last: span.Last})
		}
		v.Damaged, v.Findings = v.Damaged || f.Verdict == journal.Damaged, append(v.Findings, out)
	}
}

// readOnlyDir is a disk.Dir that works on a read-only mount too.
type readOnlyDir struct{ path string }

func (readOnlyDir) Create(string) (disk.File, error) { return nil, fs.ErrPermission }
func (readOnlyDir) Remove(string) error              { return fs.ErrPermission }
func (readOnlyDir) Rename(_, _ string) error         { return fs.ErrPermission }
func (readOnlyDir) Sync() error                      { return fs.ErrPermission }

func (d readOnlyDir) Open(name string) (disk.File, error) {
	path := filepath.Join(d.path, name)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe would wait for ever
		return nil, errors.New("it is no plain file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return readOnlyFile{f, info.Size()}, nil
}

func (d readOnlyDir) List() (names []string, err error) {
	entries, err := os.ReadDir(d.path)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

type readOnlyFile struct {
	*os.File
	size int64
}

func (f readOnlyFile) Size() (int64, error) { return f.size, nil }
