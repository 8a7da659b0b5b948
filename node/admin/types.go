package admin

// Times are Unix seconds and serve only display. Ages come from one process's
// monotonic clock, so they can be trusted on hosts whose clocks disagree.

// Status is the answer to GET /status.
type Status struct {
	Broker      string `json:"broker"` // host:port
	BrokerID    int    `json:"broker_id"`
	Incarnation string `json:"incarnation"`
	MeshID      string `json:"mesh_id"`
	HostID      string `json:"host_id"`
	Host        string `json:"host"`
	Port        int    `json:"port"`
	StatusPort  int    `json:"status_port"`
	// MQTTPort and NATSPort are zero if they are closed.
	MQTTPort int    `json:"mqtt_port,omitempty"`
	NATSPort int    `json:"nats_port,omitempty"`
	PID      int    `json:"pid"`
	Version  string `json:"version"`
	Health   Health `json:"health"`

	Peers     []string `json:"peers"` // addresses of linked brokers
	PeerCount int      `json:"peer_count"`
	Members   []Member `json:"members"`
	// Stranded is true for a broker that has never had a peer, and was told to join
	// others of which none has answered.
	Stranded    bool          `json:"stranded,omitempty"`
	Subscribers Subscribers   `json:"subscribers"`
	Archive     ArchiveStatus `json:"archive"`
	// UsersDigest is equal on brokers that know the same users.
	UsersDigest string `json:"users_digest"`
	// Tailnet is nil for a broker that is on none.
	Tailnet *Tailnet `json:"tailnet,omitempty"`
	// Orchestrators has the host:port of each that memberlist holds to be alive.
	Orchestrators []string `json:"orchestrators,omitempty"`

	// MessagesProcessed counts distinct messages taken in since the process
	// started, from clients and from peers.
	MessagesProcessed uint64 `json:"messages_processed"`
	// MessagesPublished is the sum of all publications' highest sequences. It
	// is the same on every broker that has caught up, so the mesh's true count
	// is the largest of them, never their sum.
	MessagesPublished uint64 `json:"messages_published"`
	MessagesDelivered uint64 `json:"messages_delivered"`
	// MessagesFromClients counts those that its own clients have sent it, by any protocol.
	MessagesFromClients uint64 `json:"messages_from_clients"`
	// SeenMessageIDs counts the messages in the journal.
	SeenMessageIDs uint64  `json:"seen_message_ids"`
	Journal        Journal `json:"journal"`
	Gossip         Gossip  `json:"gossip"`
	UptimeSeconds  float64 `json:"uptime_seconds"`
	// Behind counts the messages that it is waiting to fetch from its peers.
	Behind uint64 `json:"behind"`
	// AckLatency counts batches by the time from their arrival here to their ack.
	AckLatency Histogram `json:"ack_latency"`

	SnapshotState  string          `json:"snapshot_state"` // idle or recording
	LatestSnapshot *LatestSnapshot `json:"latest_snapshot"`
	Recovery       *Recovery       `json:"recovery,omitempty"`

	// ClientCounts has all its clients, by protocol. Clients lists a bounded number of
	// each, and ClientsOmitted counts the rest. The list comes last, being the longest.
	ClientCounts   map[string]int `json:"client_counts"`
	ClientsOmitted int            `json:"clients_omitted"`
	Clients        []Connection   `json:"clients"`
}

// HealthStatus is a broker's health in a word.
type HealthStatus string

// A broker reports the first of these that applies.
const (
	// HealthDiskFault refuses publishes, since it cannot store them.
	HealthDiskFault HealthStatus = "disk_fault"
	// HealthDrained has no clients, and others hold all that it holds.
	HealthDrained HealthStatus = "drained"
	// HealthDraining is on its way there.
	HealthDraining HealthStatus = "draining"
	// HealthJoining is looking for its peers.
	HealthJoining HealthStatus = "joining"
	// HealthCatchingUp is fetching what it missed.
	HealthCatchingUp HealthStatus = "catching_up"
	// HealthAlone has no peer in reach.
	HealthAlone HealthStatus = "alone"
	// HealthDegraded lacks a peer, or the copies that an ack needs.
	HealthDegraded HealthStatus = "degraded"
	// HealthOK is none of those.
	HealthOK HealthStatus = "ok"
)

