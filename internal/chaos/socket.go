package chaos

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// canProxy says whether there are loopback addresses to spare, and a /proc that
// tells whose a connection is.
const canProxy = runtime.GOOS == "linux"

// findSocket returns the name under which the dialling end of an IPv4 connection
// appears among its process's files.
func findSocket(source, target netip.AddrPort) (name string, found bool) {
	const inodeField = 9
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return "", false
	}
	defer table.Close()
	ends := procAddress(source) + " " + procAddress(target)
	for rows := bufio.NewScanner(table); rows.Scan(); {
		if row := rows.Text(); strings.Contains(row, ends) {
			fields := strings.Fields(row)
			return "socket:[" + fields[inodeField] + "]", true
		}
	}
	return "", false
}

func procAddress(a netip.AddrPort) string {
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(a.Addr().AsSlice()), a.Port())
}

func hasSocket(pid int, name string) bool {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	for _, file := range files {
		if target, _ := os.Readlink(file); target == name {
			return true
		}
	}
	return false
}
