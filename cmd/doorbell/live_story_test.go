//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/internal/rigtest"
	"github.com/doorbell/doorbell/internal/testbuild"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/vm"
)

const (
	// The drivers send a write at this offset to block 0.
	triggerBytes = 10 << 20
	// In each pass fio writes every block of 12 MiB once, and then verifies them all.
	fioPass      = "--name=story --ioengine=nbd --uri=nbd+unix:///?socket=doorbell.sock --rw=randwrite --bs=64k --size=12m --iodepth=16 --verify=crc32c --verify_fatal=1"
	passRequests = 2 * (12 << 20) / (64 << 10)
)

// story is the paper's, told in a folder that has the driver with the trigger as "driver", and the mended one as "mended".
// Its methods panic at the first thing that is wrong.
type story struct {
	folder, fio string
	server      *liveServer
	fioEnded    chan error
	fioSaid     bytes.Buffer
}

func insist(holds bool, format string, args ...any) {
	if !holds {
		panic(fmt.Sprintf(format, args...))
	}
}

func (s *story) tell(storage string) {
	s.server = must(startLive(s.folder, storage+" --log log --driver ./driver"))
	defer s.server.process.Process.Kill()
	faulty := must(s.server.await("serving"))["sha256"]
	fio := exec.Command(s.fio, strings.Fields(fioPass+" --thread --loops=1000000 --trigger-file=enough --verify_state_save=0 --output-format=json")...)
	fio.Dir, fio.Stdout, fio.Stderr, s.fioEnded = s.folder, &s.fioSaid, os.Stderr, make(chan error, 1)
	insist(fio.Start() == nil, "fio did not start")
	defer fio.Process.Kill()
	go func() { s.fioEnded <- fio.Wait() }()

	// The trigger fires in every pass. The mediator refuses the command, and the fallback serves the request.
	incident := must(s.server.await("incident"))
	insist(incident["kind"] == "wrong-proposal" && incident["sha256"] == faulty && incident["operation"] == "write" &&
		incident["field"] == "lba" && incident["want"] == float64(triggerBytes/512) && incident["got"] == 0.0, "the incident is %v", incident)
	first := s.afterAWholePass()
	second := s.afterAWholePass()
	insist(first.Handovers > 0 && second.Handovers > first.Handovers, "the fallback did not serve in each pass: %+v, then %+v", first, second)

	// The very command that the server logged fails the driver, and passes the mended one.
	verdict := s.run(incident.text("run"), exitViolation)
	insist(strings.Contains(verdict, "lba"), "the gate said: %s", verdict)
	insist(errors.Join(os.Rename(s.file("driver"), s.file("faulty")), os.Rename(s.file("mended"), s.file("driver"))) == nil, "the driver was not replaced")
	s.run(incident.text("run"), exitPass)

	insist(s.server.process.Process.Signal(syscall.SIGHUP) == nil, "the server is gone")
	mended := must(s.server.await("reloaded"))["sha256"]
	swapped := s.afterAWholePass()
	s.afterAWholePass()
	insist(os.WriteFile(s.file("enough"), nil, 0o600) == nil, "fio was not told to end")
	fioErr := <-s.fioEnded
	last := must(s.server.terminate())
	insist(last.Reloads == 1 && last.SHA256 == mended && mended != faulty, "the mended driver does not serve: %+v", last)
	insist(last.Handovers == swapped.Handovers && last.Incidents == swapped.Incidents && last.SuppressedIncidents == swapped.SuppressedIncidents,
		"the mended driver did not serve the trigger by itself: %+v, then %+v", swapped, last)

	var report struct {
		Jobs []struct {
			Error       int
			Read, Write struct {
				Requests int `json:"total_ios"`
			}
		}
	}
	// Lines of fio's own stand around its JSON.
	said := s.fioSaid.String()
	fioErr = errors.Join(fioErr, json.NewDecoder(strings.NewReader(said[max(0, strings.Index(said, "{")):])).Decode(&report))
	insist(fioErr == nil, "fio ended with %v: %s", fioErr, said)
	job := report.Jobs[0]
	insist(job.Error == 0 && last.Failures == 0 && job.Read.Requests > 2*passRequests, "fio reports %+v, and the server %+v", job, last)
	fmt.Printf("fio wrote %d blocks and verified %d with no error; %d incidents, %d handovers\n", job.Write.Requests, job.Read.Requests, last.Incidents, last.Handovers)
}

func (s *story) file(name string) string { return filepath.Join(s.folder, name) }

// afterAWholePass waits for two passes' worth of requests, which hold a whole one wherever they begin.
func (s *story) afterAWholePass() live.Counters {
	for from := must(s.server.counters()).Requests; ; time.Sleep(50 * time.Millisecond) {
		if len(s.fioEnded) > 0 {
			panic(fmt.Sprint("fio ended early: ", <-s.fioEnded, s.fioSaid.String()))
		}
		if now := must(s.server.counters()); now.Requests >= from+2*passRequests {
			return now
		}
	}
}

func (s *story) run(line string, want exitStatus) string {
	command := exec.Command(s.server.process.Path, strings.Fields(line)[1:]...)
	command.Dir = s.folder
	output, _ := command.CombinedOutput()
	insist(command.ProcessState.ExitCode() == int(want), "%s ended with %v, and not %d:\n%s", line, command.ProcessState, want, output)
	return string(output)
}

func (f liveFolder) copyDriver(sample, name string) {
	require.NoError(f, os.CopyFS(f.file(name), os.DirFS(filepath.Join("../../corpus/drivers", sample))))
}