// Health is the answer to GET /healthz, which is 200 unless the disk has a
// fault, and to GET /readyz, which is 200 when Ready. Otherwise they are 503.
type Health struct {
	Status HealthStatus `json:"status"`
	Ready  bool         `json:"ready"`
	// Detail says in a sentence what is wrong. With the Status ok, it names any link that flaps.
	Detail string `json:"detail,omitempty"`
	// AcksWait says why publishes at the default level get no ack here, if they get none.
	AcksWait string `json:"acks_wait,omitempty"`
	// MovingRecordings counts those that a draining broker is handing over.
	MovingRecordings int `json:"moving_recordings,omitempty"`
	// Tailnet is the State of its login, if it is on a tailnet.
	Tailnet string `json:"tailnet,omitempty"`
}

// StopCheck is the answer to GET /safe-to-stop.
type StopCheck struct {
	// Safe means that other brokers have its messages, can take its clients, and
	// are enough to ack without it.
	Safe bool `json:"safe"`
	// Detail says why not.
	Detail string `json:"detail,omitempty"`
}

// Member is one broker of the roster, as the answering broker sees it.
type Member struct {
	Incarnation string   `json:"incarnation"`
	BrokerID    int      `json:"broker_id"`
	Address     string   `json:"address"`
	Addresses   []string `json:"addresses"`
	StatusPort  int      `json:"status_port"`
	HostID      string   `json:"host_id"`
	Storage     string   `json:"storage"`
	Self        bool     `json:"self"`
	// Linked is true while a link to it is open, and for the broker itself.
	Linked bool `json:"linked"`
	// Alive is memberlist's verdict.
	Alive bool `json:"alive"`
	// Path is how a broker on a tailnet reaches it: lan, direct or relayed.
	Path string `json:"path,omitempty"`
	// MessagesSent counts the messages in all batches sent to it since the link
	// opened, by push or repair.
	MessagesSent uint64 `json:"messages_sent"`
	// DiskFault is true while it is in reach and says that it has one.
	DiskFault bool `json:"disk_fault,omitempty"`
	// LinkBreaks counts the times that the link to it was lost and came back while
	// both brokers ran on. Flapping means 3 or more in the last 10 minutes.
	LinkBreaks uint64 `json:"link_breaks"`
	Flapping   bool   `json:"flapping,omitempty"`
	// LinkProblem says why the last link ended or the last dial failed, while it
	// is not Linked or is Flapping.
	LinkProblem string `json:"link_problem,omitempty"`
}

// Subscribers counts a broker's subscriptions.
type Subscribers struct {
	Count int `json:"count"`
	// MaxLag is the largest Lag of any, listed or not.
	MaxLag uint64 `json:"max_lag"`
}

// Connection is a connected client.
type Connection struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	User string `json:"user,omitempty"`
	// Protocol is "mqtt", "nats" or "http", and empty for a native client.
	Protocol      string         `json:"protocol,omitempty"`
	Publications  int            `json:"publications"`
	Subscriptions []Subscription `json:"subscriptions"`
	// SubscriptionsOmitted counts those that are not listed.
	SubscriptionsOmitted int `json:"subscriptions_omitted,omitempty"`
	// Published and Delivered count the messages from and to it on this connection.
	Published uint64 `json:"published"`
	Delivered uint64 `json:"delivered"`
}

// Subscription is one filter of a client.
type Subscription struct {
	Filter  string `json:"filter"`
	Low     int    `json:"low"`
	High    int    `json:"high"`
	Durable string `json:"durable,omitempty"`
	// Queue names the group in which it is a member, if any.
	Queue string `json:"queue,omitempty"`
	// Multicast is true while the broker's group feeds it.
	Multicast bool `json:"multicast,omitempty"`
	// Lag counts the journal's messages that it has yet to be matched against.
	Lag uint64 `json:"lag"`
}

// Journal describes a broker's log.
type Journal struct {
	Storage        string `json:"storage"`
	Bytes          int64  `json:"bytes"`
	RetentionBytes int64  `json:"retention_bytes"`
	Segments       int    `json:"segments"`
	Publications   int    `json:"publications"`
	// ScrubPasses have finished, and DamagedMessages were found, since the broker started.
	ScrubPasses     uint64 `json:"scrub_passes"`
	DamagedMessages uint64 `json:"damaged_messages"`
}

