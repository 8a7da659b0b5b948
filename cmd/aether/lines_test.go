package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func readLines(r *lineReader) ([]string, error) {
	var all []string
	for {
		lines, err := r.next()
		if err != nil {
			return all, err
		}
		for _, line := range lines {
			all = append(all, string(line))
		}
	}
}

func TestLinesAreTheSameHoweverTheInputArrives(t *testing.T) {
	for _, tc := range []struct {
		input string
		want  []string
		err   string
	}{
		{"", nil, "EOF"},
		{"\n", []string{""}, "EOF"},
		{"a\n\nb", []string{"a", "", "b"}, "EOF"},
		{"a\r\n\r\nb\r\n", []string{"a", "", "b"}, "EOF"},
		{"a\rb\r\r\nc\r", []string{"a\rb\r", "c\r"}, "EOF"},
		{"\x00\xff\n", []string{"\x00\xff"}, "EOF"},
		{"12345\n12345\r\n12345", []string{"12345", "12345", "12345"}, "EOF"},
		{"a\n123456\nb\n", []string{"a"}, "line 2 is too long"},
		{"a\nb\n123456", []string{"a", "b"}, "line 3 is too long"},
		{"123456\r\n", nil, "line 1 is too long"},
	} {
		for name, wrap := range map[string]func(io.Reader) io.Reader{
			"at once":      iotest.DataErrReader,
			"in halves":    iotest.HalfReader,
			"byte by byte": iotest.OneByteReader,
		} {
			got, err := readLines(&lineReader{input: wrap(strings.NewReader(tc.input)), maxLineBytes: 5})
			if !slices.Equal(got, tc.want) || !strings.HasPrefix(err.Error(), tc.err) {
				t.Errorf("%q %s: got %q, %v; want %q, %s", tc.input, name, got, err, tc.want, tc.err)
			}
		}
	}
}

func TestLinesLongerThanOneRead(t *testing.T) {
	want := []string{"a", strings.Repeat("b", 3*readBytes), "", strings.Repeat("c", readBytes), "d"}
	got, err := readLines(&lineReader{input: strings.NewReader(strings.Join(want, "\r\n")), maxLineBytes: 3 * readBytes})
	if !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
		t.Errorf("got %d lines and %v", len(got), err)
	}
}

func TestLineWithNoEndIsRefusedWithoutReadingItAll(t *testing.T) {
	input := strings.NewReader(strings.Repeat("x", 10*readBytes))
	if _, err := (&lineReader{input: input, maxLineBytes: 100}).next(); err == nil || input.Len() < 9*readBytes {
		t.Errorf("got %v with %d bytes unread", err, input.Len())
	}
}

func TestLineCutShortByAReadErrorIsNotReturned(t *testing.T) {
	broken := errors.New("broken")
	got, err := readLines(&lineReader{input: io.MultiReader(strings.NewReader("a\nhalf"), iotest.ErrReader(broken)), maxLineBytes: 5})
	if !slices.Equal(got, []string{"a"}) || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}
