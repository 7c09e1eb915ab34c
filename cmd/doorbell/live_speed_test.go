//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
)

const (
	// A cold run reads each block of the whole image at most once. The others stay within warmBytes, which are cached.
	speedImageBytes = 1 << 30
	warmBytes       = 256 << 20
	fioSeconds      = 2
)

// BenchmarkNBDServers runs fio against serve --live, qemu-nbd and nbdkit, each with its default settings and
// all on one image in TMPDIR. An iteration gives each server one turn, so use -benchtime 5x or so.
//
// The metrics are the median rate of serve --live, and the medians of its ratios to the others within an iteration.
// The log has the same for every server, with the processor time that it spent on a request.
func BenchmarkNBDServers(b *testing.B) {
	testenv.NeedProgram(b, "fio")
	peers := []nbdServer{{"qemu-nbd", testenv.NeedProgram(b, "qemu-nbd"), "--format raw --persistent --socket SOCKET disk"}}
	if program, err := exec.LookPath("nbdkit"); err == nil {
		peers = append(peers, nbdServer{"nbdkit", program, "--foreground --unix SOCKET file disk"})
	} else {
		b.Log("nbdkit is not installed, and is left out")
	}
	doorbell := testbuild.GoExecutable(b, ".")
	ours := func(name, flags string) nbdServer {
		return nbdServer{name, doorbell, "serve --live --image disk --log log --socket SOCKET " + flags}
	}
	wasm := ours("wasm", "--driver "+testbuild.GoModule(b, "../../mediator/confine/testdata/reference"))
	policy := func(name string) nbdServer { return ours(name, "--log-policy "+name) }
	policies := []nbdServer{policy("always"), policy("intents"), policy("never")}
	image := newSpeedImage(b)

	for _, load := range []struct {
		name     string
		job      fioJob
		variants []nbdServer
	}{
		{"read-4KiB-depth-32", fioJob{options: "--rw=randread --bs=4k --iodepth=32"}, []nbdServer{wasm, policy("always"), policy("never")}},
		{"write-4KiB-depth-32", fioJob{options: "--rw=randwrite --bs=4k --iodepth=32"}, append(policies, wasm)},
		{"read-4KiB-depth-1", fioJob{options: "--rw=randread --bs=4k --iodepth=1"}, []nbdServer{wasm}},
		{"write-4KiB-depth-1", fioJob{options: "--rw=randwrite --bs=4k --iodepth=1"}, policies},
		{"read-128KiB-depth-32", fioJob{options: "--rw=randread --bs=128k --iodepth=32"}, nil},
		{"write-128KiB-depth-32", fioJob{options: "--rw=randwrite --bs=128k --iodepth=32"}, []nbdServer{policy("never")}},
		{"write-and-flush-4KiB-depth-32", fioJob{options: "--rw=randwrite --bs=4k --iodepth=32 --fsync=32"}, nil},
		{"cold-read-4KiB-depth-32", fioJob{options: "--rw=randread --bs=4k --iodepth=32", isCold: true}, nil},
	} {
		b.Run(load.name, func(b *testing.B) {
			servers := slices.Concat([]nbdServer{ours("default", "")}, load.variants, peers)
			turns := make([][]fioResult, len(servers))
			for round := 0; b.Loop(); round++ {
				for i := range servers {
					next := (i + round) % len(servers) // no server always goes first
					turns[next] = append(turns[next], servers[next].measure(b, image, load.job))
				}
			}
			reportTurns(b, servers, turns, len(peers))
		})
	}
}

// reportTurns takes the results of each server. The first is the one to report as metrics, and the last ones are its peers.
func reportTurns(b *testing.B, servers []nbdServer, turns [][]fioResult, peers int) {
	b.ReportMetric(0, "ns/op")
	for i, own := range turns {
		median := func(of func(round int) float64) float64 {
			values := make([]float64, len(own))
			for round := range values {
				values[round] = of(round)
			}
			slices.Sort(values)
			return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
		}
		rate := median(func(round int) float64 { return own[round].rate })
		cost := median(func(round int) float64 { return own[round].processorMicroseconds })
		line := fmt.Sprintf("%-8s %7.0f requests/s %7.1f µs of processor each", servers[i].name, rate, cost)
		for peer := len(servers) - peers; peer < len(servers); peer++ {
			ratio := median(func(round int) float64 { return own[round].rate / turns[peer][round].rate })
			line += fmt.Sprintf("  %5.2f x %s", ratio, servers[peer].name)
			if i == 0 {
				b.ReportMetric(ratio, "x-"+servers[peer].name)
			}
		}
		if b.Log(line); i == 0 {
			b.ReportMetric(rate, "requests/s")
		}
	}
}

