package job

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// kernelLog reads the kernel's messages, from the first of the boot.
type kernelLog struct {
	reading sync.Mutex
	file    int
}

func openKernelLog() (*kernelLog, error) {
	file, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return &kernelLog{file: file}, err
}

// drain visits the records that have not been read yet.
func (l *kernelLog) drain(visit func(LogRecord)) {
	l.reading.Lock()
	defer l.reading.Unlock()
	buffer := make([]byte, 8<<10)
	for {
		n, err := unix.Read(l.file, buffer)
		if err == unix.EPIPE {
			continue // some were overwritten, which takes a flood of others
		} else if err != nil {
			return
		}
		// A record is "priority,sequence,microseconds,flags;text", and then lines of details.
		line, _, _ := strings.Cut(string(buffer[:n]), "\n")
		head, text, _ := strings.Cut(line, ";")
		var priority, sequence, microseconds int
		_, _ = fmt.Sscanf(head, "%d,%d,%d", &priority, &sequence, &microseconds) // the kernel's own format
		visit(LogRecord{Level: priority & 7, At: time.Duration(microseconds) * time.Microsecond, Text: text})
	}
}
