package bench

import (
	"bytes"
	"compress/flate"
	"context"
	"slices"
	"strings"
	"testing"
)

// written returns a history of 300 messages, from two flows, with its payloads.
func written(t *testing.T) (h *History, payloads [][]byte) {
	t.Helper()
	f := &fake{deliver: func(_ uint64, payload []byte, sink *Sink) {
		payloads = append(payloads, payload)
		sink.Deliver(payload)
	}}
	h = NewHistory(DefaultOptions())
	for _, body := range []func(context.Context, Writer) error{
		func(ctx context.Context, w Writer) error { return w.Send(ctx, 290) },
		func(ctx context.Context, w Writer) error { return w.SendSingly(ctx, 10) },
	} {
		if err := h.Write(t.Context(), fakeSystem{f}, body); err != nil {
			t.Fatal(err)
		}
	}
	if h.Count() != 300 || len(payloads) != 300 {
		t.Fatalf("%d messages counted and %d delivered, want 300", h.Count(), len(payloads))
	}
	return h, payloads
}

func TestHistoryIsCheckedAsItIsRead(t *testing.T) {
	h, all := written(t)
	misplaced := slices.Concat(all[7][:sequenceBytes], all[8][sequenceBytes:])
	for want, payloads := range map[string][][]byte{
		"":                            all,
		"299 messages were read back": all[:299],
		"message 7 was lost":          slices.Concat(all[:7], all[8:]),
		"message 7 was repeated":      slices.Concat(all[:8], all[7:]),
		"message 7 arrived damaged":   slices.Concat(all[:7], [][]byte{misplaced}, all[8:]),
	} {
		_, err := h.Read(t.Context(), h.Count(), func(_ context.Context, sink *Sink) error {
			for _, payload := range payloads {
				sink.Deliver(payload)
			}
			return nil
		})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Read = %v, want %q", err, want)
		}
	}
	if right, wrong := h.Check(7, all[7]), h.Check(7, all[8]); right != nil || wrong == nil {
		t.Errorf("Check = %v for the right message, and %v for the next", right, wrong)
	}
}

func TestHistoryCompressesToAboutHalf(t *testing.T) {
	_, payloads := written(t)
	plain := bytes.Join(payloads, nil)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression) // the level is valid
	if _, err := w.Write(plain); err != nil || w.Close() != nil {
		t.Fatal("the payloads could not be compressed")
	}
	if share := float64(packed.Len()) / float64(len(plain)); share < 0.45 || share > 0.65 {
		t.Errorf("the payloads compress to %.2f of their size", share)
	}
}
