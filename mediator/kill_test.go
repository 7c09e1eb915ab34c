//go:build linux || darwin

package mediator_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

const (
	killRounds = 200
	// killMaxRequests bounds what a child adds to the log if its kill comes late.
	killMaxRequests = 256
	killPending     = 4

	killPathVariable      = "DOORBELL_KILL_PATH"
	killArgumentsVariable = "DOORBELL_KILL_ORDER"
	// killBuffered is the name of a log that breaks the promise of every policy.
	killBuffered = "buffered"
)

func TestKillLosesNoAcknowledgedRequest(t *testing.T) {
	if path := os.Getenv(killPathVariable); path != "" {
		killChild(t, path)
		return
	}
	path := killEmptyLog(t)
	random := rand.New(rand.NewPCG(1, 1))
	policies := []commitlog.SyncPolicy{commitlog.SyncAlways, commitlog.SyncIntents, commitlog.SyncNever}
	var acknowledged []driver.RequestID
	for round := range killRounds {
		policy := policies[round%len(policies)]
		acknowledged = append(acknowledged, killOnce(t, path, policy.String(), round, random)...)
		require.NoError(t, killCheck(t, path, acknowledged), "kill %d, sync policy %v", round, policy)
	}

	data, err := os.ReadFile(path)
	require.NoError(t, err)
	summary, err := commitlog.Verify(bytes.NewReader(data))
	require.NoError(t, err)
	require.Greater(t, len(acknowledged), killRounds)
	t.Logf("%d kills: %d starts, %d requests acknowledged, %d intents, %d in doubt",
		killRounds, summary.Starts, len(acknowledged), summary.Intents, summary.InDoubt)
}

func TestKillCatchesALogThatBuffers(t *testing.T) {
	path := killEmptyLog(t)
	random := rand.New(rand.NewPCG(2, 2))
	var err error
	// A kill that comes just after the buffer was written out loses nothing.
	for round := 0; round < killRounds && err == nil; round++ {
		err = killCheck(t, path, killOnce(t, path, killBuffered, round, random))
	}
	require.ErrorContains(t, err, "was acknowledged")
}

func killEmptyLog(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "commitlog")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	return path
}

// killOnce starts a child, kills it, and returns the requests it acknowledged.
// The seed picks how many replies and how long to wait; the scheduler does the rest.
func killOnce(t *testing.T, path, logName string, round int, random *rand.Rand) (acknowledged []driver.RequestID) {
	replies, childEnd, err := os.Pipe()
	require.NoError(t, err)
	defer replies.Close()
	require.NoError(t, replies.SetReadDeadline(time.Now().Add(time.Minute)))

	self, err := os.Executable()
	require.NoError(t, err)
	var output bytes.Buffer
	child := exec.Command(self, "-test.run=^TestKillLosesNoAcknowledgedRequest$", "-test.timeout=1m")
	child.Env = append(os.Environ(), killPathVariable+"="+path, fmt.Sprintf("%s=%s %d", killArgumentsVariable, logName, round))
	child.Stdout, child.Stderr, child.ExtraFiles = &output, &output, []*os.File{childEnd}
	require.NoError(t, child.Start())
	childEnd.Close()

	receive := func() error {
		var id driver.RequestID
		err := binary.Read(replies, binary.LittleEndian, &id)
		if err == nil && id != 0 {
			acknowledged = append(acknowledged, id)
		}
		return err
	}
	// The first reply is 0, sent before the log is opened. One kill in eight
	// waits for no other, and so aims at recovery itself.
	awaited := max(0, random.IntN(24)-2)
	for err = receive(); err == nil && len(acknowledged) < awaited; {
		err = receive()
	}
	// A sleep is too coarse for this.
	for end := time.Now().Add(time.Duration(random.IntN(200)) * time.Microsecond); time.Now().Before(end); {
	}
	killErr := child.Process.Signal(syscall.SIGKILL)
	require.EqualError(t, child.Wait(), "signal: killed", "the child said: %s", &output)
	require.NoError(t, killErr)
	require.NoError(t, err, "the child said: %s", &output)
	for err == nil {
		err = receive()
	}
	require.Equal(t, io.EOF, err)
	return acknowledged
}

