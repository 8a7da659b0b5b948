package broker

import (
	"slices"
	"strconv"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/histogram"
	"github.com/aether/aether/internal/metrics"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
)

// report answers a scrape, with figures that are all from one step, but for the archive's.
func (b *Broker) report(out metrics.Scrape) {
	var f engine.Figures
	b.loop.Do(func() { f = b.engine.Figures() })
	reportMesh(out, &f)
	reportPeers(out, f.Members)
	reportMessages(out, &f.Status)
	if free, known := disk.FreeBytes(b.cfg.DataDir); known && b.cfg.Storage == Disk {
		out.Gauge("aether_broker_disk_free_bytes", "Room left on the disk of the data directory.", float64(free))
	}
	reportReaders(out, &f)
	reportArchive(out, b.archive.Status())
	if b.addTailnet(&f.Status); f.Tailnet != nil {
		out.Tailnet(f.Tailnet)
		for _, path := range []string{admin.PathLAN, admin.PathDirect, admin.PathRelayed} {
			others := slices.DeleteFunc(slices.Clone(f.Members), func(m admin.Member) bool { return m.Path != path })
			out.Gauge("aether_broker_tailnet_links", "Open links, by the way that they run.", float64(len(others)), metrics.Label{Name: "path", Value: path})
		}
	}
}

func reportMesh(out metrics.Scrape, f *engine.Figures) {
	out.Flag("aether_broker_ready", "1 once the broker has joined and caught up, unless it drains or its disk has a fault.", f.Health.Ready)
	for _, status := range engine.HealthStatuses {
		out.Flag("aether_broker_health", "1 for the broker's present health, and 0 for the others.",
			f.Health.Status == status, metrics.Label{Name: "status", Value: string(status)})
	}
	out.Flag("aether_broker_acks_waiting", "1 while too few brokers are in reach to ack at the default level.", f.Health.AcksWait != "")
	out.Gauge("aether_broker_clients", "Connected clients.", float64(len(f.Clients)+f.ClientsOmitted))
	for _, protocol := range admin.Protocols() {
		out.Gauge("aether_broker_connections", "Connected clients, by their protocol.", float64(f.ClientCounts[protocol]), metrics.Label{Name: "protocol", Value: protocol})
	}
	out.Gauge("aether_broker_links", "Open links to other brokers.", float64(f.PeerCount))
	out.Gauge("aether_broker_roster_members", "Brokers on the roster, in reach or not.", float64(len(f.Members)))
	if f.LatestSnapshot != nil {
		out.Gauge("aether_broker_snapshot_age_seconds", "Time since the broker last stored a snapshot round.", f.LatestSnapshot.AgeSeconds)
	}
}

func reportPeers(out metrics.Scrape, members []admin.Member) {
	for _, m := range members {
		if m.Self {
			continue
		}
		// A replacement has the id, and often the host, of a broker that may still be on the roster.
		peer := []metrics.Label{{Name: "peer", Value: "broker-" + strconv.Itoa(m.BrokerID)}, {Name: "peer_host", Value: m.HostID}, {Name: "peer_incarnation", Value: m.Incarnation}}
		out.Flag("aether_broker_peer_linked", "1 while the link to a broker of the roster is open.", m.Linked, peer...)
		out.Counter("aether_broker_link_breaks_total", "Links that were lost and came back while both brokers ran on.", m.LinkBreaks, peer...)
	}
}

func reportMessages(out metrics.Scrape, s *admin.Status) {
	out.Counter("aether_broker_messages_received_total", "Distinct messages taken in, from clients and peers.", s.MessagesProcessed)
	out.Histogram("aether_broker_ack_latency_seconds", "Time from a batch's arrival to its ack.", histogram.Report(s.AckLatency))
	out.Gauge("aether_broker_behind_messages", "Messages that the broker waits to get from its peers.", float64(s.Behind))
	for kind, batches := range map[string]uint64{"pushed": s.Gossip.Pushed, "repaired": s.Gossip.Repaired, "duplicate": s.Gossip.Duplicates} {
		out.Counter("aether_broker_gossip_batches_total", "Batches from peers. A duplicate also counts as pushed or repaired.",
			batches, metrics.Label{Name: "kind", Value: kind})
	}
	out.Gauge("aether_broker_journal_bytes", "Size of the journal.", float64(s.Journal.Bytes))
	out.Gauge("aether_broker_journal_retention_bytes", "Size beyond which retention drops the oldest messages.", float64(s.Journal.RetentionBytes))
	out.Gauge("aether_broker_journal_messages", "Messages in the journal.", float64(s.SeenMessageIDs))
	out.Counter("aether_broker_journal_damaged_messages_total", "Messages whose copy in the journal was found damaged.", s.Journal.DamagedMessages)
	out.Counter("aether_broker_scrub_passes_total", "Finished passes of the scrub.", s.Journal.ScrubPasses)
}

func reportReaders(out metrics.Scrape, f *engine.Figures) {
	var durableLag uint64
	for _, d := range f.Durables {
		durableLag = max(durableLag, d.Lag)
	}
	out.Counter("aether_broker_messages_delivered_total", "Messages sent to subscriptions.", f.MessagesDelivered)
	out.Gauge("aether_broker_subscription_lag_messages", "The largest lag of a subscription on this broker.", float64(f.Subscribers.MaxLag))
	out.Gauge("aether_broker_durable_lag_messages", "The most messages past a durable subscription's last commit.", float64(durableLag))
	for _, reason := range []wire.GapReason{wire.GapRetention, wire.GapLost, wire.GapExpired} {
		out.Counter("aether_broker_gaps_total", "Gaps reported to subscriptions.", f.Gaps[reason], metrics.Label{Name: "reason", Value: string(reason)})
	}
}

func reportArchive(out metrics.Scrape, s admin.ArchiveStatus) {
	out.Gauge("aether_broker_recordings", "Recordings whose home it is.", float64(s.Recordings))
	out.Gauge("aether_broker_recording_bytes", "Their size.", float64(s.Bytes))
	out.Gauge("aether_broker_recording_lag_messages", "The largest lag of one.", float64(s.Lag))
	out.Gauge("aether_broker_recordings_troubled", "Those that cannot be written, copied to or moved.", float64(s.Troubled))
	out.Gauge("aether_broker_recording_replicas_behind", "Their replicas and copies that should follow, and do not.", float64(s.ReplicasBehind))
	out.Gauge("aether_broker_recordings_unavailable", "Recordings of the mesh whose home it cannot reach.", float64(s.Unavailable))
}
