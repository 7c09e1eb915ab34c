//go:build linux

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/realhw/vm"
)

// These chores run only in the rig's guest.

const mountPoint = "/tmp"

// useDisk works on the file system of the first drive, through the kernel's nvme driver.
func useDisk([]string) error {
	disk, err := diskOf(0)
	if err != nil {
		return err
	}
	return useFileSystem("/dev/" + filepath.Base(disk))
}

// useExport starts doorbell with the arguments after the block size, works on the file system
// of its export through the kernel's NBD client, gives it a Ctrl-C and exits as it does.
func useExport(args []string) error {
	blockBytes, err := strconv.Atoi(args[0])
	server := exec.Command("/init", args[1:]...)
	server.Stdout = os.Stdout
	progress, pipeErr := server.StderrPipe()
	if err = errors.Join(err, pipeErr, server.Start()); err != nil {
		return err
	}
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if fmt.Fprintln(os.Stderr, lines.Text()); strings.Contains(lines.Text(), "serving") {
			err = errors.Join(withNBDDevice(filepath.Join(vm.InputFolder, "doorbell.sock"), blockBytes, useFileSystem), server.Process.Signal(os.Interrupt))
		}
	}
	if _ = server.Wait(); err == nil {
		os.Exit(server.ProcessState.ExitCode())
	}
	return err
}

func withNBDDevice(socket string, blockBytes int, use func(node string) error) error {
	const (
		node                                            = "/dev/nbd0"
		setSocket, setBlockBytes, setBytes, doIt        = 0xab00, 0xab01, 0xab02, 0xab03
		disconnect, setFlags, flagsFlushFUATrimAndZeros = 0xab08, 0xab0a, 0x6d
	)
	conn, err := nbdtest.Dial(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	file, fileErr := conn.Conn.(*net.UnixConn).File()
	device, openErr := unix.Open(node, unix.O_RDWR, 0)
	if err = errors.Join(fileErr, openErr); err != nil {
		return err
	}
	defer file.Close()
	for _, setting := range [][2]int{{setBlockBytes, blockBytes}, {setBytes, int(conn.SizeBytes)}, {setFlags, flagsFlushFUATrimAndZeros}, {setSocket, int(file.Fd())}} {
		if err := unix.IoctlSetInt(device, uint(setting[0]), setting[1]); err != nil {
			return fmt.Errorf("ioctl %#x: %w", setting[0], err)
		}
	}
	ended := make(chan error, 1)
	go func() {
		// Any signal, such as the runtime's own, would end the call and the connection.
		runtime.LockOSThread()
		all := unix.Sigset_t{Val: [16]uint64{math.MaxUint64}}
		ended <- errors.Join(unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil), unix.IoctlSetInt(device, doIt, 0))
	}()
	for size := []byte("0\n"); string(size) == "0\n" && len(ended) == 0; time.Sleep(10 * time.Millisecond) {
		size, _ = os.ReadFile("/sys/block/nbd0/size")
	}
	return errors.Join(use(node), unix.IoctlSetInt(device, disconnect, 0), <-ended)
}

// useFileSystem makes, syncs, renames and removes files, trims, mounts again and compares.
func useFileSystem(node string) error {
	const files = 120
	name := func(i int) string { return fmt.Sprintf("%s/%d/%d", mountPoint, i%7, i) }
	contents := func(i int) []byte {
		data := make([]byte, 1+i*i*13)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		return data
	}
	mounted := func(work func(i int) error, last func() error) (err error) {
		if err := unix.Mount(node, mountPoint, "ext4", 0, ""); err != nil {
			return fmt.Errorf("mount: %w", err)
		}
		fmt.Fprintln(os.Stderr, "mounted")
		for i := 0; i < files && err == nil; i++ {
			err = work(i)
		}
		return errors.Join(err, last(), unix.Unmount(mountPoint, 0))
	}
	err := mounted(func(i int) error {
		err := errors.Join(os.MkdirAll(filepath.Dir(name(i)), 0o700), os.WriteFile(name(i)+".new", contents(i), 0o600), os.Rename(name(i)+".new", name(i)))
		if i%4 == 3 {
			unix.Sync()
			err = errors.Join(err, os.Remove(name(i-3)))
		}
		return err
	}, trimFreeSpace)
	if err != nil {
		return err
	}
	return mounted(func(i int) error {
		if found, err := os.ReadFile(name(i)); i%4 != 0 && !bytes.Equal(found, contents(i)) {
			return errors.Join(fmt.Errorf("%s does not hold what was written", name(i)), err)
		}
		return nil
	}, func() error { return nil })
}

func trimFreeSpace() error {
	const fitrim = 0xc0185879
	root, err := os.Open(mountPoint)
	if err != nil {
		return err
	}
	defer root.Close()
	unix.Sync()
	startLengthAndLeast := [3]uint64{0, math.MaxUint64, 0}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, root.Fd(), fitrim, uintptr(unsafe.Pointer(&startLengthAndLeast))); errno != 0 {
		return fmt.Errorf("trim: %w", errno)
	}
	return nil
}
