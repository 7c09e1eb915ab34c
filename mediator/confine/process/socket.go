//go:build linux && (amd64 || arm64)

package process

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

func socketPair() ([2]int, error) {
	return unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
}

func send(socket int, message []byte, files ...int) error {
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	_, err := retryOnEINTR(func() (int, error) { return unix.SendmsgN(socket, message, rights, nil, unix.MSG_NOSIGNAL) })
	return err
}

// receive returns one message and its descriptors, or [io.EOF].
func receive(socket int) (message []byte, files []int, err error) {
	message, rights := make([]byte, 32), make([]byte, unix.CmsgSpace(4*4))
	var rightsSize, flags int
	size, err := retryOnEINTR(func() (size int, err error) {
		size, rightsSize, flags, _, err = unix.Recvmsg(socket, message, rights, unix.MSG_CMSG_CLOEXEC)
		return size, err
	})
	if err != nil {
		return nil, nil, err
	}
	if size == 0 {
		return nil, nil, io.EOF
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(controls) > 0 {
		files, err = unix.ParseUnixRights(&controls[0])
	}
	if flags&unix.MSG_CTRUNC != 0 {
		closeAll(files...)
		return nil, nil, unix.EMFILE
	}
	return message[:size], files, err
}

// waitReadable waits for the trampoline or its child, which are our own code and so never slow.
func waitReadable(fd int) error {
	// In steps, so that being suspended uses up only one.
	for range 120 {
		count, err := poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, time.Second)
		if count > 0 || err != nil {
			return err
		}
	}
	return errors.New("no answer in two minutes")
}

// receiveInTime is [receive], but does not wait for ever.
func receiveInTime(socket int) (message []byte, files []int, err error) {
	if err := waitReadable(socket); err != nil {
		return nil, nil, err
	}
	return receive(socket)
}

func poll(fds []unix.PollFd, timeout time.Duration) (count int, err error) {
	left := unix.NsecToTimespec(int64(timeout)) // The kernel counts it down.
	return retryOnEINTR(func() (int, error) { return unix.Ppoll(fds, &left, nil) })
}

func retryOnEINTR(try func() (int, error)) (int, error) {
	for {
		if count, err := try(); err != unix.EINTR {
			return count, err
		}
	}
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}
