package packet

import "math"

const (
	connectReserved   = 0x01
	connectClean      = 0x02
	connectWill       = 0x04
	connectWillQoS    = 0x18
	connectWillRetain = 0x20
	connectPassword   = 0x40
	connectUsername   = 0x80
)

// Will is the message to publish when a client goes without saying so.
type Will struct {
	Message
	Delay uint32 // in seconds
}

// Connect is a CONNECT.
type Connect struct {
	Version           Version // set even if Decode fails, once it has read that far
	ClientID          string
	Username          string
	Password          string // any bytes
	Clean             bool
	KeepAlive         uint16 // in seconds
	SessionExpiry     uint32 // in seconds
	ReceiveMaximum    uint16 // 65535 if absent
	MaximumPacketSize uint32 // 0 if absent
	TopicAliasMaximum uint16
	RequestProblem    bool // true if absent
	RequestResponse   bool
	AuthMethod        string
	Will              *Will
}

// Decode reads a CONNECT of either version.
func (c *Connect) Decode(p []byte) *Error {
	*c = Connect{ReceiveMaximum: math.MaxUint16, RequestProblem: true}
	r := open(p, TypeConnect)
	c.readVersion(&r)
	flags := r.uint8("byte of flags")
	switch {
	case flags&connectReserved != 0:
		r.fail(MalformedPacket, "the reserved flag is set")
	case flags&connectWillQoS == connectWillQoS:
		r.fail(MalformedPacket, "the will's QoS is 3, and must be 0, 1 or 2")
	case flags&connectWill == 0 && flags&(connectWillQoS|connectWillRetain) != 0:
		r.fail(MalformedPacket, "a will's QoS or retain flag is set, and there is no will")
	case c.Version == V311 && flags&(connectUsername|connectPassword) == connectPassword:
		r.fail(MalformedPacket, "in MQTT 3.1.1 a password needs a user name")
	}
	c.Clean = flags&connectClean != 0
	c.KeepAlive = r.uint16("keep alive")
	if c.Version == V5 {
		c.readProperties(&r)
	}
	c.ClientID = r.text("client identifier")
	if flags&connectWill != 0 {
		c.Will = readWill(&r, flags, c.Version)
	}
	if flags&connectUsername != 0 {
		c.Username = r.text("user name")
	}
	if flags&connectPassword != 0 {
		c.Password = r.binaryString("password")
	}
	if r.finish(c.Version) == nil && c.Version == V311 && c.ClientID == "" && !c.Clean {
		r.fail(ClientIdentifierNotValid, "a session that is kept needs a client identifier")
	}
	return r.err
}

func (c *Connect) readVersion(r *reader) {
	name := r.binaryString("protocol name")
	if name != "MQTT" && name != "MQIsdp" {
		r.fail(UnsupportedProtocolVersion, "the protocol name is not MQTT")
	}
	c.Version = Version(r.uint8("protocol level"))
	switch {
	case name == "MQIsdp":
		r.fail(UnsupportedProtocolVersion, "MQTT 3.1 is not supported (use 3.1.1 or 5)")
	case c.Version != V311 && c.Version != V5:
		r.fail(UnsupportedProtocolVersion, "protocol level %d is not supported (use MQTT 3.1.1 or 5)", c.Version)
	}
}

func (c *Connect) readProperties(r *reader) {
	list := r.properties()
	for list.next(r) {
		switch list.id {
		case propSessionExpiry:
			c.SessionExpiry = r.uint32("session expiry interval")
		case propReceiveMaximum:
			if c.ReceiveMaximum = r.uint16("receive maximum"); c.ReceiveMaximum == 0 {
				r.fail(ProtocolError, "the receive maximum is 0")
			}
		case propMaximumPacketSize:
			if c.MaximumPacketSize = r.uint32("maximum packet size"); c.MaximumPacketSize == 0 {
				r.fail(ProtocolError, "the maximum packet size is 0")
			}
		case propTopicAliasMaximum:
			c.TopicAliasMaximum = r.uint16("topic alias maximum")
		case propRequestProblem:
			c.RequestProblem = r.flag("request for problem information")
		case propRequestResponse:
			c.RequestResponse = r.flag("request for response information")
		case propAuthMethod:
			if c.AuthMethod = r.text("authentication method"); c.AuthMethod == "" {
				r.fail(BadAuthenticationMethod, "the authentication method is empty")
			}
		case propAuthData:
			r.bytes("authentication data")
		default:
			r.other(list.id)
		}
	}
	if list.has(propAuthData) && !list.has(propAuthMethod) {
		r.fail(ProtocolError, "there is authentication data and no authentication method")
	}
}

