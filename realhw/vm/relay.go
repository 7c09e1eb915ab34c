//go:build linux

package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// relay is the guest's end of the channel. One goroutine does all the sending,
// which is what keeps a cut behind the output that came before it.
type relay struct {
	frameWriter
	// These are the FIFOs of RequestCut and ReportProgress, and of the request and the answer of SendFiles.
	cuts, progress, sends, sent int
	chunk                       []byte
}

func newRelay() (*relay, error) {
	ports, err := awaitNodes("/dev/vport*", 1)
	if err != nil {
		return nil, err
	}
	// Opened this way the port blocks, and a write returns once QEMU has it.
	port, err := unix.Open(ports[0], unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", ports[0], err)
	}
	r := &relay{frameWriter: frameWriter{to: os.NewFile(uintptr(port), ports[0])}, chunk: make([]byte, maxFrameBytes)}
	return r, errors.Join(makeFIFO(cutPath, &r.cuts), makeFIFO(progressPath, &r.progress), makeFIFO(sendPath, &r.sends), makeFIFO(sentPath, &r.sent))
}

func makeFIFO(path string, descriptor *int) (err error) {
	if err = unix.Mkfifo(path, 0o666); err == nil {
		*descriptor, err = unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	}
	return err
}

// pipe holds both ends open until the command is over, so it never reads as ended.
type pipe struct{ out, in *os.File }

func (r *relay) run(command Command) (err error) {
	var stdout, stderr, ended pipe
	for _, p := range []*pipe{&stdout, &stderr, &ended} {
		if p.out, p.in, err = os.Pipe(); err != nil {
			return err
		}
		defer p.out.Close()
		defer p.in.Close()
	}
	child := exec.Command(programPath, command.Args...)
	child.Dir, child.Env, child.Stdout, child.Stderr = InputFolder, append(os.Environ(), command.Env...), stdout.in, stderr.in
	if err := errors.Join(r.send(frameStart, nil), child.Start()); err != nil {
		return err
	}
	status := make(chan byte, 1)
	go func() {
		_ = child.Wait() // the status says it all
		status <- exitStatus(child.ProcessState.Sys().(syscall.WaitStatus))
		ended.in.Close()
	}()
	if err := r.forward(int(stdout.out.Fd()), int(stderr.out.Fd()), int(ended.out.Fd())); err != nil {
		return err
	}
	if err := r.sendFiles(); err != nil {
		return err
	}
	return r.send(frameExit, []byte{<-status})
}

func exitStatus(status syscall.WaitStatus) byte {
	if status.Signaled() {
		return byte(128 + status.Signal())
	}
	return byte(status.ExitStatus())
}

// forward relays output, and serves requests, until the command has ended.
func (r *relay) forward(stdout, stderr, ended int) error {
	var watched []unix.PollFd
	for _, descriptor := range []int{ended, r.cuts, r.sends, r.progress, stdout, stderr} {
		watched = append(watched, unix.PollFd{Fd: int32(descriptor), Events: unix.POLLIN})
	}
	for {
		if _, err := unix.Poll(watched, -1); err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		if err := errors.Join(r.drain(stdout, frameStdout), r.drain(stderr, frameStderr), r.drain(r.progress, frameProgress)); err != nil {
			return err
		}
		if watched[1].Revents != 0 {
			if err := r.drain(r.cuts, frameCut); err != nil {
				return err
			}
		}
		if watched[2].Revents != 0 {
			if err := r.answerSend(); err != nil {
				return err
			}
		}
		if watched[0].Revents != 0 {
			return nil
		}
	}
}

// drain sends what the pipe holds now, and not what a busy writer adds meanwhile.
func (r *relay) drain(descriptor int, kind frameKind) error {
	waiting, err := unix.IoctlGetUint32(descriptor, unix.TIOCINQ)
	for left := int(waiting); left > 0 && err == nil; {
		var n int
		if n, err = unix.Read(descriptor, r.chunk[:min(left, len(r.chunk))]); err == nil {
			left, err = left-n, r.send(kind, r.chunk[:n])
		}
	}
	return err
}

func (r *relay) answerSend() error {
	_, err := unix.Read(r.sends, r.chunk[:1])
	if err == nil {
		err = r.sendFiles()
	}
	if err == nil {
		_, err = unix.Write(r.sent, []byte{1})
	}
	return err
}

func (r *relay) sendFiles() error {
	return fs.WalkDir(os.DirFS(OutputFolder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		path := filepath.Join(OutputFolder, name)
		data, err := os.ReadFile(path)
		if err == nil {
			err = r.send(frameFile, []byte(name))
		}
		for chunk := range slices.Chunk(data, maxFrameBytes) {
			if err == nil {
				err = r.send(frameFileData, chunk)
			}
		}
		if err == nil {
			err = r.send(frameFileEnd, nil)
		}
		return errors.Join(err, os.Remove(path))
	})
}
