package hostile

import (
	"bytes"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

type fixture struct {
	*Device
	t      *testing.T
	host   *adapter.Adapter
	data   []byte
	buffer nvme.IOVA
}

func newFixture(t *testing.T, config Config) *fixture {
	controller, err := model.New(model.Config{Manual: true})
	require.NoError(t, err)
	config.BlockBytes, config.Timeout, config.GapCommands = 512, time.Second, 10
	f := &fixture{Device: New(controller, config), t: t, data: device.NewPages(2)}
	controller.Watch(model.Watcher{Fetched: f.Fetched, Dropped: f.Ended, Reset: f.Reset, Completed: func(j model.Job, _ nvme.Status) { f.Ended(j) }})
	f.host, err = adapter.Open(controller, device.SystemClock(), adapter.Config{Depth: 32})
	require.NoError(t, err)
	copy(f.data, bytes.Repeat([]byte{1}, len(f.data)))
	address, err := controller.Map(f.data, device.Read)
	require.NoError(t, err)
	f.buffer = nvme.IOVA(address)
	return f
}

// submit writes 8 KiB, at a place that goes by the id.
func (f *fixture) submit(id nvme.CommandID) {
	var command nvme.Command
	command.SetOpcode(nvme.OpWrite)
	command.SetID(id)
	command.SetNamespace(1)
	command.SetLBA(16 * nvme.LBA(id))
	command.SetBlocks(16)
	command.SetPRP1(f.buffer)
	command.SetPRP2(f.buffer + device.PageBytes)
	f.host.Submit(&command)
}

func (f *fixture) settle() (nvme.Completion, bool) {
	for f.Step(0) {
	}
	return f.host.Poll()
}

// untilStall returns the id of the first write that gets no answer.
func (f *fixture) untilStall() nvme.CommandID {
	for id := range nvme.CommandID(100) {
		f.submit(id)
		if _, arrived := f.settle(); !arrived {
			return id
		}
	}
	require.FailNow(f.t, "nothing stalled")
	return 0
}

func (f *fixture) writtenBlocks(id nvme.CommandID) int {
	data := make([]byte, 16*512)
	f.controller.ReadMedia(16*nvme.LBA(id), data)
	return bytes.Count(data, []byte{1}) / 512
}

func TestEachStallEndsOnlyAsItShould(t *testing.T) {
	for fault, want := range map[Fault]struct {
		writtenBlocks int
		afterAbort    string
	}{Hang: {0, "aborted"}, LateCompletion: {16, "success"}, LoseCompletion: {16, ""}} {
		f := newFixture(t, Config{Faults: []Fault{fault}})
		id := f.untilStall()
		assert.Equal(t, want.writtenBlocks, f.writtenBlocks(id), fault)
		f.sendAbort(id)
		assert.Empty(t, f.StrayAbort)
		got := ""
		if completion, arrived := f.settle(); arrived {
			got = completion.Status().String()
		}
		assert.Equal(t, want.afterAbort, got, fault)
		assert.Equal(t, map[Fault]uint64{fault: 1}, f.Struck)
	}
}

func TestAFatalControllerWorksAgainAfterAReset(t *testing.T) {
	f := newFixture(t, Config{Faults: []Fault{Fatal}})
	f.untilStall()
	assert.NotZero(t, f.controller.ReadRegister(nvme.RegCSTS)&nvme.CSTSFatal)
	require.NoError(t, f.host.Disable())
	require.NoError(t, f.host.Enable())
	f.submit(1)
	_, arrived := f.settle()
	assert.True(t, arrived)
}

func TestAStallThatACutEndsDoesNotCount(t *testing.T) {
	f := newFixture(t, Config{Faults: []Fault{Hang}})
	f.untilStall()
	f.CutPower()
	assert.Zero(t, f.Struck[Hang])
	require.NoError(t, f.host.Disable())
	require.NoError(t, f.host.Enable())
	f.untilStall()
}

func TestFinalErrorsStayInTheirPartAndOutlastRetries(t *testing.T) {
	const linuxRetries = 5
	f := newFixture(t, Config{Faults: []Fault{Error, FinalError}, FinalErrorsFrom: 16 * 500})
	var refused, exhausted uint64
	for id := range nvme.CommandID(2000) {
		for retries := 0; ; retries++ {
			f.submit(id)
			completion, _ := f.settle()
			if completion.Status() == nvme.StatusSuccess {
				break
			} else if completion.DoNotRetry() {
				refused++
			} else if retries == linuxRetries {
				exhausted++
			} else {
				continue
			}
			assert.GreaterOrEqual(t, id, nvme.CommandID(500))
			break
		}
	}
	assert.True(t, refused > 0 && exhausted > 0 && f.Struck[Error] > 0)
	assert.Equal(t, f.Struck[FinalError], refused+exhausted)
}

func TestACutTearsWritesAtWholePages(t *testing.T) {
	seen := map[int]bool{}
	for seed := range uint64(40) {
		f := newFixture(t, Config{Seed: seed})
		f.Hold()
		for id := range nvme.CommandID(4) {
			f.submit(id)
		}
		f.Step(0)
		_, arrived := f.host.Poll()
		require.True(t, !arrived && f.InFlight() == 4)
		f.CutPower()
		for id := range nvme.CommandID(4) {
			seen[f.writtenBlocks(id)] = true
		}
	}
	assert.Equal(t, map[int]bool{0: true, 8: true, 16: true}, seen)
}

func (f *fixture) sendAbort(id nvme.CommandID) {
	var abort nvme.Command
	abort.SetOpcode(0x08)
	abort.SetDword(10, uint32(id)<<16|1)
	_, err := f.host.Admin(abort, nil)
	require.NoError(f.t, err)
}

func TestAnAbortIsStrayUnlessItRacesItsCompletion(t *testing.T) {
	for _, test := range []struct {
		id      nvme.CommandID
		after   time.Duration
		isStray bool
	}{{1, 0, false}, {1, time.Second, true}, {2, 0, true}} {
		f := newFixture(t, Config{})
		f.submit(1)
		f.settle()
		f.Step(test.after)
		f.sendAbort(test.id)
		assert.Equal(t, test.isStray, f.StrayAbort != "", test)
	}
}

func TestABurstIsWaitedOutOnce(t *testing.T) {
	f := newFixture(t, Config{})
	for id := range nvme.CommandID(burstCommands + 4) {
		f.submit(id)
	}
	for range 20 {
		f.Step(0)
	}
	require.Equal(t, burstCommands+4, f.InFlight())
	f.Step(2 * burstGap)
	f.submit(99)
	for range 50 {
		f.Step(2 * burstGap)
	}
	assert.Zero(t, f.InFlight())
}

func TestARetryDoesNotFailAndAFlushCanFailForGood(t *testing.T) {
	f := newFixture(t, Config{Faults: []Fault{Error}})
	flush := func() nvme.Completion {
		var command nvme.Command
		command.SetNamespace(1)
		f.host.Submit(&command)
		completion, _ := f.settle()
		return completion
	}
	for range 200 {
		if flush().Status() != nvme.StatusSuccess {
			require.Zero(t, flush().Status())
		}
	}
	assert.Greater(t, f.Struck[Error], uint64(15))
	f.FailFlushes()
	for range 2 {
		assert.True(t, flush().DoNotRetry())
	}
}

func TestNoStallStrikesWhileTheDriverRecovers(t *testing.T) {
	f := newFixture(t, Config{Faults: []Fault{Fatal, Hang}})
	f.untilStall()
	require.NoError(t, f.host.Disable())
	require.NoError(t, f.host.Enable())
	for id := range nvme.CommandID(100) {
		f.submit(id)
		_, arrived := f.settle()
		require.True(t, arrived)
	}
	f.Fetched(model.Job{Command: nvme.Command{0x0c}})
	f.untilStall()
}
