//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/nbd/nbdtest"
	"github.com/doorbell/doorbell/mediator/live"
	"github.com/doorbell/doorbell/realhw/vm"
)

// liveServer is doorbell serve --live --json as a process. It reports by errors, since the rig's guest has no testing.T.
type liveServer struct {
	process *exec.Cmd
	stdout  *json.Decoder

	lock    sync.Mutex
	changed *sync.Cond
	events  []liveEvent
	// hasEnded says that standard error is closed, and isOverdue that a wait has lasted too long.
	hasEnded, isOverdue bool
}

// liveEvent is a line of the server's log. A line that is not JSON has only "msg".
type liveEvent map[string]any

func (e liveEvent) text(key string) string { return fmt.Sprint(e[key]) }

// startLive returns at once, while the server is still starting.
func startLive(folder, flags string) (*liveServer, error) {
	program := "doorbell"
	if vm.InGuest() {
		program = "/init"
	}
	// A busy machine must not make a driver seem stalled.
	s := &liveServer{process: exec.Command(program, strings.Fields("serve --live --json --patience 1m "+flags)...)}
	s.process.Dir, s.changed = folder, sync.NewCond(&s.lock)
	stdout, outErr := s.process.StdoutPipe()
	stderr, errErr := s.process.StderrPipe()
	if err := errors.Join(outErr, errErr, s.process.Start()); err != nil {
		return nil, err
	}
	s.stdout = json.NewDecoder(stdout)
	go func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			var event liveEvent
			if json.Unmarshal(lines.Bytes(), &event) != nil {
				event = liveEvent{"msg": lines.Text()}
			}
			s.update(func() { s.events = append(s.events, event) })
		}
		s.update(func() { s.hasEnded = true })
	}()
	return s, nil
}

func (s *liveServer) update(change func()) {
	s.lock.Lock()
	defer s.lock.Unlock()
	change()
	s.changed.Broadcast()
}

// await returns the first event whose message has the cue.
func (s *liveServer) await(cue string) (liveEvent, error) {
	defer time.AfterFunc(3*time.Minute, func() { s.update(func() { s.isOverdue = true }) }).Stop()
	s.lock.Lock()
	defer s.lock.Unlock()
	for ; ; s.changed.Wait() {
		if i := slices.IndexFunc(s.events, func(e liveEvent) bool { return strings.Contains(e.text("msg"), cue) }); i >= 0 {
			return s.events[i], nil
		}
		if s.hasEnded || s.isOverdue {
			return nil, fmt.Errorf("the server never said %q, but only: %v", cue, s.events)
		}
	}
}

// logged returns the events so far that have exactly that message.
func (s *liveServer) logged(message string) []liveEvent {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e liveEvent) bool { return e["msg"] != message })
}

func (s *liveServer) isOver() bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.hasEnded
}

func (s *liveServer) counters() (counters live.Counters, err error) {
	if err = s.process.Process.Signal(syscall.SIGUSR1); err == nil {
		err = s.stdout.Decode(&counters)
	}
	return counters, err
}

// wait returns the last counters, if the server printed any.
func (s *liveServer) wait(want exitStatus) (counters live.Counters, err error) {
	if err = s.stdout.Decode(&counters); err == io.EOF {
		err = nil
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	for !s.hasEnded {
		s.changed.Wait()
	}
	if _ = s.process.Wait(); s.process.ProcessState.ExitCode() != int(want) {
		err = fmt.Errorf("the server ended with %v, and not %d: %v", s.process.ProcessState, want, s.events)
	}
	return counters, err
}

func (s *liveServer) terminate() (live.Counters, error) {
	if err := s.process.Process.Signal(syscall.SIGTERM); err != nil {
		return live.Counters{}, err
	}
	return s.wait(exitPass)
}

// kill fails if the server had ended by itself.
func (s *liveServer) kill() error {
	const bySignal = -1
	_ = s.process.Process.Kill()
	_, err := s.wait(bySignal)
	return err
}

// must turns an error into a panic, which fails a test and a chore of the guest alike.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// liveFolder is where a test's servers run.
type liveFolder struct {
	*testing.T
	path string
}

func newLiveFolder(t *testing.T) liveFolder {
	path, err := os.MkdirTemp("", "live") // short enough for a socket
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(path)) })
	return liveFolder{t, path}
}