// Gossip counts the batches that came from peers.
type Gossip struct {
	Pushed     uint64 `json:"pushed_batches"`
	Repaired   uint64 `json:"repaired_batches"`
	Duplicates uint64 `json:"duplicate_batches"`
}

// LatestSnapshot names the last finished round in which a broker took part.
type LatestSnapshot struct {
	SnapshotID string  `json:"snapshot_id"`
	Timestamp  float64 `json:"timestamp"`
	PeerCount  int     `json:"peer_count"`
	AgeSeconds float64 `json:"age_seconds"`
}

// Round is a finished Chandy-Lamport round: the answer to POST /snapshots.
type Round struct {
	SnapshotID        string        `json:"snapshot_id"`
	InitiatorBrokerID int           `json:"initiator_broker_id"`
	Timestamp         float64       `json:"timestamp"`
	Consistent        bool          `json:"consistent"`
	InFlightBatches   uint64        `json:"in_flight_batches"`
	Members           []RoundMember `json:"members"`
}

// RoundMember says where one broker's part of a round is stored.
type RoundMember struct {
	Incarnation string   `json:"incarnation"`
	BrokerID    int      `json:"broker_id"`
	Address     string   `json:"address"`
	Checksum    uint32   `json:"checksum"`
	Holders     []string `json:"holders"` // addresses of the peers that keep a copy
}

// Snapshot is one broker's part of a round.
type Snapshot struct {
	SnapshotID    string  `json:"snapshot_id"`
	BrokerAddress string  `json:"broker_address"`
	BrokerID      int     `json:"broker_id"`
	Incarnation   string  `json:"incarnation"`
	Timestamp     float64 `json:"timestamp"`
	// AgeSeconds is nil when the holder has restarted since the round.
	AgeSeconds  *float64 `json:"age_seconds"`
	PeerBrokers []string `json:"peer_brokers"`
	// RemoteSubscribers is keyed by the client's name, or its id if it has none.
	RemoteSubscribers map[string][]Subscription `json:"remote_subscribers"`
	// SeenMessageIDs holds id ranges, written publication:first-last.
	SeenMessageIDs   []string  `json:"seen_message_ids"`
	SeenMessageCount uint64    `json:"seen_message_count"`
	Channels         []Channel `json:"channels"`
	Round            Round     `json:"round"`
	// Part is the stored form, from which VerifyRound checks everything again.
	Part []byte `json:"part"`
}

// Channel counts the batch frames on one link at the cut, from one end.
type Channel struct {
	Peer     string `json:"peer"` // incarnation
	Sent     uint64 `json:"sent"`
	Received uint64 `json:"received"`
	InFlight uint64 `json:"in_flight"`
	// InFlightIDs holds id ranges, written publication:first-last.
	InFlightIDs []string `json:"in_flight_ids"`
	// MarkerSeconds is how long after this broker's cut the peer's marker came.
	// It is 0 for the marker that caused the cut.
	MarkerSeconds float64 `json:"marker_seconds"`
	// ArrivalSeconds is the same for the first 16 batches in flight.
	ArrivalSeconds []float64 `json:"arrival_seconds"`
}

// Recovery is the answer to POST /recover, and stays current in Status.
type Recovery struct {
	Status     string `json:"status"` // recovered
	SnapshotID string `json:"snapshot_id"`
	// Subscribers counts the registrations that the snapshot held.
	Subscribers int `json:"subscribers"`
	// Shortfall counts the snapshot's messages that the broker does not hold
	// and that retention has not dropped. It is final once Finished.
	Shortfall uint64 `json:"shortfall"`
	// Finished is true once the broker has caught up and invited the
	// subscribers home.
	Finished bool `json:"finished"`
}

// Durable is a named subscription whose cursor the mesh keeps.
type Durable struct {
	Name string `json:"name"`
	// Owner is the user who made it, and empty in a mesh with no key.
	Owner  string `json:"owner,omitempty"`
	Filter string `json:"filter"`
	Low    int    `json:"low"`
	High   int    `json:"high"`
	// Lag counts messages past its last commit, in publications that may match.
	Lag uint64 `json:"lag"`
}
