package packet

import (
	"bytes"
	"reflect"
	"strings"
	"testing"
)

func TestAppend(t *testing.T) {
	for _, c := range []struct {
		write    func([]byte, Version) []byte
		v311, v5 []byte
	}{
		{(&Connack{SessionPresent: true}).Append, whole(0x20, "\x01\x00"), whole(0x20, "\x01\x00\x00")},
		{
			(&Connack{SessionPresent: true, Reason: NotAuthorized, Problem: "no", ServerReference: "s"}).Append,
			whole(0x20, "\x00\x05"), whole(0x20, "\x00\x87", sized("\x1f", field("no"), "\x1c", field("s"))),
		},
		{
			(&Connack{SessionExpiry: new(uint32(0)), ReceiveMaximum: 1, TopicAliasMaximum: 2, MaximumPacketSize: 3, AssignedID: "a"}).Append,
			whole(0x20, "\x00\x00"), whole(0x20, "\x00\x00", sized("\x11\x00\x00\x00\x00\x21\x00\x01\x22\x00\x02\x27\x00\x00\x00\x03\x12", field("a"))),
		},
		{(&Ack{Type: TypePubrel, ID: 258}).Append, whole(0x62, "\x01\x02"), whole(0x62, "\x01\x02")},
		{(&Ack{TypePuback, 1, QuotaExceeded, "full"}).Append, whole(0x40, "\x00\x01"), whole(0x40, "\x00\x01\x97", sized("\x1f", field("full")))},
		{(&Ack{TypePuback, 1, QuotaExceeded, "two\nlines"}).Append, whole(0x40, "\x00\x01"), whole(0x40, "\x00\x01\x97\x00")},
		{
			(&Suback{Type: TypeSuback, ID: 1, Reasons: []Reason{GrantedQoS2, NotAuthorized}}).Append,
			whole(0x90, "\x00\x01\x02\x80"), whole(0x90, "\x00\x01\x00\x02\x87"),
		},
		{(&Suback{Type: TypeUnsuback, ID: 1, Reasons: []Reason{NoSubscriptionExisted}}).Append, whole(0xB0, "\x00\x01"), whole(0xB0, "\x00\x01\x00\x11")},
		{(&Disconnect{Reason: UseAnotherServer, ServerReference: "s"}).Append, nil, whole(0xE0, "\x9c", sized("\x1c", field("s")))},
		{
			(&Publish{Message: Message{Topic: "a", QoS: 2, Retain: true}, Dup: true, ID: 1, Alias: 2, SubscriptionIDs: []uint32{1, 128}}).AppendHead,
			whole(0x3D, field("a"), "\x00\x01"), whole(0x3D, field("a"), "\x00\x01", sized("\x0b\x01\x0b\x80\x01\x23\x00\x02")),
		},
	} {
		for v, want := range map[Version][]byte{V311: c.v311, V5: c.v5} {
			if got := c.write([]byte("before"), v); !bytes.Equal(got, append([]byte("before"), want...)) {
				t.Errorf("level %d: got %q, want %q after what was there", v, got, want)
			}
		}
	}
}

func TestLengthsOfEveryWidthRoundTrip(t *testing.T) {
	for _, edge := range []int{1 << 7, 1 << 14, 1 << 21} {
		for n := edge - 12; n <= edge; n++ {
			sent := Publish{Message: Message{Topic: "a", Payload: make([]byte, n), ContentType: strings.Repeat("c", n%30000)}}
			var got Publish
			if err := got.Decode(append(sent.AppendHead(nil, V5), sent.Payload...), V5); err != nil || got.ContentType != sent.ContentType || !bytes.Equal(got.Payload, sent.Payload) {
				t.Errorf("%d bytes came back as %d and %v", n, len(got.Payload), err)
			}
		}
	}
}

func TestPublishAllocatesNothing(t *testing.T) {
	sent := Publish{ID: 1, Message: Message{
		Topic: "a/é", QoS: 1, Expires: true, ContentType: "c", ResponseTopic: "r", Correlation: []byte("c"), Payload: make([]byte, 200),
	}}
	got, buf := Publish{Alias: 9}, make([]byte, 0, 512)
	allocations := testing.AllocsPerRun(10, func() {
		if err := got.Decode(append(sent.AppendHead(buf, V5), sent.Payload...), V5); err != nil {
			t.Fatal(err)
		}
	})
	if allocations != 0 || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v with %v allocations", got, allocations)
	}
}
