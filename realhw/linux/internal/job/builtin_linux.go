package job

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/internal/words"
)

const mountPoint = "/mnt"

// How much each worker does in a run. A run with cuts spreads it over its boots.
const rawOperations, fileOperations, fileReplacements = 300, 150, 30

// expected is all that the disk must hold.
type expected struct {
	Raw, Files []*volume
	Names      names
}

// builtIn is the test that runs when there is no script.
type builtIn struct {
	*guest
	expected
	raw, files []*worker
}

// runBuiltIn goes on after a case has failed for as long as the later ones can mean something.
func (g *guest) runBuiltIn() error {
	if !g.report(Case{Name: g.caseName("disk")}, g.disk.prepare(g.SizeBytes, g.BlockBytes)) {
		return nil
	}
	t := &builtIn{guest: g}
	if err := t.loadExpected(); err != nil {
		return err
	}
	isSound := t.Boot == 1 && t.testEdges() && t.makeFileSystem() || t.Boot > 1 && t.verify(true)
	if !isSound || !t.work() {
		return nil
	}
	if t.EndsInCut {
		return t.workUntilCut()
	}
	if t.verify(false) {
		t.runNVMeCLI()
		t.report(Case{Name: Shutdown}, errors.Join(t.unmount(), t.closeRaw(), unbind()))
	}
	return nil
}

func (g *guest) caseName(name string) string {
	if g.Boot > 1 {
		return fmt.Sprintf("%s, boot %d", name, g.Boot)
	}
	return name
}

func (t *builtIn) loadExpected() error {
	t.Names.folder = filepath.Join(mountPoint, "names")
	if t.Boot > 1 {
		if err := json.Unmarshal(t.Expected, &t.expected); err != nil {
			return err
		}
	}
	for i := len(t.Raw); i < rawWorkers; i++ {
		t.Raw = append(t.Raw, newVolume(fmt.Sprint("raw stretch ", i+1), uint32(1+i), t.BlockBytes, volumeBytes))
	}
	for i := len(t.Files); i < fileWorkers; i++ {
		t.Files = append(t.Files, newVolume(fmt.Sprint("data-", i+1), uint32(1+rawWorkers+i), 4096, volumeBytes))
	}
	for i, v := range t.Raw {
		s, err := openRawStore(t.disk.partition(2), int64(i)*volumeBytes, 1)
		if err != nil {
			return err
		}
		t.raw = append(t.raw, newWorker(v, s, t.workerSeed(), t.HasFinalErrors))
	}
	return os.Mkdir(mountPoint, 0o755)
}

func (t *builtIn) workerSeed() uint64 { return t.Seed ^ uint64(t.Boot)<<40 }

func (t *builtIn) closeRaw() (err error) {
	for _, w := range t.raw {
		err = errors.Join(err, w.store.(*rawStore).device.Close())
	}
	return err
}

func (t *builtIn) makeFileSystem() bool {
	// With nothing left for later, no thread of ext4's own flushes the device in the background.
	output, err := runProgram("mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-N", "1024",
		"-O", "metadata_csum", "-E", "lazy_itable_init=0,lazy_journal_init=0", t.disk.partition(1))
	if err == nil {
		err = t.mount(true)
	}
	return t.report(Case{Name: "mke2fs", Output: output}, err)
}

func (t *builtIn) mount(isNew bool) error {
	options := "discard"
	if limit, _ := os.ReadFile(t.disk.attribute("queue/discard_max_bytes")); string(limit) == "0\n" {
		options = ""
	}
	if err := unix.Mount(t.disk.partition(1), mountPoint, "ext4", 0, options); err != nil {
		return fmt.Errorf("ext4 cannot be mounted: %w", err)
	}
	for _, v := range t.Files {
		path := filepath.Join(mountPoint, v.Name)
		if isNew {
			if err := errors.Join(os.WriteFile(path, nil, 0o666), os.Truncate(path, volumeBytes), syncPath(path)); err != nil {
				return err
			}
		}
		s, err := openFileStore(path)
		if err != nil {
			return err
		}
		t.files = append(t.files, newWorker(v, s, t.workerSeed(), false))
	}
	if isNew {
		return errors.Join(os.Mkdir(t.Names.folder, 0o755), syncPath(t.Names.folder), syncPath(mountPoint))
	}
	return nil
}

func (t *builtIn) unmount() (err error) {
	for _, w := range t.files {
		err = errors.Join(err, w.store.(*fileStore).close())
	}
	t.files = nil
	return cmp.Or(err, os.NewSyscallError("umount", unix.Unmount(mountPoint, 0)))
}

