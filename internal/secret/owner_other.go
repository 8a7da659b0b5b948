//go:build !unix

package secret

import "os"

func keepOwner(*os.File, string) {}