// killCheck verifies the log, and that for each acknowledged request it holds
// intents with successful outcomes that cover the request from end to end.
func killCheck(t *testing.T, path string, acknowledged []driver.RequestID) error {
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	open := map[uint64]nvme.Command{}
	confirmed := make(map[driver.RequestID]nvme.Blocks, len(acknowledged))
	reader := commitlog.NewReader(file)
	record, err := reader.Next()
	for ; err == nil; record, err = reader.Next() {
		switch id := driver.RequestID(record.Request); record.Kind {
		case commitlog.Intent:
			open[record.Sequence] = record.Command
		case commitlog.Outcome:
			command := open[record.Intent]
			delete(open, record.Intent)
			if record.Status == 0 && command.LBA() == killRequest(id).LBA+nvme.LBA(confirmed[id]) {
				confirmed[id] += command.Blocks()
			}
		}
	}
	if err != io.EOF {
		return err
	}
	for _, id := range acknowledged {
		if want := killRequest(id).Blocks; confirmed[id] != want {
			return fmt.Errorf("request %d was acknowledged, but the log confirms %d of its %d blocks", id, confirmed[id], want)
		}
	}
	return nil
}

// killRequest lets parent and child agree on a request from its id alone.
// Some need a PRP list, and some go as two pieces.
func killRequest(id driver.RequestID) mediator.Request {
	request := mediator.Request{ID: id, Op: driver.Write, LBA: nvme.LBA(id * 29 % 512), Blocks: nvme.Blocks(1 + id*7%40)}
	switch id % 3 {
	case 0:
		request.Op = driver.Read
	case 1:
		request.Durable = true
	}
	return request
}

// killChild serves requests until it is killed.
func killChild(t *testing.T, path string) {
	var logName string
	var round int
	_, err := fmt.Sscan(os.Getenv(killArgumentsVariable), &logName, &round)
	require.NoError(t, err)
	controller, err := model.New(model.Config{MaxTransferPages: 4})
	require.NoError(t, err)
	replies := os.NewFile(3, "replies")
	reply := func(id driver.RequestID) { require.NoError(t, binary.Write(replies, binary.LittleEndian, id)) }

	reply(0)
	m, err := mediator.Open(mediator.Config{Bus: controller, Log: killOpenLog(t, path, logName)})
	require.NoError(t, err)
	port := m.Attach()
	host := mediator.NewHost(port, reference.New())
	for submitted, ended := 0, 0; ended < killMaxRequests; {
		for ; submitted < ended+killPending; submitted++ {
			request := killRequest(driver.RequestID(round*2*killMaxRequests + submitted + 1))
			request.Buffer.Segments = [][]byte{device.NewPages(5)}
			require.NoError(t, m.Submit(request, port))
		}
		_, err := host.Step()
		require.NoError(t, err)
		require.NoError(t, m.Poll())
		for result, ok := m.Collect(); ok; result, ok = m.Collect() {
			require.Equal(t, mediator.OK, result.Outcome)
			reply(result.Request)
			ended++
		}
	}
	time.Sleep(time.Minute)
}

func killOpenLog(t *testing.T, path, name string) commitlog.Log {
	if name == killBuffered {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND, 0)
		require.NoError(t, err)
		return commitlog.New(killBufferedFile{file, bufio.NewWriter(file)}, commitlog.SyncNever)
	}
	policy, err := commitlog.ParseSyncPolicy(name)
	require.NoError(t, err)
	log, err := commitlog.Open(path, policy)
	require.NoError(t, err)
	return log
}

// killBufferedFile holds writes in the process, where a kill loses them.
type killBufferedFile struct {
	*os.File
	buffer *bufio.Writer
}

func (f killBufferedFile) WriteAt(p []byte, _ int64) (int, error) { return f.buffer.Write(p) }
