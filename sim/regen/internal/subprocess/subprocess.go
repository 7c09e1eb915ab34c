// Package subprocess runs a shell command with limits on its time and its output, and kills all
// its processes when it ends or the caller dies. It does not confine the command.
package subprocess

import (
	"context"
	"errors"
	"io"
	"time"
)

// Command is a line for the shell, and its bounds.
type Command struct {
	Line string
	// Env is added to the caller's environment.
	Env   []string
	Stdin io.Reader
	// Output gets stdout and stderr.
	Output         io.Writer
	MaxOutputBytes int64
	Timeout        time.Duration
}

// The errors for a command that passes one of its limits.
var (
	ErrTimeout = errors.New("it ran out of time")
	ErrFlood   = errors.New("it printed too much")
)

// boundedWriter ends the command when its output passes the limit, or cannot be written.
type boundedWriter struct {
	to        io.Writer
	roomBytes int64
	end       context.CancelCauseFunc
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	kept := data[:min(int64(len(data)), w.roomBytes)]
	w.roomBytes -= int64(len(kept))
	if _, err := w.to.Write(kept); err != nil {
		w.end(err)
	} else if len(kept) < len(data) {
		w.end(ErrFlood)
	}
	return len(data), nil
}
