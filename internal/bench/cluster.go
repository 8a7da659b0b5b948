package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/aether/aether/internal/child"
)

// ClusterSize is how many brokers every product is measured with.
const ClusterSize = 3

const (
	startAttempts = 3
	readyTimeout  = 30 * time.Second
	readyPoll     = 20 * time.Millisecond
	// restartPoll is finer, since that wait is measured.
	restartPoll = 4 * time.Millisecond
)

// Ports are three free loopback ports for one broker.
type Ports struct {
	// Main is for clients. It is free for UDP too.
	Main int
	// Side is for whatever else the broker must listen on.
	Side int
	// Gateway is for clients of another protocol.
	Gateway int
}

// Addr is where clients reach the broker.
func (p Ports) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Main)) }

// Recipe says how to run one product's brokers.
type Recipe struct {
	// Size is the number of brokers. Zero means ClusterSize.
	Size int
	// Command returns the command for broker i, which will run in dir.
	Command func(i int, dir string, ports []Ports) (*exec.Cmd, error)
	// Ready returns nil once broker i is in full service.
	Ready func(ctx context.Context, c *Cluster, i int) error
}

// Cluster is a set of broker processes on loopback. A System may embed it.
type Cluster struct {
	Ports     []Ports
	Processes []*Process

	dir    string
	recipe Recipe
}

// StartCluster starts the brokers under dir and waits until all are ready.
func StartCluster(ctx context.Context, dir string, recipe Recipe) (*Cluster, error) {
	for attempt := 1; ; attempt++ {
		c := &Cluster{dir: filepath.Join(dir, strconv.Itoa(attempt)), recipe: recipe}
		err := c.start(ctx)
		if err == nil {
			return c, nil
		}
		// Another program can take a port between its choice and its use, and
		// the broker then exits. Nothing else is worth a second attempt.
		crashed := crashes(c.Brokers()) != nil
		c.Close()
		if !crashed || attempt == startAttempts || ctx.Err() != nil {
			return nil, err
		}
	}
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.Ports, err = freePorts(cmp.Or(c.recipe.Size, ClusterSize)); err != nil {
		return fmt.Errorf("find free loopback ports: %w", err)
	}
	for i := range c.Ports {
		p, err := c.launch(i)
		if err != nil {
			return err
		}
		c.Processes = append(c.Processes, p)
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for i := range c.Processes {
		if err := c.awaitReady(ctx, i, readyPoll); err != nil {
			return err
		}
	}
	return nil
}

// Dir is where broker i runs and keeps its files.
func (c *Cluster) Dir(i int) string { return filepath.Join(c.dir, strconv.Itoa(i+1)) }

func (c *Cluster) launch(i int) (*Process, error) {
	if err := os.MkdirAll(c.Dir(i), 0o700); err != nil {
		return nil, err
	}
	cmd, err := c.recipe.Command(i, c.Dir(i), c.Ports)
	if err != nil {
		return nil, err
	}
	cmd.Dir = c.Dir(i)
	p, err := child.Start(fmt.Sprintf("broker %d", i+1), cmd)
	if err != nil {
		return nil, err
	}
	return &Process{p}, nil
}

// Restart kills broker i and, where the platform can, drops its files from the page
// cache as a reboot would. It starts it again, and once that is ready returns when it began.
func (c *Cluster) Restart(ctx context.Context, i int) (began time.Time, err error) {
	if err := c.Processes[i].Kill(); err != nil {
		return began, err
	}
	c.Processes[i].Wait()
	if err := Evict(c.Dir(i)); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return began, err
	}
	began = time.Now()
	p, err := c.launch(i)
	if err != nil {
		return began, err
	}
	c.Processes[i] = p
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return began, c.awaitReady(ctx, i, restartPoll)
}

func (c *Cluster) awaitReady(ctx context.Context, i int, poll time.Duration) error {
	for {
		notReady := c.recipe.Ready(ctx, c, i)
		if err := crashes(c.Brokers()); err != nil || notReady == nil {
			return err
		}
		if Sleep(ctx, poll) != nil {
			return fmt.Errorf("broker %d was not ready in %s: %w", i+1, readyTimeout, notReady)
		}
	}
}

// Brokers returns the processes.
func (c *Cluster) Brokers() []Broker {
	brokers := make([]Broker, len(c.Processes))
	for i, p := range c.Processes {
		brokers[i] = p
	}
	return brokers
}

// Close kills the processes, whose data nobody needs, and waits for their end.
func (c *Cluster) Close() {
	for _, p := range c.Processes {
		_ = p.Kill() // fails only when it has already ended
	}
	for _, p := range c.Processes {
		p.Wait()
	}
}

// freePorts holds each port until it has them all, so that they differ.
func freePorts(brokers int) ([]Ports, error) {
	var held []io.Closer
	defer func() {
		for _, socket := range held {
			_ = socket.Close()
		}
	}()
	var free []int
	for len(free) < 3*brokers {
		stream, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		held = append(held, stream)
		port := stream.Addr().(*net.TCPAddr).Port
		packets, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		if err == nil {
			held, free = append(held, packets), append(free, port)
		} else if len(held) > 100 {
			return nil, err
		}
	}
	ports := make([]Ports, brokers)
	for i := range ports {
		ports[i] = Ports{Main: free[3*i], Side: free[3*i+1], Gateway: free[3*i+2]}
	}
	return ports, nil
}
