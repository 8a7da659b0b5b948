package archive

import "context"

// Importer builds a recording that exists only once it is whole.
type Importer struct {
	store    *Store
	manifest Manifest
	draft    *draft
}

// Import begins a stopped recording at the manifest's End. Commit or Abort must follow.
func (s *Store) Import(m Manifest) (*Importer, error) {
	return &Importer{store: s, manifest: m}, m.Check()
}

// Add takes a group in.
func (im *Importer) Add(g *Group) (err error) {
	for m := &im.manifest; g.done < len(g.ends) && err == nil; {
		if im.draft == nil {
			im.draft = im.store.newDraft(m.Name, Segment{Tag: im.store.cfg.Random(), First: m.End, Packed: m.Compress}, m.Place)
		}
		if g.done, err = im.draft.fill(g, m.closesAt()); err == nil && im.draft.full(m.closesAt()) {
			err = im.closeDraft()
		}
	}
	return err
}

func (im *Importer) closeDraft() error {
	m, d := &im.manifest, im.draft
	if im.draft = nil; d == nil {
		return nil
	}
	if d.empty() {
		m.Place = d.Place
		return nil
	}
	err := d.finish(nil)
	m.Segments, m.End, m.Place = append(m.Segments, d.Segment), d.End, d.Place
	m.promote(d.Segment)
	return err
}

// Commit adds the recording to the store.
func (im *Importer) Commit() (r *Recording, err error) {
	if err = im.closeDraft(); err == nil {
		r, err = im.store.Create(im.manifest)
	}
	im.store.dropParts(err, im.manifest.Segments...)
	im.manifest.Segments = nil
	return r, err
}

// Abort removes what has been written. After Commit it does nothing.
func (im *Importer) Abort() {
	if im.draft != nil {
		_ = im.draft.close(context.Canceled) // it returns that cause
	}
	im.store.dropParts(context.Canceled, im.manifest.Segments...)
}
