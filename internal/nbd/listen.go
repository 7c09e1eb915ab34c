package nbd

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"

	"github.com/doorbell/doorbell/internal/atomicfile"
)

// Listen makes a Unix socket that only its owner may use, and that closing the
// listener removes. It replaces no file.
func Listen(path string) (net.Listener, error) {
	listener, err := listenPrivately(path)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s exists; if it is the socket of a server that was killed, remove it", path)
	case errors.Is(err, syscall.EINVAL):
		return nil, fmt.Errorf("%s is too long for the path of a socket, which takes about 100 bytes", path)
	case err != nil:
		return nil, fmt.Errorf("making the socket %s: %w", path, err)
	}
	return listener, nil
}

// ListenAgain is [Listen], but replaces the socket of a process that is gone.
func ListenAgain(path string) (net.Listener, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Listen(path)
	}
	if info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s exists and is not a socket, so it is left alone", path)
	}
	// Without the lock, the slower of two new servers could remove the socket that the other has just made.
	release, err := atomicfile.Lock(path + ".new")
	if err != nil {
		return nil, fmt.Errorf("replacing the socket %s: %w", path, err)
	}
	defer release()
	// A datagram socket cannot connect to a stream socket, so a live server notices nothing.
	// The error tells whether any process has the socket, even one that does not listen yet.
	probe, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: path})
	switch {
	case err == nil || errors.Is(err, syscall.EPROTOTYPE):
		if err == nil {
			probe.Close()
		}
		return nil, fmt.Errorf("%s is the socket of a server that is running", path)
	case errors.Is(err, syscall.ECONNREFUSED):
		err = os.Remove(path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("replacing the socket %s: %w", path, err)
	}
	return Listen(path)
}

// listenPrivately sets the permissions between bind and listen, when nobody can connect yet.
func listenPrivately(path string) (net.Listener, error) {
	if path == "" || path[0] == '@' || path[0] == 0 {
		return nil, errors.New("an abstract socket has no permissions")
	}
	syscall.ForkLock.RLock()
	descriptor, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(descriptor)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(descriptor), path)
	defer file.Close()
	if err := syscall.Bind(descriptor, &syscall.SockaddrUnix{Name: path}); err != nil {
		return nil, err
	}
	var listener net.Listener
	if err = os.Chmod(path, 0o600); err == nil {
		err = syscall.Listen(descriptor, syscall.SOMAXCONN)
	}
	if err == nil {
		listener, err = net.FileListener(file)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(true)
	return listener, nil
}

// URI is how NBD clients name the export on a listener.
func URI(listener net.Listener) string {
	address := listener.Addr()
	if address.Network() != "unix" {
		return "nbd://" + address.String()
	}
	// Not every client reads a plus sign as a space.
	escaped := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(address.String()))
	return "nbd+unix:///?socket=" + escaped
}
