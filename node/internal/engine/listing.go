package engine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/wire"
)

// A status is polled every second, so its size must not follow the number of clients.
const (
	listedOfAProtocol   = 200
	listedLaggards      = 50
	listedSubscriptions = 32 // of one client
	listedFilterBytes   = 256 << 10
	// listedWorkloads is twice what an orchestrator can run.
	listedWorkloads = 1024
)

// workloadName matches the clients that an orchestrator looks for, to see them home.
var workloadName = regexp.MustCompile(`^(publisher|subscriber)-\d+$`)

// listClients counts all the clients, which come oldest first. It lists the workloads,
// the newest of each protocol, and those of the rest that lag most.
func listClients(s *admin.Status, all []admin.Peer) {
	s.ClientCounts = map[string]int{}
	for _, protocol := range admin.Protocols() {
		s.ClientCounts[protocol] = 0
	}
	lags, workloads, taken := make([]uint64, len(all)), 0, map[string]int{}
	var listed, laggards []int
	for i := range slices.Backward(all) {
		peer := &all[i]
		for _, sub := range peer.Subscriptions {
			lags[i] = max(lags[i], sub.Lag)
		}
		s.ClientCounts[cmp.Or(peer.Protocol, admin.Native)]++
		s.Subscribers.Count, s.Subscribers.MaxLag = s.Subscribers.Count+len(peer.Subscriptions), max(s.Subscribers.MaxLag, lags[i])
		switch {
		case peer.Protocol == "" && workloads < listedWorkloads && workloadName.MatchString(peer.Name):
			workloads, listed = workloads+1, append(listed, i)
		case taken[peer.Protocol] < listedOfAProtocol:
			taken[peer.Protocol], listed = taken[peer.Protocol]+1, append(listed, i)
		case lags[i] > 0:
			laggards = append(laggards, i)
		}
	}
	slices.SortFunc(laggards, func(a, b int) int { return cmp.Or(cmp.Compare(lags[b], lags[a]), cmp.Compare(a, b)) })
	listed = append(listed, laggards[:min(len(laggards), listedLaggards)]...)
	slices.Sort(listed)

	s.Clients, s.ClientsOmitted = make([]admin.Peer, len(listed)), len(all)-len(listed)
	roomBytes := listedFilterBytes
	for n, i := range listed {
		s.Clients[n] = abridge(all[i], &roomBytes)
	}
}

// abridge keeps the subscriptions that lag most, and spends room on their text.
func abridge(peer admin.Peer, roomBytes *int) admin.Peer {
	if len(peer.Name) > wire.MaxNameBytes { // an MQTT client id can have 64 KiB
		peer.Name = strings.ToValidUTF8(peer.Name[:wire.MaxNameBytes], "")
	}
	all := peer.Subscriptions
	if len(all) > listedSubscriptions {
		slices.SortStableFunc(all, func(a, b admin.Subscription) int { return cmp.Compare(b.Lag, a.Lag) })
	}
	peer.Subscriptions = []admin.Subscription{}
	for _, sub := range all[:min(len(all), listedSubscriptions)] {
		if size := len(sub.Filter) + len(sub.Durable) + len(sub.Queue); size <= *roomBytes {
			*roomBytes -= size
			peer.Subscriptions = append(peer.Subscriptions, sub)
		}
	}
	peer.SubscriptionsOmitted = len(all) - len(peer.Subscriptions)
	return peer
}
