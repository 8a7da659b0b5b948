package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestNoOutputCarriesControlCharacters(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[2Jgone":   `\x1b[2Jgone`,
		"a\r\nb\x7f":    `a\r\nb\x7f`,
		"\u009b2J":      `\u009b2J`,
		"\x9b2J":        `\x9b2J`,
		"\u202eexe.txt": `\u202eexe.txt`,
	} {
		if got := escapeControls(text); got != want {
			t.Errorf("%q is escaped as %s, want %s", text, got, want)
		}
		var out strings.Builder
		if err := newTable(&out, text).Flush(); err != nil || out.String() != `"`+want+"\"\n" {
			t.Errorf("a table has %q as %q (%v)", text, out.String(), err)
		}
	}
	if plain := "\tsaid \"café\" \\ \ufffd"; escapeControls(plain) != plain {
		t.Errorf("%q became %q", plain, escapeControls(plain))
	}

	const text = "\x1b\x7f\u009bé"
	var out strings.Builder
	var back string
	if err := printJSON(&out, text); err != nil || out.String() != `"\u001b\u007f\u009bé"`+"\n" {
		t.Errorf("the JSON is %q (%v)", out.String(), err)
	}
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("it reads back as %q (%v)", back, err)
	}
}
