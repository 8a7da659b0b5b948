package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// switchIP is the test's own address among its hosts.
const switchIP = "10.78.0.254"

// rack is Debian hosts that boot systemd and answer SSH. Each is a container of
// systemd-nspawn in a user namespace, so that its root has no power over this
// machine, and all that it writes is in memory. Their switch is in the test's
// network namespace, which must be one with no route out.
type rack struct {
	t          *testing.T
	image, dir string
}

// testHost is one machine of a rack.
type testHost struct {
	rack     *rack
	name, ip string
	cgroup   string
}

func newRack(t *testing.T, image string) *rack {
	t.Helper()
	r := &rack{t: t, image: image, dir: t.TempDir()}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader("link add name switch address 02:00:00:00:00:01 up type bridge\naddress add " + switchIP + "/24 dev switch\n")
	outputOf(t, ip)
	outputOf(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(r.dir, "id")))
	putFile(t, filepath.Join(r.dir, "known_hosts"), "* "+fileText(t, filepath.Join(image, "etc/ssh/ssh_host_ed25519_key.pub")))
	putFile(t, r.sshConfig(), fmt.Sprintf(`User lab
IdentityFile %[1]s/id
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile %[1]s/known_hosts
BatchMode yes
ControlPath %[1]s/%%h
KexAlgorithms curve25519-sha256
Ciphers aes128-gcm@openssh.com
`, r.dir))
	return r
}

func (r *rack) sshConfig() string { return filepath.Join(r.dir, "ssh_config") }

// boot starts host-1 to host-n, and waits until they are up.
func (r *rack) boot(n int) (hosts []*testHost) {
	r.t.Helper()
	for i := 1; i <= n; i++ {
		hosts = append(hosts, r.powerOn(fmt.Sprint("host-", i), fmt.Sprint("10.78.0.", i)))
	}
	for _, h := range hosts {
		h.plugIn()
	}
	return hosts
}

func (r *rack) powerOn(name, ip string) *testHost {
	r.t.Helper()
	cmd := exec.Command("sh", "-c", ownMounts+overImage, "sh", r.image, "--boot", "--machine", name,
		"--register=no", "--keep-unit", "--console=pipe", "--link-journal=no", "--resolv-conf=off", "--timezone=off",
		fmt.Sprintf("--private-users=%d:65536", firstUID), "--private-users-ownership=off",
		"--drop-capability=CAP_SYS_TIME,CAP_SYS_BOOT,CAP_SYS_MODULE,CAP_SYS_RAWIO,CAP_AUDIT_CONTROL",
		"--network-bridge=switch", "--bind-ro", filepath.Join(r.dir, "id.pub")+":/etc/ssh/lab.pub")
	h := &testHost{rack: r, name: name, ip: ip, cgroup: confine(r.t, cmd)}
	var console bytes.Buffer
	cmd.Stdout, cmd.Stderr = &console, &console
	if err := cmd.Start(); err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() {
		h.cutPower()
		_ = cmd.Wait() // it was killed
		if r.t.Failed() && console.Len() > 0 {
			r.t.Logf("the console of %s:\n%s", name, &console)
		}
	})
	return h
}

func (h *testHost) plugIn() {
	t := h.rack.t
	t.Helper()
	var pids []string
	eventually(t, h.name+" to start systemd", func() bool {
		text, _ := os.ReadFile(filepath.Join(h.cgroup, "payload/init.scope/cgroup.procs")) // not there yet
		pids = strings.Fields(string(text))
		return len(pids) == 1
	})
	eventually(t, h.name+" to take its address", func() bool {
		ip := exec.Command("nsenter", "--net", "--target", pids[0], "ip", "-batch", "-")
		ip.Stdin = strings.NewReader("address replace " + h.ip + "/24 dev host0\nlink set host0 up\n")
		return ip.Run() == nil
	})
	eventually(t, h.name+" to boot", func() bool {
		state, _ := h.try("systemctl is-system-running --wait") // which fails for degraded
		return state == "running" || state == "degraded"
	})
	// Later sessions share this connection, and do without it until it is there.
	master := exec.CommandContext(t.Context(), "ssh", "-F", h.rack.sshConfig(), "-M", "-N", h.ip)
	master.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := master.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = master.Wait() }) // it was killed
}

// cutPower kills every process of the host.
func (h *testHost) cutPower() { putFile(h.rack.t, filepath.Join(h.cgroup, "cgroup.kill"), "1") }

// command runs a line of shell on the host, as a user who may use sudo.
func (h *testHost) command(line string) *exec.Cmd {
	return exec.Command("ssh", "-F", h.rack.sshConfig(), h.ip, line)
}

// try returns what a line printed on standard output.
func (h *testHost) try(line string) (string, error) {
	output, err := h.command(line).Output()
	return strings.TrimSpace(string(output)), err
}

// run requires that a line succeeds.
func (h *testHost) run(t *testing.T, line string) string {
	t.Helper()
	return outputOf(t, h.command(line))
}

// ownMounts starts a script under confine. It shows systemd-nspawn just its own
// cgroup, whatever this machine's layout is, and keeps its files out of /run.
const ownMounts = `mount -t proc none /proc && mount -t tmpfs none /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup &&
mkdir -p /run/systemd && mount -t tmpfs none /run/systemd || exit
export SYSTEMD_NSPAWN_LOCK=0 SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
`

// overImage runs systemd-nspawn on a layer in memory over the image $1.
const overImage = `cd /run/systemd && mkdir upper work root && chown --reference="$1" upper &&
mount -t overlay -o "lowerdir=$1,upperdir=upper,workdir=work" none root && shift &&
exec systemd-nspawn --directory root "$@"`

// confine gives a command its own mounts and pids, and its own cgroup, which it returns.
// The command ends with the test, however that ends.
func confine(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	cgroup, err := os.MkdirTemp(ownCgroup(t), "aether-testhost-") //nolint:usetesting // it is no directory of files
	if err != nil {
		lacks(t, fmt.Sprintf("a cgroup in which to make others (%v)", err))
	}
	dir, err := os.Open(cgroup)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		dir.Close()
		putFile(t, filepath.Join(cgroup, "cgroup.kill"), "1")
		eventually(t, "the end of all processes in "+cgroup, func() bool { return removeCgroup(cgroup) == nil })
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{
		UseCgroupFD: true, CgroupFD: int(dir.Fd()), Pdeathsig: syscall.SIGKILL,
		Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP,
	}
	return cgroup
}

func ownCgroup(t *testing.T) string {
	t.Helper()
	_, path, _ := strings.Cut("\n"+fileText(t, "/proc/self/cgroup"), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		var stat unix.Statfs_t
		if unix.Statfs(root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC {
			return filepath.Join(root, path)
		}
	}
	lacks(t, "cgroup v2")
	return ""
}

func removeCgroup(cgroup string) error {
	var dirs []string
	err := filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

// outputOf requires that a command succeeds, and returns its standard output.
func outputOf(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

func fileText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func putFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
