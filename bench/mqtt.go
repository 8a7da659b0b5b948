package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

// The first bytes of MQTT 3.1.1's packets, and the flags of a PUBLISH.
const (
	mqttConnect   = 0x10
	mqttConnAck   = 0x20
	mqttPublish   = 0x30
	mqttPubAck    = 0x40
	mqttSubscribe = 0x82
	mqttSubAck    = 0x90

	mqttKindMask = 0xf0
	mqttQoSMask  = 0x06
	mqttRetain   = 0x01

	maxPacketID = 1<<16 - 1

	busyBufferBytes = 64 << 10
	idleBufferBytes = 64
)

// mqttConn is as much of an MQTT 3.1.1 client as the benchmark needs. The usual libraries
// spend a system call and several allocations on each message, and would be what is measured.
// This one writes packets in runs, and allocates nothing for them. One goroutine may read
// while another publishes.
type mqttConn struct {
	conn   net.Conn
	in     *bufio.Reader
	body   []byte
	acks   []byte
	out    []byte
	lastID uint16
	// unwatch ends the watch of the context, whose end closes the connection.
	unwatch func() bool
}

// dialMQTT starts a clean session with no keep-alive.
func dialMQTT(ctx context.Context, addr, clientID string, bufferBytes int) (*mqttConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &mqttConn{conn: conn, unwatch: context.AfterFunc(ctx, func() { _ = conn.Close() })}
	c.in = bufio.NewReaderSize(flushFirst{c}, bufferBytes)
	const header = "\x00\x04MQTT\x04\x02\x00\x00"
	c.begin(mqttConnect, len(header)+2+len(clientID))
	c.out = appendString(append(c.out, header...), clientID)
	if err := c.expect(mqttConnAck, 0); err != nil {
		c.Close()
		return nil, fmt.Errorf("connect as %s: %w", clientID, err)
	}
	return c, nil
}

// flushFirst sends the acks of all that was read before it waits for more.
type flushFirst struct{ *mqttConn }

func (c flushFirst) Read(p []byte) (int, error) {
	if len(c.acks) > 0 {
		if _, err := c.conn.Write(c.acks); err != nil {
			return 0, err
		}
		c.acks = c.acks[:0]
	}
	return c.conn.Read(p)
}

func (c *mqttConn) Close() {
	c.unwatch()
	_ = c.conn.Close() // the context may have closed it
}

func appendString(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(s))), s...)
}

// begin queues a fixed header. MQTT's lengths are encoded as Go's unsigned varints are.
func (c *mqttConn) begin(first byte, length int) {
	c.out = binary.AppendUvarint(append(c.out, first), uint64(length))
}

func (c *mqttConn) appendID() {
	c.lastID = c.lastID%maxPacketID + 1
	c.out = binary.BigEndian.AppendUint16(c.out, c.lastID)
}

// publish queues a message until the next flush. Its QoS is 0 or 1.
func (c *mqttConn) publish(topic string, payload []byte, qos, flags byte) {
	c.begin(mqttPublish|qos<<1|flags, 2+len(topic)+2*int(qos)+len(payload))
	if c.out = appendString(c.out, topic); qos > 0 {
		c.appendID()
	}
	c.out = append(c.out, payload...)
}

func (c *mqttConn) flush() error {
	_, err := c.conn.Write(c.out)
	c.out = c.out[:0]
	return err
}

// request queues a SUBSCRIBE.
func (c *mqttConn) request(filter string, qos byte) {
	c.begin(mqttSubscribe, 2+2+len(filter)+1)
	c.appendID()
	c.out = append(appendString(c.out, filter), qos)
}

func (c *mqttConn) subscribe(filter string, qos byte) error {
	c.request(filter, qos)
	return c.expect(mqttSubAck, qos)
}

// expect flushes, and reads an answer that must end in a code.
func (c *mqttConn) expect(kind, code byte) error {
	if err := c.flush(); err != nil {
		return err
	}
	first, body, err := c.read()
	if err == nil && (first != kind || len(body) == 0 || body[len(body)-1] != code) {
		err = fmt.Errorf("the broker answered with packet %#x, %.8x", first, body)
	}
	return err
}

// read returns a packet that lasts until the next.
func (c *mqttConn) read() (first byte, body []byte, err error) {
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, nil, err
	}
	if length >= 1<<28 {
		return 0, nil, errMalformed
	}
	c.body = slices.Grow(c.body[:0], int(length))[:length]
	_, err = io.ReadFull(c.in, c.body)
	return first, c.body, err
}

var errMalformed = errors.New("the broker sent a malformed packet")

// mqttMessage lasts until the next read.
type mqttMessage struct {
	topic, payload []byte
	flags          byte
}

// receive returns the next message, and acknowledges it if it asks for that.
func (c *mqttConn) receive() (mqttMessage, error) {
	first, body, err := c.read()
	if err == nil && first == mqttSubAck { // of a request that nobody waited for
		first, body, err = c.read()
	}
	if err != nil {
		return mqttMessage{}, err
	}
	if first&mqttKindMask != mqttPublish || len(body) < 2 {
		return mqttMessage{}, fmt.Errorf("the broker sent packet %#x in place of a message", first)
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(body))
	idEnd := topicEnd
	if first&mqttQoSMask != 0 {
		idEnd += 2
	}
	if idEnd > len(body) {
		return mqttMessage{}, errMalformed
	}
	if idEnd > topicEnd {
		c.acks = append(append(c.acks, mqttPubAck, 2), body[topicEnd:idEnd]...)
	}
	return mqttMessage{topic: body[2:topicEnd], payload: body[idEnd:], flags: first &^ mqttKindMask}, nil
}

func (c *mqttConn) readAck() error {
	first, _, err := c.read()
	if err == nil && first != mqttPubAck {
		err = fmt.Errorf("the broker sent packet %#x in place of an ack", first)
	}
	return err
}
