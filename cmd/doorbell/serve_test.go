//go:build unix

package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/serve"
)

// server is doorbell serve as a process, in a folder of its own.
type server struct {
	*testing.T
	process     *exec.Cmd
	folder, uri string
	stdout      bytes.Buffer
	stderr      *bufio.Scanner
}

// startServer takes flags, and then any paths that are relative to the test's own folder.
func startServer(t *testing.T, flags string, paths ...string) *server {
	folder, err := os.MkdirTemp("", "serve") // short enough for a socket
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(folder)) })
	weak, err := fs.ReadFile(corpus.FS(), "specs/iommu-only.spec")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "iommu-only.spec"), weak, 0o600))

	s := &server{T: t, folder: folder, process: exec.CommandContext(t.Context(), "doorbell", strings.Fields("serve "+flags)...)}
	for _, path := range paths {
		absolute, err := filepath.Abs(path)
		require.NoError(t, err)
		s.process.Args = append(s.process.Args, absolute)
	}
	s.process.Dir, s.process.Stdout = folder, &s.stdout
	stderr, err := s.process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, s.process.Start())
	s.stderr = bufio.NewScanner(stderr)
	_, s.uri, _ = strings.Cut(s.await("serving"), " at ")
	return s
}

// await returns the next line of progress with the cue.
func (s *server) await(cue string) string {
	for s.stderr.Scan() {
		if s.Log(s.stderr.Text()); strings.Contains(s.stderr.Text(), cue) {
			return s.stderr.Text()
		}
	}
	require.FailNow(s, "the server ended without saying "+cue)
	return ""
}

func (s *server) socket() string { return filepath.Join(s.folder, "doorbell.sock") }

// run runs a program in the server's folder, with the export in place of the word URI.
func (s *server) run(line string) (output string, err error) {
	args := strings.Fields(strings.ReplaceAll(line, "URI", s.uri))
	cmd := exec.CommandContext(s.Context(), testenv.NeedProgram(s, args[0]), args[1:]...)
	cmd.Dir = s.folder
	said, err := cmd.CombinedOutput()
	return string(said), err
}

func (s *server) mustRun(line string) string {
	s.Helper()
	output, err := s.run(line)
	require.NoError(s, err, "%s\n%s", line, output)
	return output
}

// interrupt gives it a Ctrl-C, and returns what it printed.
func (s *server) interrupt(want exitStatus) string {
	require.NoError(s, s.process.Process.Signal(os.Interrupt))
	for s.stderr.Scan() {
		s.Log(s.stderr.Text())
	}
	_ = s.process.Wait() // the status says it all
	require.EqualValues(s, want, s.process.ProcessState.ExitCode(), s.stdout.String())
	assert.NoFileExists(s, s.socket())
	return s.stdout.String()
}

func (s *server) summary(want exitStatus) (summary serve.Summary) {
	require.NoError(s, json.Unmarshal([]byte(s.interrupt(want)), &summary))
	return summary
}

