package docker

import (
	"context"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/network"
)

// ensureNetwork asks each time, since anyone may remove a network that is idle.
func (d *Driver) ensureNetwork(ctx context.Context) error {
	d.networking.Lock()
	defer d.networking.Unlock()
	_, err := d.engine.NetworkInspect(ctx, d.networkName(), network.InspectOptions{})
	if errdefs.IsNotFound(err) {
		_, err = d.engine.NetworkCreate(ctx, d.networkName(), network.CreateOptions{Driver: "bridge", Labels: d.labels()})
	}
	return err
}

// dropIdleNetwork fails quietly: a network that stays is used again.
func (d *Driver) dropIdleNetwork(ctx context.Context) {
	if !d.making.TryLock() {
		return
	}
	defer d.making.Unlock()
	if users, err := d.engine.ContainerList(ctx, container.ListOptions{Filters: d.owned()}); err == nil && len(users) == 0 {
		_ = d.engine.NetworkRemove(ctx, d.networkName())
	}
}
