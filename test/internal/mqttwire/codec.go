package mqttwire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eclipse/paho.golang/packets"
)

// Paho knows only version 5. A packet of 3.1.1 is the same without its reason
// code and its list of properties.

var errUndecodable = errors.New("the server sent a malformed packet")

// Frame puts a fixed header before a body.
func Frame(first byte, body []byte) []byte {
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

func readFrame(in *bufio.Reader) (first byte, body []byte, err error) {
	if first, err = in.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(in)
	if err != nil {
		return 0, nil, err
	}
	body = make([]byte, length)
	_, err = io.ReadFull(in, body)
	return first, body, err
}

// propertiesAt says where version 5 has a packet's properties, or -1 if it may leave them out.
func propertiesAt(first byte, body []byte) int {
	switch first >> 4 {
	case packets.PUBLISH:
		at := 2 + int(binary.BigEndian.Uint16(body))
		if first&0b110 != 0 {
			at += 2
		}
		return at
	case packets.CONNACK, packets.SUBSCRIBE, packets.SUBACK, packets.UNSUBSCRIBE, packets.UNSUBACK:
		return 2
	}
	return -1
}

// Encode returns p in the client's version. In 3.1.1 only a CONNECT may be given
// properties, which are left out.
func (c *Client) Encode(p packets.Packet) []byte {
	c.t.Helper()
	if connect, ok := p.(*packets.Connect); ok && c.version != V5 {
		return olderConnect(connect)
	}
	var encoded bytes.Buffer
	if _, err := p.WriteTo(&encoded); err != nil {
		c.t.Fatal(err)
	}
	if c.version == V5 {
		return encoded.Bytes()
	}
	first, body, _ := readFrame(bufio.NewReaderSize(&encoded, 16)) // it was just written
	switch at, kind := propertiesAt(first, body), first>>4; {
	case at >= 0:
		body = slices.Delete(body, at, at+1)
	case kind == packets.DISCONNECT:
		body = nil
	case kind >= packets.PUBACK && kind <= packets.PUBCOMP:
		body = body[:2]
	}
	return Frame(first, body)
}

func olderConnect(p *packets.Connect) []byte {
	body := binary.BigEndian.AppendUint16(append([]byte("\x00\x04MQTT"), V311, p.PackFlags()), p.KeepAlive)
	add := func(present bool, field []byte) {
		if present {
			body = append(binary.BigEndian.AppendUint16(body, uint16(len(field))), field...)
		}
	}
	add(true, []byte(p.ClientID))
	add(p.WillFlag, []byte(p.WillTopic))
	add(p.WillFlag, p.WillMessage)
	add(p.UsernameFlag, []byte(p.Username))
	add(p.PasswordFlag, p.Password)
	return Frame(packets.CONNECT<<4, body)
}

func decode(first byte, body []byte, version byte) (packets.Packet, error) {
	if version != V5 && first>>4 == packets.DISCONNECT {
		return nil, fmt.Errorf("%w: a server of 3.1.1 has no DISCONNECT", errUndecodable)
	}
	// A server that has not read the version yet refuses in the older form.
	if at := propertiesAt(first, body); at >= 0 && (version != V5 || first>>4 == packets.CONNACK && len(body) == 2) {
		body = slices.Insert(body, at, 0)
	}
	p, err := packets.ReadPacket(bytes.NewReader(Frame(first, body)))
	if err != nil {
		return nil, fmt.Errorf("%w, %#x %q: %w", errUndecodable, first, body, err)
	}
	return p.Content, nil
}
