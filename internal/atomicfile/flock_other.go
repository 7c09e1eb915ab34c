//go:build !unix || aix || solaris

package atomicfile

import "os"

func tryLock(*os.File) error { return nil }
