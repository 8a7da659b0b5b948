package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

// firstUID is root inside a test host, and nobody of note outside.
const firstUID = 1 << 30

// imageRecipe makes a Debian in $1, from the mirror $2, and gives it to the users
// from $3 on. It has what docs/lab.md asks of a host, and the user lab.
const imageRecipe = `
set -eu
debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,openssh-server,python3,sudo bookworm "$1" "$2"
cd "$1"
chroot . useradd --create-home --password '*' lab
echo 'lab ALL=(ALL) NOPASSWD: ALL' >etc/sudoers.d/lab
echo 'Defaults !fqdn' >etc/sudoers.d/no-dns
printf '%s\n' 'AuthorizedKeysFile /etc/ssh/lab.pub' 'StrictModes no' 'UsePAM no' >etc/ssh/sshd_config.d/lab.conf
chroot . systemctl mask systemd-sysctl.service systemd-udevd.service systemd-udev-trigger.service \
	systemd-binfmt.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount \
	systemd-modules-load.service modprobe@.service systemd-timesyncd.service systemd-timedated.service \
	console-getty.service timers.target
rm -rf var/cache/apt/archives/*.deb var/lib/apt/lists/* usr/share/doc usr/share/locale etc/hostname
: | tee etc/machine-id etc/resolv.conf etc/apt/sources.list
systemd-nspawn --quiet --register=no --keep-unit --private-network --console=pipe --directory . \
	--resolv-conf=off --link-journal=no --private-users="$3:65536" --private-users-ownership=chown true
`

// hostImage returns the root file system of a test host. The first call on a
// machine makes it, which takes a minute or two and Debian's mirror.
func hostImage(t *testing.T) string {
	t.Helper()
	needs(t, "debootstrap", "systemd-nspawn", "nsenter", "ip", "ssh", "ssh-keygen")
	if os.Geteuid() != 0 {
		lacks(t, "root, to make test hosts")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	recipe := sha256.Sum256(fmt.Appendf(nil, "%s%d", imageRecipe, firstUID))
	// The image has programs that set their user, so only root may reach it.
	private := filepath.Join(cache, "aether", "testhosts")
	image := filepath.Join(private, fmt.Sprintf("%x", recipe[:6]))
	if err := os.MkdirAll(private, 0o700); err != nil {
		t.Fatal(err)
	}
	lock := flock.New(image + ".lock")
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if _, err := os.Stat(image); err == nil {
		return image
	}
	partial := image + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("sh", "-c", ownMounts+imageRecipe, "sh", partial, debianMirror(t), fmt.Sprint(firstUID))
	confine(t, cmd)
	outputOf(t, cmd)
	if err := os.Rename(partial, image); err != nil {
		t.Fatal(err)
	}
	return image
}

// debianMirror is the one that this machine installs from.
func debianMirror(t *testing.T) string {
	t.Helper()
	needs(t, "apt-get")
	sources := strings.Fields(outputOf(t, exec.Command("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")))
	mirror := firstMirror(t, sources)
	if mirror == "" {
		lacks(t, "a Debian mirror among apt's sources, and apt-get update")
	}
	return mirror
}

// firstMirror follows apt's lists of mirrors, which debootstrap cannot.
func firstMirror(t *testing.T, sources []string) string {
	for _, source := range sources {
		if list, is := strings.CutPrefix(source, "mirror+file:"); is {
			source = firstMirror(t, strings.Fields(fileText(t, filepath.Clean(list))))
		}
		if strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://") {
			return source
		}
	}
	return ""
}

func TestTheMirrorIsFoundInAList(t *testing.T) {
	list := filepath.Join(t.TempDir(), "debian.list")
	putFile(t, list, "# near\nhttps://mirror.example/debian\tpriority:1\n")
	if got := firstMirror(t, []string{"cdrom:disc", "mirror+file:" + list + "/"}); got != "https://mirror.example/debian" {
		t.Errorf("the mirror is %q", got)
	}
}
