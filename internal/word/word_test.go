package word

import "testing"

func TestIs(t *testing.T) {
	for text, want := range map[string]bool{
		"a": true, "küche": true, "_9.a": true, "": false, ".a": false, "a b": false, "a-b": false, "küchen": false, "a\xff": false, "a\n": false,
	} {
		if Is(text, 5, ".") != want {
			t.Errorf("%q: got %t", text, !want)
		}
	}
}
