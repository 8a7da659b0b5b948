package table

// Import merges entries into a table that has just been opened. The next Flush
// writes its file even if there are none, since a missing one counts as damage.
func (t *Table) Import(entries []Entry) {
	for _, e := range entries {
		t.Merge(e)
	}
	t.rotten = true
}