func TestLiveStoryOnAnImage(t *testing.T) {
	testenv.NeedLong(t)
	f := newLiveFolder(t)
	f.copyDriver("triggered", "driver")
	f.copyDriver("plain", "mended")
	s := story{folder: f.path, fio: testenv.NeedProgram(t, "fio")}
	require.NotPanics(t, func() { s.tell("--image disk --size 16MiB") })
	f.verifyLog("log")

	// With only what an IOMMU enforces, the same trigger does its damage, and the same fio sees it.
	weak := f.serve("--image weak --size 16MiB --log weak.log --driver faulty --spec " + must(filepath.Abs("../../corpus/specs/iommu-only.spec")))
	output, err := (&server{T: t, folder: f.path}).run("fio " + fioPass)
	assert.Error(t, err)
	assert.Contains(t, output, "verify: bad")

	require.NoError(t, os.WriteFile(f.file("faulty/driver.go"), []byte("package half written"), 0o600))
	require.NoError(t, weak.process.Process.Signal(syscall.SIGHUP))
	assert.Contains(t, f.await(weak, "the old one goes on")["error"], "driver.go")
	assert.NoError(t, f.dial().Do(nbd.Request{Command: nbd.Flush}))
	last := f.end(weak.terminate())
	assert.Equal(t, []uint64{1, 0, 0}, []uint64{last.FailedReloads, last.Failures, last.Handovers})
}

// The drivers are in C here, since a module from Go takes the guest a minute to compile.
func TestLiveStoryOnVFIOInTheRig(t *testing.T) {
	testenv.NeedLong(t)
	rigtest.Need(t, "nvme")
	const sample, blocks = "../../corpus/drivers/c", 16 << 20 / 512
	triggered := testbuild.ChangedSample(t, sample, "c->dword10 = (uint32_t)lba", fmt.Sprintf("c->dword10 = lba == %d ? 0 : (uint32_t)lba", triggerBytes/512))
	image := filepath.Join(t.TempDir(), "image")
	before := bytes.Repeat([]byte{0x5a}, (blocks+1024)*512)
	require.NoError(t, os.WriteFile(image, before, 0o600))

	drive := fmt.Sprintf("--device %s --serial rig0 --bind --blocks %d", vm.BDF(0), blocks)
	result, err := vm.Run(t.Context(), vm.Config{
		Modules: []string{"nvme"}, Drives: []vm.Drive{{Image: image}}, Programs: []string{testenv.NeedProgram(t, "fio")}, MemoryMiB: 1024,
		Files: []vm.File{
			{Name: "driver", Data: testbuild.Read(t, testbuild.CModule(t, triggered))},
			{Name: "mended", Data: testbuild.Read(t, testbuild.CModule(t, sample+"/sample.c"))},
		},
		Commands: []vm.Command{{Args: []string{"settle"}}, {Args: []string{"live-story", drive}}, {Args: []string{"live-kill", drive}}},
	})
	require.NoError(t, err)
	for _, output := range result.Outputs {
		require.Zero(t, output.ExitStatus, "%s%s%s", output.Stdout, output.Stderr, result.Console)
		t.Logf("%s", output.Stdout)
	}

	// The image is read here with no part of Doorbell in the way.
	after := must(os.ReadFile(image))
	assert.Equal(t, ext4Magic, after[ext4MagicOffset:][:len(ext4Magic)])
	assert.True(t, bytes.Equal(before[12<<20:], after[12<<20:]), "blocks that no client wrote were changed")
}

const ext4MagicOffset = 1080

var ext4Magic = []byte{0x53, 0xef}

// tellStoryInGuest and killInGuest are chores of the guest. Each takes the drive's flags as one argument.
func tellStoryInGuest(args []string) error {
	(&story{folder: vm.InputFolder, fio: filepath.Join(vm.ProgramFolder, "fio")}).tell(args[0])
	_, err := diskOf(0) // the kernel has its drive back
	return err
}

// killInGuest leaves the drive bound to vfio-pci and with a file system's signature, and starts the same command again.
func killInGuest(args []string) error {
	serve := func() (*liveServer, *nbdtest.Client) {
		s := must(startLive(vm.InputFolder, args[0]+" --log log"))
		must(s.await("serving"))
		return s, must(nbdtest.Dial(filepath.Join(vm.InputFolder, "doorbell.sock")))
	}
	// Even its own drive is refused while something else has it, as a mounted file system would.
	holder := must(os.OpenFile("/dev/"+filepath.Base(must(diskOf(0))), os.O_RDONLY|os.O_EXCL, 0))
	intruder := must(startLive(vm.InputFolder, args[0]+" --log log"))
	must(intruder.await("nvme0n1"))
	must(intruder.wait(exitUsage))
	holder.Close()

	s, client := serve()
	superblock := make([]byte, 4096)
	copy(superblock[ext4MagicOffset:], ext4Magic)
	if err := errors.Join(client.Do(nbd.Request{Command: nbd.Write, Data: superblock, Durable: true}), s.kill()); err != nil {
		return err
	}
	insist(filepath.Base(must(os.Readlink(inSysfs(0, "driver")))) == "vfio-pci", "the kill gave the drive back")

	stranger := must(startLive(vm.InputFolder, args[0]+" --log another"))
	must(stranger.await("holds ext2"))
	must(stranger.wait(exitUsage))

	s, client = serve()
	found := make([]byte, len(superblock))
	err := client.Do(nbd.Request{Command: nbd.Read, Data: found})
	insist(err == nil && bytes.Equal(found, superblock), "the write is lost: %v", err)
	_, err = s.terminate()
	return err
}
