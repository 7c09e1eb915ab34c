package proxy

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// Interrupter writes message-signalled interrupts into the guest, through QEMU's qtest socket.
type Interrupter struct {
	qemu    io.Writer
	answers *bufio.Reader
}

// NewInterrupter takes our end of that socket.
func NewInterrupter(qemu io.ReadWriter) *Interrupter {
	return &Interrupter{qemu, bufio.NewReader(qemu)}
}

// Send waits for QEMU, so it must not hold up [Serve], for which QEMU may be waiting. A QEMU that has gone is no error.
func (i *Interrupter) Send(address uint64, data uint32) error {
	var line string
	_, err := fmt.Fprintf(i.qemu, "writel %#x %#x\n", address, data)
	if err == nil {
		line, err = i.answers.ReadString('\n')
	}
	switch {
	case isGone(err):
		return nil
	case err == nil && !strings.HasPrefix(line, "OK"):
		return fmt.Errorf("QEMU answered an interrupt with %q", line)
	}
	return err
}