func (f liveFolder) file(name string) string { return filepath.Join(f.path, name) }

func (f liveFolder) start(flags string) *liveServer {
	s, err := startLive(f.path, flags)
	require.NoError(f, err)
	f.Cleanup(func() { _ = s.process.Process.Kill() })
	return s
}

func (f liveFolder) await(s *liveServer, cue string) liveEvent {
	f.Helper()
	event, err := s.await(cue)
	require.NoError(f, err)
	return event
}

// serve returns when the server is ready.
func (f liveFolder) serve(flags string) *liveServer {
	f.Helper()
	s := f.start(flags)
	f.await(s, "serving")
	return s
}

func (f liveFolder) end(counters live.Counters, err error) live.Counters {
	f.Helper()
	require.NoError(f, err)
	return counters
}

func (f liveFolder) dial() *nbdtest.Client {
	client, err := nbdtest.Dial(f.file("doorbell.sock"))
	require.NoError(f, err)
	f.Cleanup(func() { client.Close() })
	return client
}

// verifiedLog is part of what doorbell log verify prints.
type verifiedLog struct {
	LatestInDoubt []uint64 `json:"latest_in_doubt"`
}

func (f liveFolder) verifyLog(name string) (log verifiedLog) {
	f.Helper()
	status, stdout, stderr := executed("log", "verify", "--json", f.file(name))
	require.Equal(f, exitPass, status, stdout+stderr)
	require.NoError(f, json.Unmarshal([]byte(stdout), &log))
	return log
}

const smallImage = "--image disk --size 4MiB --log log"

func TestLiveAnswersSignalsAndKeepsItsData(t *testing.T) {
	f := newLiveFolder(t)
	s := f.serve(smallImage)
	assert.Equal(t, "writes", f.await(s, "serving")["log_policy"])
	client, data := f.dial(), []byte("at no block's edge")
	require.NoError(t, client.Do(nbd.Request{Command: nbd.Write, Offset: 4090, Data: data}))
	require.NoError(t, s.process.Process.Signal(syscall.SIGHUP))
	f.await(s, "reloaded the driver")
	counters := f.end(s.counters())
	assert.Equal(t, []uint64{1, 1, 1}, []uint64{counters.Clients, counters.Requests, counters.Reloads})

	for flags, refusal := range map[string]string{
		smallImage: "a server that is running",
		"--image disk --log other --socket other.sock":                "in use",
		"--image other.img --size 1MiB --log log --socket other.sock": "in use",
	} {
		second := f.start(flags)
		f.await(second, refusal)
		f.end(second.wait(exitUsage))
	}
	require.NoError(t, client.Do(nbd.Request{Command: nbd.Flush}))
	counters = f.end(s.terminate())
	assert.Equal(t, []uint64{3, 0}, []uint64{counters.Requests, counters.DroppedClients}, "the server adds a last flush")
	assert.NoFileExists(t, f.file("doorbell.sock"))
	assert.Equal(t, 4090, bytes.Index(must(os.ReadFile(f.file("disk"))), data))
	assert.Empty(t, f.verifyLog("log").LatestInDoubt)
}

func TestLiveStopsCleanlyHoweverOftenItIsTold(t *testing.T) {
	f := newLiveFolder(t)
	s := f.serve(smallImage)
	require.NoError(t, f.dial().Do(nbd.Request{Command: nbd.Write, Data: []byte("unflushed")}))
	for len(s.logged("stopped")) == 0 && !s.isOver() {
		require.NoError(t, s.process.Process.Signal(syscall.SIGTERM))
		time.Sleep(100 * time.Microsecond)
	}
	assert.EqualValues(t, 2, f.end(s.wait(exitPass)).Requests, "the write and the last flush")
}

func TestLiveStopsCleanlyUnderLoad(t *testing.T) {
	f, blocks := newLiveFolder(t), newBlockVersions(4<<20)
	s := f.serve(smallImage)
	wait := blocks.load(f, 1, 20)
	assert.Zero(t, f.end(s.terminate()).Failures)
	wait()
	assert.Empty(t, f.verifyLog("log").LatestInDoubt)
	assert.NoError(t, blocks.check(must(os.ReadFile(f.file("disk")))))
}
