//go:build !(linux || darwin || freebsd)

package doctor

func freeBytes(string) (free int64, known bool) { return 0, false }

func inMemory(string) bool { return false }
