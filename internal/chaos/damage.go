package chaos

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// spoiler damages a file that is not empty, and says how.
type spoiler func(path string, size int64, random *rand.Rand) (how string, err error)

// spoilOneFile picks by size half of the time, which finds the messages, and
// otherwise by name, which finds the small files that describe them.
func spoilOneFile(dir string, spoil spoiler, random *rand.Rand) (what string, err error) {
	type file struct {
		name string
		size int64
	}
	var files []file
	var total int64
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Size() > 0 {
			files, total = append(files, file{name, info.Size()}), total+info.Size()
		}
		return err
	})
	if err != nil {
		return "", err
	}
	if len(files) == 0 {
		return "", fmt.Errorf("%s holds nothing", dir)
	}
	target := pick(random, files)
	if random.IntN(2) == 0 {
		for i, at := 0, random.Int64N(total); at >= 0; i++ {
			target, at = files[i], at-files[i].size
		}
	}
	how, err := spoil(filepath.Join(dir, target.name), target.size, random)
	return target.name + ", " + how, err
}

func flipBits(path string, size int64, random *rand.Rand) (string, error) {
	const mostFlips = 16
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	flips := 1 + random.IntN(mostFlips)
	for range flips {
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
	}
	return fmt.Sprintf("%d of its %d bits", flips, 8*size), os.WriteFile(path, data, 0o600)
}

func zeroFile(path string, size int64, _ *rand.Rand) (string, error) {
	return fmt.Sprintf("%d bytes", size), os.WriteFile(path, make([]byte, size), 0o600)
}

func truncateFile(path string, size int64, random *rand.Rand) (string, error) {
	left := random.Int64N(size)
	return fmt.Sprintf("from %d bytes to %d", size, left), os.Truncate(path, left)
}

func deleteFile(path string, size int64, _ *rand.Rand) (string, error) {
	return fmt.Sprintf("%d bytes", size), os.Remove(path)
}
