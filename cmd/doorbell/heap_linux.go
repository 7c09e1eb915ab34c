package main

import (
	"runtime"
	"syscall"
)

// preferHugePages asks the kernel to back the next part of the heap with huge pages, which saves a campaign
// most of its page faults. Go has no setting for that, so it allocates the part, advises the kernel, and frees it
// untouched. The advice stays with the addresses. It matters where transparent huge pages are set to "madvise".
func preferHugePages() {
	_ = syscall.Madvise(make([]byte, 128<<20), syscall.MADV_HUGEPAGE) // a kernel without them only runs slower
	runtime.GC()
}