// writeImage makes a file of noise with holes in it.
func (s *server) writeImage(name string, sizeBytes int) []byte {
	image := make([]byte, sizeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	for at := 0; at < sizeBytes; at += 512 << 10 {
		clear(image[at+128<<10:][:256<<10])
	}
	require.NoError(s, os.WriteFile(filepath.Join(s.folder, name), image, 0o600))
	return image
}

const (
	// Both have the move that sends a write one block up.
	byzantine  = "--json --moves all,rare-trigger=1 --odds 1"
	unmediated = "--json --moves rare-trigger=1 --odds 2 --spec iommu-only.spec"
)

// outsideClients each store data and compare it with what comes back. They return what shows a difference, if there is one.
var outsideClients = map[string]struct {
	use        func(*server) (difference string)
	operations []string
}{
	"fio": {func(s *server) string {
		output, err := s.run("fio --ioengine=nbd --uri=URI --name=trim --rw=randtrim --bs=64k --size=1m " +
			"--name=verify --stonewall --numjobs=2 --offset_increment=3m --size=3m --rw=randwrite --bsrange=4k-160k --iodepth=16 --fsync=8 --verify=crc32c")
		if err == nil {
			return ""
		}
		require.Regexp(s, `verify: bad|verify failed`, output)
		return output
	}, []string{"read", "write", "flush", "discard"}},

	"qemu-img": {func(s *server) string {
		s.writeImage("in", 6<<20)
		s.mustRun("qemu-img convert -n -W -m 8 -t writethrough -f raw -O raw in URI")
		output, err := s.run("qemu-img compare -f raw -F raw in URI")
		if err == nil {
			return ""
		}
		require.Contains(s, output, "Content mismatch")
		return output
	}, []string{"read", "write", "write-zeroes"}},

	"nbdcopy": {func(s *server) string {
		image := s.writeImage("in", 6<<20)
		s.mustRun("nbdcopy --flush --connections=2 --threads=2 --request-size=65536 in URI")
		s.mustRun("nbdcopy URI out")
		back, err := os.ReadFile(filepath.Join(s.folder, "out"))
		require.NoError(s, err)
		if bytes.Equal(image, back[:len(image)]) {
			return ""
		}
		return "the copies differ"
	}, []string{"read", "write", "flush", "write-zeroes"}},
}

func TestServeOutsideClients(t *testing.T) {
	for name, client := range outsideClients {
		for _, blockBytes := range testenv.Scale([]string{"512"}, []string{"512", "4096"}) {
			export := " --size 8MiB --block-bytes " + blockBytes
			t.Run(name+" has whole data under a Byzantine driver, in blocks of "+blockBytes, func(t *testing.T) {
				testenv.NeedProgram(t, name)
				s := startServer(t, byzantine+export)
				assert.Empty(t, client.use(s))
				summary := s.summary(exitPass)
				assert.Zero(t, summary.Failed+summary.Refused+summary.Dropped)
				assert.Greater(t, len(summary.Strikes), 10)
				for _, operation := range client.operations {
					assert.Positive(t, summary.Operations[operation], operation)
				}
			})
			t.Run(name+" sees corruption under the IOMMU alone, in blocks of "+blockBytes, func(t *testing.T) {
				testenv.NeedProgram(t, name)
				s := startServer(t, unmediated+export)
				assert.NotEmpty(t, client.use(s))
				summary := s.summary(exitViolation)
				assert.Zero(t, summary.Failed, "the damage is silent")
				assert.Equal(t, serve.Violated, summary.Checks[check.Refinement])
				assert.Equal(t, serve.Violated, summary.Checks[serve.Contents])
			})
		}
	}
}

func TestServeAdvertisesOnLoopback(t *testing.T) {
	testenv.NeedProgram(t, "nbdinfo")
	s := startServer(t, "--tcp 127.0.0.1:0 --size 4MiB --block-bytes 4096 --driver elevator")
	assert.NoFileExists(t, s.socket())
	info := s.mustRun("nbdinfo URI")
	for _, line := range []string{
		"export-size: 4194304", "can_flush: true", "can_fua: true", "can_trim: true", "can_zero: true", "can_multi_conn: true",
		"block_size_minimum: 4096", "block_size_preferred: 4096", "block_size_maximum: 33554432",
	} {
		assert.Contains(t, info, line)
	}
	assert.Regexp(t, `(?s)\nnot-run +durability, linearizability, order\n.*PASS: \d+ requests?\n$`, s.interrupt(exitPass))
}

func TestServeOutlivesBadClients(t *testing.T) {
	s := startServer(t, "--json --size 64MiB")
	info, err := os.Stat(s.socket())
	require.NoError(t, err)
	assert.Equal(t, fs.ModeSocket|0o600, info.Mode())
	ask := func(command uint16, offset uint64, length uint32) net.Conn {
		conn, err := nbdtest.Dial(s.socket())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		request := binary.BigEndian.AppendUint64([]byte{0x25, 0x60, 0x95, 0x13, 0, 0, 0, byte(command), 15: 0}, offset)
		_, err = conn.Write(binary.BigEndian.AppendUint32(request, length))
		require.NoError(t, err)
		return conn
	}
	status := func(conn net.Conn) byte {
		reply := make([]byte, 16)
		_, err := io.ReadFull(conn, reply)
		require.NoError(t, err)
		return reply[7]
	}
	const read, write, zero, invalid, noSpace = 0, 1, 6, 22, 28

	require.NoError(t, ask(read, 0, 8<<20).Close())
	s.await("lost a client")
	require.NoError(t, ask(write, 0, 512).Close())
	s.await("lost a client")
	assert.EqualValues(t, invalid, status(ask(read, 1, 512)))
	assert.EqualValues(t, invalid, status(ask(read, 64<<20, 512)))
	assert.EqualValues(t, noSpace, status(ask(zero, 64<<20-512, 1024)))
	assert.Zero(t, status(ask(read, 0, 8<<20)), "this one never takes its data")
	assert.Zero(t, status(ask(read, 0, 512)))

	summary := s.summary(exitPass)
	assert.Equal(t, sim.Pass, summary.Verdict)
	assert.Equal(t, []uint64{7, 2, 3, 3}, []uint64{summary.Clients, summary.Dropped, summary.Refused, summary.Requests})
}

func TestServeWithNoClientIsNoPass(t *testing.T) {
	assert.Contains(t, startServer(t, "").interrupt(exitInconclusive), "inconclusive: no client made a request\nINCONCLUSIVE: 0 requests")
}

func TestServeNeedsItsHostSpelledOut(t *testing.T) {
	for address, has := range map[string]bool{"127.0.0.1:0": true, "[::1]:10809": true, ":10809": false, "[]:10809": false, "10809": false, "127.0.0.1:": false} {
		assert.Equal(t, has, hasHostAndPort(address), address)
	}
}

func TestServeBlamesAFaultyDriverFromAFileAndLosesNoData(t *testing.T) {
	testenv.NeedLong(t)
	testenv.NeedProgram(t, "nbdcopy")
	s := startServer(t, "--json --size 8MiB --driver", "../../corpus/drivers/faulty/count-off-by-one")
	assert.Empty(t, outsideClients["nbdcopy"].use(s))
	summary := s.summary(exitViolation)
	require.Len(t, summary.Violations, 1)
	assert.Equal(t, check.BlameDriver, summary.Violations[0].Blame)
	assert.Equal(t, serve.Passed, summary.Checks[serve.Contents])
	assert.Positive(t, summary.Handovers)
}