// newSpeedImage returns an image with no holes, in a folder whose path is short enough for a socket.
func newSpeedImage(b *testing.B) *os.File {
	folder, err := os.MkdirTemp("", "speed")
	require.NoError(b, err)
	b.Cleanup(func() { _ = os.RemoveAll(folder) })
	image, err := os.Create(filepath.Join(folder, "disk"))
	require.NoError(b, err)
	b.Cleanup(func() { _ = image.Close() })
	_, err = io.CopyN(image, rand.NewChaCha8([32]byte{}), speedImageBytes)
	require.NoError(b, err)
	return image
}

type fioJob struct {
	options string
	isCold  bool
}

type fioResult struct{ rate, processorMicroseconds float64 }

// prepare gives every turn the same start, with no dirty pages from the last.
func (j fioJob) prepare(b *testing.B, image *os.File) (options string) {
	require.NoError(b, image.Sync())
	if j.isCold {
		require.NoError(b, unix.Fadvise(int(image.Fd()), 0, 0, unix.FADV_DONTNEED))
		return j.options
	}
	_, err := io.Copy(io.Discard, io.NewSectionReader(image, 0, warmBytes))
	require.NoError(b, err)
	return fmt.Sprintf("%s --size=%d --time_based", j.options, warmBytes)
}

// nbdServer is a program that serves the file "disk" in its folder, on the Unix socket that stands for SOCKET.
type nbdServer struct{ name, program, arguments string }

// measure starts the server, runs the job against it and stops it.
func (s nbdServer) measure(b *testing.B, image *os.File, job fioJob) fioResult {
	options, folder := job.prepare(b, image), filepath.Dir(image.Name())
	socket := filepath.Join(folder, "socket")
	var complaints bytes.Buffer
	server := exec.Command(s.program, strings.Fields(strings.Replace(s.arguments, "SOCKET", socket, 1))...)
	server.Dir, server.Stderr = folder, &complaints
	require.NoError(b, server.Start())
	defer func() {
		_ = server.Process.Signal(syscall.SIGTERM)
		// An incident would mean that the fallback was measured, and not the driver.
		incidents, _ := os.ReadDir(filepath.Join(folder, "log", "incidents"))
		if err := server.Wait(); err != nil || b.Failed() || len(incidents) > 0 {
			b.Errorf("%s ended with %v, and said:\n%s", s.name, server.ProcessState, &complaints)
		}
		_, _ = os.RemoveAll(filepath.Join(folder, "log")), os.Remove(socket)
	}()
	require.Eventually(b, func() bool { return greets(socket) }, time.Minute, 10*time.Millisecond)

	before := processorTimeOf(b, server.Process.Pid)
	output, err := exec.Command("fio", strings.Fields(fmt.Sprintf(
		"--name=speed --ioengine=nbd --uri=nbd+unix:///?socket=%s --runtime=%d --output-format=json %s", socket, fioSeconds, options))...).CombinedOutput()
	require.NoError(b, err, "%s", output)
	spent := processorTimeOf(b, server.Process.Pid) - before

	type direction struct {
		Rate     float64 `json:"iops"`
		Requests float64 `json:"total_ios"`
	}
	var report struct {
		Jobs [1]struct{ Read, Write direction }
	}
	// The engine prints a line of its own first.
	require.NoError(b, json.NewDecoder(bytes.NewReader(output[max(0, bytes.IndexByte(output, '{')):])).Decode(&report), "%s", output)
	read, write := report.Jobs[0].Read, report.Jobs[0].Write
	require.Positive(b, read.Requests+write.Requests)
	return fioResult{read.Rate + write.Rate, float64(spent.Microseconds()) / (read.Requests + write.Requests)}
}

// greets reports whether a server is ready, which it need not be as soon as it listens.
func greets(socket string) bool {
	connection, err := net.Dial("unix", socket)
	if err != nil {
		return false
	}
	defer connection.Close()
	_, err = io.ReadFull(connection, make([]byte, len("NBDMAGICIHAVEOPT")+2))
	return err == nil
}

// processorTimeOf reads the clock that clock_getcpuclockid would name.
func processorTimeOf(b *testing.B, pid int) time.Duration {
	var spent unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^pid<<3|2), &spent))
	return time.Duration(spent.Nano())
}