// together runs a task for each worker at once. They take the processors in turn, so that each I/O queue is used.
func together(workers []*worker, task func(*worker) error) error {
	errs := make([]error, len(workers))
	var running sync.WaitGroup
	for i, w := range workers {
		running.Go(func() { errs[i] = cmp.Or(pin(int(w.ID)), task(w)) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

// pin keeps the goroutine on one processor, in a thread that ends with it.
func pin(turn int) error {
	runtime.LockOSThread()
	var processor unix.CPUSet
	processor.Set(turn % runtime.NumCPU())
	return unix.SchedSetaffinity(0, &processor)
}

func (t *builtIn) share(count int) int {
	if t.EndsInCut || t.Boot > 1 {
		return count / (Cuts + 1)
	}
	return count
}

// work loads the raw part and the file system at the same time.
func (t *builtIn) work() bool {
	var rawErr, filesErr, namesErr error
	var running sync.WaitGroup
	running.Go(func() {
		rawErr = together(t.raw, func(w *worker) error { return w.work(t.share(rawOperations), everyKind) })
	})
	running.Go(func() {
		filesErr = together(t.files, func(w *worker) error { return w.work(t.share(fileOperations), everyKind) })
	})
	running.Go(func() { namesErr = t.Names.work(t.share(fileReplacements)) })
	running.Wait()
	raw, failures := Case{Name: t.caseName("raw device under load")}, 0
	for _, w := range t.raw {
		failures += w.failures
	}
	if failures > 0 {
		raw.Detail = fmt.Sprint("Linux reported ", words.Plural(uint64(failures), "final error"))
	}
	t.report(raw, rawErr)
	t.report(Case{Name: t.caseName("ext4 under load")}, cmp.Or(filesErr, namesErr))
	return !t.hasFailed
}

// verify reads everything back from the device, and runs e2fsck. It leaves the file system mounted.
func (t *builtIn) verify(isAfterCut bool) bool {
	when := "at the end"
	if isAfterCut {
		when = fmt.Sprint("after cut ", t.Boot-1)
	}
	t.readAll("raw device "+when, t.raw, isAfterCut, nil)

	// The first mount after a cut replays the journal. Any unmount empties the kernel's cache.
	var output string
	var err error
	if isAfterCut {
		err = os.NewSyscallError("mount", unix.Mount(t.disk.partition(1), mountPoint, "ext4", 0, ""))
	}
	if err == nil {
		err = t.unmount()
	}
	if err == nil {
		output, err = runFsck(t.disk.partition(1))
	}
	if err == nil {
		err = t.mount(false)
	}
	if err != nil {
		err = finding{CheckFsck, err}
	}
	if t.report(Case{Name: "e2fsck " + when, Output: output}, err) {
		t.readAll("files "+when, t.files, isAfterCut, t.Names.verify(isAfterCut))
	}
	return !t.hasFailed
}

// runFsck changes nothing. e2fsck exits with 0 after some findings that it deems harmless, but it asks about each.
func runFsck(path string) (string, error) {
	output, err := runProgram("e2fsck", "-f", "-n", path)
	if err == nil && strings.Contains(output, "? no") {
		err = errors.New("e2fsck found something to mend")
	}
	return output, err
}

func (t *builtIn) readAll(name string, workers []*worker, isAfterCut bool, err error) {
	c, wentBack := Case{Name: name}, 0
	for _, w := range workers {
		n, readErr := w.readAll(isAfterCut)
		wentBack, err = wentBack+n, cmp.Or(err, readErr)
	}
	if wentBack > 0 {
		c.Detail = fmt.Sprint("the cut undid ", words.Plural(uint64(wentBack), "block"), " that had not been synced")
	}
	t.report(c, err)
}

// runNVMeCLI comes last, when the logs have something in them.
func (t *builtIn) runNVMeCLI() {
	for _, line := range []string{"id-ctrl", "id-ns", "smart-log", "error-log", "get-feature --feature-id=7"} {
		args := strings.Fields(line)
		c := Case{Name: "nvme " + args[0], IsSkipped: true}
		var err error
		switch {
		case !t.HasNVMeCLI:
			c.Detail = "nvme-cli is not installed; get it with: sudo apt-get install nvme-cli"
		case !strings.HasPrefix(string(t.disk), "nvme"):
			c.Detail = "the disk is not one that nvme-cli knows"
		default:
			c.IsSkipped = false
			c.Output, err = runProgram("nvme", append(args, t.disk.node())...)
		}
		t.report(c, err)
	}
}