func readWill(r *reader, flags byte, v Version) *Will {
	w := &Will{Message: Message{QoS: flags & connectWillQoS >> 3, Retain: flags&connectWillRetain != 0}}
	if v == V5 {
		for list := r.properties(); list.next(r); {
			if list.id == propWillDelay {
				w.Delay = r.uint32("will delay interval")
			} else {
				w.readProperty(r, list.id)
			}
		}
	}
	w.Topic = r.topic("will's topic", TopicNameInvalid)
	w.Payload = r.bytes("will's payload")
	return w
}

// Connack is a CONNACK. A property that is zero is left out.
type Connack struct {
	SessionPresent    bool
	Reason            Reason
	SessionExpiry     *uint32
	ReceiveMaximum    uint16
	TopicAliasMaximum uint16
	MaximumPacketSize uint32
	AssignedID        string
	Problem           string // the Reason String
	ServerReference   string
}

// Append appends the packet. 3.1.1 gets the return code nearest to the reason.
func (c *Connack) Append(dst []byte, v Version) []byte {
	var flags byte
	if c.SessionPresent && c.Reason == Success {
		flags = 1
	}
	if v != V5 {
		return append(dst, TypeConnack.firstByte(), 2, flags, c.Reason.returnCode())
	}
	dst, body := beginLength(append(dst, TypeConnack.firstByte()))
	dst, list := beginLength(append(dst, flags, byte(c.Reason)))
	if c.SessionExpiry != nil {
		dst = appendUint32Property(dst, propSessionExpiry, *c.SessionExpiry)
	}
	dst = appendUint16Property(dst, propReceiveMaximum, c.ReceiveMaximum)
	dst = appendUint16Property(dst, propTopicAliasMaximum, c.TopicAliasMaximum)
	if c.MaximumPacketSize != 0 {
		dst = appendUint32Property(dst, propMaximumPacketSize, c.MaximumPacketSize)
	}
	dst = appendTextProperty(dst, propAssignedID, c.AssignedID)
	dst = appendProblem(dst, c.Problem)
	dst = appendTextProperty(dst, propServerReference, c.ServerReference)
	return endLength(endLength(dst, list, 0), body, 0)
}

// Disconnect is a DISCONNECT.
type Disconnect struct {
	Reason          Reason
	SessionExpiry   *uint32 // only a client may send it
	Problem         string  // the Reason String
	ServerReference string
}

// Decode reads a DISCONNECT.
func (d *Disconnect) Decode(p []byte, v Version) *Error {
	*d = Disconnect{}
	r := open(p, TypeDisconnect)
	if v == V5 && r.more() {
		d.Reason = r.reason()
	}
	if v == V5 && r.more() {
		for list := r.properties(); list.next(&r); {
			switch list.id {
			case propSessionExpiry:
				d.SessionExpiry = new(r.uint32("session expiry interval"))
			case propReasonString:
				d.Problem = r.text("reason string")
			case propServerReference:
				d.ServerReference = r.text("server reference")
			default:
				r.other(list.id)
			}
		}
	}
	return r.finish(v)
}

// Append appends the packet, or nothing in 3.1.1, where a server only hangs up.
func (d *Disconnect) Append(dst []byte, v Version) []byte {
	if v != V5 {
		return dst
	}
	dst, body := beginLength(append(dst, TypeDisconnect.firstByte()))
	dst, list := beginLength(append(dst, byte(d.Reason)))
	if d.SessionExpiry != nil {
		dst = appendUint32Property(dst, propSessionExpiry, *d.SessionExpiry)
	}
	dst = appendProblem(dst, d.Problem)
	dst = appendTextProperty(dst, propServerReference, d.ServerReference)
	return endLength(endLength(dst, list, 0), body, 0)
}
