package devicetest_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/internal/testclock"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

func casesWith(report devicetest.Report, verdict devicetest.Verdict) (names []string) {
	for _, result := range report.Results {
		if result.Verdict == verdict {
			names = append(names, result.Case)
		}
	}
	return names
}

func TestModelConforms(t *testing.T) {
	for i, config := range []model.Config{
		{MaxTransferPages: 1024, Scatter: 1},
		{MaxTransferPages: 1024, BlockBytes: 4096, Deallocated: nvme.DeallocatedOnes, DoorbellStride: 3},
		{MaxTransferPages: 2, QueueEntries: 2, ReadyPolls: 1000, NoCache: true},
		{BlockBytes: 2048, QueueEntries: 7, Reorder: 1, Deallocated: nvme.DeallocatedZeros, AtomicBlocks: 4},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			config.Capacity = 1 << 48
			bus, err := model.New(config)
			require.NoError(t, err)
			report, err := devicetest.Run(bus, new(testclock.Clock), devicetest.Options{
				Window:   devicetest.Window{First: 1<<48 - 1<<33, Blocks: 1 << 33},
				PowerCut: func() { bus.PowerCut(0, 0) },
			})
			require.NoError(t, err)
			require.NoError(t, report.Err())
			assert.Empty(t, casesWith(report, devicetest.Differs))
			if config.MaxTransferPages == 1024 {
				assert.Empty(t, casesWith(report, devicetest.Skipped))
			}
			_, faulted := bus.TakeDMAFault()
			assert.False(t, faulted)
		})
	}
}

// flawedBus is a model with a hook at each step of a command.
type flawedBus struct {
	*model.Controller
	// received may change the command, as if the controller had misread it.
	received func(*flawedBus, *nvme.Command)
	// executions says how the commands of an opcode are carried out, if not correctly.
	executions map[nvme.Opcode]model.Execution
	// completed sees the entry before the host does.
	completed func(*flawedBus, *nvme.Command, *nvme.Completion)
	register  func(device.Register, uint32) uint32
	mapError  error

	memory   map[device.IOVA][]byte
	queues   []device.IOVA // the first mappings; the I/O rings are the last two
	commands int
}

const adapterMappings = 5

func newFlawedBus(t *testing.T, f flawedBus) *flawedBus {
	var err error
	f.Controller, err = model.New(model.Config{Manual: true, Capacity: 1 << 33, Deallocated: nvme.DeallocatedZeros})
	require.NoError(t, err)
	f.memory = map[device.IOVA][]byte{}
	return &f
}

func (f *flawedBus) Map(memory []byte, access device.Access) (device.IOVA, error) {
	if len(f.queues) == adapterMappings && f.mapError != nil {
		return 0, f.mapError
	}
	address, err := f.Controller.Map(memory, access)
	f.memory[address] = memory
	if len(f.queues) < adapterMappings {
		f.queues = append(f.queues, address)
	}
	return address, err
}

func (f *flawedBus) Unmap(address device.IOVA) error {
	delete(f.memory, address)
	return f.Controller.Unmap(address)
}

func (f *flawedBus) at(address nvme.IOVA) []byte {
	return f.memory[device.IOVA(address.Page())][address.OffsetBytes():]
}

func (f *flawedBus) ReadRegister(register device.Register) uint32 {
	value := f.Controller.ReadRegister(register)
	if f.register != nil {
		return f.register(register, value)
	}
	return value
}

func (f *flawedBus) WriteRegister(register device.Register, value uint32) {
	const ioTail, entries = nvme.RegDoorbells + 8, 31
	if register != ioTail {
		f.Controller.WriteRegister(register, value)
		return
	}
	f.commands++
	slot := (int(value) + entries - 1) % entries
	command := (*nvme.Command)(f.memory[f.queues[3]][slot*nvme.CommandBytes:])
	if f.received != nil {
		f.received(f, command)
	}
	f.Controller.WriteRegister(register, value)
	f.Execute(command.ID(), f.executions[command.Opcode()])
	f.Complete(command.ID())
	if f.completed != nil {
		f.completed(f, command, (*nvme.Completion)(f.memory[f.queues[4]][slot*nvme.CompletionBytes:]))
	}
}

func (f *flawedBus) run(options devicetest.Options) (devicetest.Report, error) {
	options.PowerCut = func() { f.PowerCut(0, 0) }
	return devicetest.Run(f, new(testclock.Clock), options)
}

func executes(opcode nvme.Opcode, how model.Execution) flawedBus {
	return flawedBus{executions: map[nvme.Opcode]model.Execution{opcode: how}}
}

func misreads(change func(*nvme.Command)) flawedBus {
	return flawedBus{received: func(_ *flawedBus, c *nvme.Command) { change(c) }}
}

func reports(change func(*nvme.Completion)) flawedBus {
	return flawedBus{completed: func(_ *flawedBus, _ *nvme.Command, c *nvme.Completion) { change(c) }}
}

func replacesStatus(old, with nvme.Status) flawedBus {
	return reports(func(c *nvme.Completion) {
		if c.Status() == old {
			c.SetStatus(with)
		}
	})
}

// readsLate finishes the latest read once more whenever CSTS is read as halted
// for a second time.
func readsLate() flawedBus {
	var buffer []byte
	halted := false
	return flawedBus{
		completed: func(f *flawedBus, c *nvme.Command, _ *nvme.Completion) {
			if c.Opcode() == nvme.OpRead {
				buffer = f.at(c.PRP1())
			}
		},
		register: func(register device.Register, value uint32) uint32 {
			if register == nvme.RegCSTS {
				if halted && buffer != nil {
					buffer[0] = 0
				}
				halted = value&nvme.CSTSReady == 0
			}
			return value
		},
	}
}

var wideWindow = devicetest.Options{Window: devicetest.Window{First: 100, Blocks: 1<<32 + 100}}

func TestFlawsAreFound(t *testing.T) {
	const breach, differs = devicetest.Breach, devicetest.Differs
	for _, test := range []struct {
		flaw    string
		bus     flawedBus
		verdict devicetest.Verdict
		cases   []string
	}{
		{"ignores flush", executes(nvme.OpFlush, model.Execution{Lie: model.IgnoreFlush}), breach, []string{"flush-survives-power-cut"}},
		{"ignores FUA", executes(nvme.OpWrite, model.Execution{Lie: model.IgnoreFUA}), breach, []string{"fua-survives-power-cut"}},
		{"drops writes", executes(nvme.OpWrite, model.Execution{Lie: model.DropWrite}), breach, []string{"mappings", "full-queue", "fua", "reset-keeps-completed-writes", "reset-under-writes"}},
		{"misdirects writes", executes(nvme.OpWrite, model.Execution{Lie: model.MisdirectWrite}), breach, []string{"prp-one-block", "end-of-window"}},
		{"returns old data", executes(nvme.OpRead, model.Execution{Lie: model.ReturnOldData}), breach, []string{"prp-longest"}},
		{"fails flushes", executes(nvme.OpFlush, model.Execution{Status: nvme.StatusInternal}), breach, []string{"flush"}},
		{"ignores discards", executes(nvme.OpDatasetManagement, model.Execution{Pattern: ^uint64(0)}), differs, []string{"discard"}},
		{"narrows LBAs", misreads(func(c *nvme.Command) { c.SetDword(11, 0) }), breach, []string{"lba-past-32-bits"}},
		{"ignores offsets", misreads(func(c *nvme.Command) { c.SetPRP1(c.PRP1().Page()) }), breach, []string{"prp-one-block-at-offset", "prp-list-by-offset"}},
		{"ignores list offsets", misreads(func(c *nvme.Command) { c.SetPRP2(c.PRP2().Page()) }), breach, []string{"prp-list-to-end-of-page", "prp-list-chained-early"}},
		{"guesses the second page", misreads(func(c *nvme.Command) { c.SetPRP2(c.PRP1().Page() + nvme.PageBytes) }), breach, []string{"prp-two-pages"}},
		{"ignores the namespace", misreads(func(c *nvme.Command) { c.SetNamespace(1) }), breach, []string{"status-bad-namespace"}},
		{"zeroes a block too many", misreads(func(c *nvme.Command) {
			if c.Opcode() == nvme.OpWriteZeroes {
				c.SetBlocks(c.Blocks() + 1)
			}
		}), breach, []string{"write-zeroes"}},
		{"reads a block too many", misreads(func(c *nvme.Command) {
			if c.Opcode() == nvme.OpRead && c.Blocks() == 1 {
				c.SetBlocks(2)
			}
		}), breach, []string{"prp-one-block"}},
		{"discards a block too many", flawedBus{received: func(f *flawedBus, c *nvme.Command) {
			if c.Opcode() == nvme.OpDatasetManagement {
				f.at(c.PRP1())[4]++
			}
		}}, breach, []string{"discard"}},
		{"narrows ids", reports(func(c *nvme.Completion) { c.SetID(c.ID() & 0x7fff) }), breach, []string{"wrap-around", "full-queue"}},
		{"never flips the phase", reports(func(c *nvme.Completion) { c.SetPhase(true) }), breach, []string{"wrap-around"}},
		{"never moves the head", reports(func(c *nvme.Completion) { c.SetSQHead(0) }), breach, []string{"wrap-around"}},
		{"names the wrong queue", reports(func(c *nvme.Completion) { c.SetSQID(0) }), breach, []string{"wrap-around"}},
		{"hides range errors", replacesStatus(nvme.StatusLBARange, 0), breach, []string{"status-past-the-end", "status-lba-overflow"}},
		{"hides bad opcodes", replacesStatus(nvme.StatusInvalidOpcode, 0), breach, []string{"status-bad-opcode"}},
		{"hides long transfers", replacesStatus(nvme.StatusInvalidField, 0), breach, []string{"status-too-long"}},
		{"misses PRP offsets", replacesStatus(nvme.StatusPRPOffset, 0), differs, []string{"status-prp-offset"}},
		{"picks another status", replacesStatus(nvme.StatusInvalidNamespace, nvme.StatusInvalidField), differs, []string{"status-bad-namespace"}},
		{"completes twice", flawedBus{completed: func(f *flawedBus, c *nvme.Command, _ *nvme.Completion) {
			if c.Opcode() == 0x7c {
				f.Post(c.ID(), 0)
			}
		}}, breach, []string{"status-bad-opcode"}},
		{"dies of a bad command", flawedBus{received: func(f *flawedBus, c *nvme.Command) {
			if c.Namespace() == 0 {
				f.Fail()
			}
		}}, breach, []string{"status-bad-namespace"}},
		{"has no version", flawedBus{register: func(register device.Register, value uint32) uint32 {
			if register == nvme.RegVS {
				return 0
			}
			return value
		}}, breach, []string{"registers"}},
		{"runs on after a reset", readsLate(), breach, []string{"reset-ends-dma"}},
	} {
		t.Run(test.flaw, func(t *testing.T) {
			bus := newFlawedBus(t, test.bus)
			report, err := bus.run(wideWindow)
			require.NoError(t, err)
			assert.Subset(t, casesWith(report, test.verdict), test.cases, "%v", report)
			assert.Equal(t, test.verdict == breach, report.Err() != nil)
			assert.Empty(t, bus.memory, "left mapped")
			for _, result := range report.Results {
				if assert.Equal(t, result.Verdict == breach, result.Evidence != nil, result.Case) && result.Evidence != nil {
					assert.NotZero(t, result.Evidence.Clause, result.Case)
					assert.Equal(t, result.Case == "registers", len(result.Evidence.Exchanges) == 0, result.Case)
				}
			}
		})
	}
}

func TestTheHooksAloneAreNoFlaw(t *testing.T) {
	assert.NoError(t, devicetest.Check(newFlawedBus(t, flawedBus{}), new(testclock.Clock), wideWindow))
}

func TestStaysInsideTheWindow(t *testing.T) {
	window := devicetest.Window{First: 1000, Blocks: devicetest.MinWindowBlocks}
	for _, skipIllegal := range []bool{false, true} {
		failed := 0
		bus := newFlawedBus(t, flawedBus{completed: func(f *flawedBus, c *nvme.Command, completion *nvme.Completion) {
			ranges := []nvme.Range{{LBA: c.LBA(), Blocks: c.Blocks()}}
			switch {
			case completion.Status() != nvme.StatusSuccess:
				failed++
				assert.Contains(t, []nvme.Opcode{nvme.OpRead, 0x7c}, c.Opcode())
				return
			case c.Opcode() == nvme.OpFlush:
				return
			case c.Opcode() == nvme.OpDatasetManagement:
				require.Equal(t, 2, c.Ranges())
				ranges = []nvme.Range{nvme.RangeAt(f.at(c.PRP1()), 0), nvme.RangeAt(f.at(c.PRP1()), 1)}
			}
			for _, r := range ranges {
				assert.GreaterOrEqual(t, r.LBA, window.First)
				assert.LessOrEqual(t, nvme.Blocks(r.LBA-window.First)+r.Blocks, window.Blocks)
			}
		}})
		report, err := bus.run(devicetest.Options{Window: window, SkipIllegal: skipIllegal})
		require.NoError(t, errors.Join(err, report.Err()))
		assert.Equal(t, skipIllegal, failed == 0)
		assert.Contains(t, report.String(), "conforms  discard\n")
		assert.Contains(t, report.String(), "skipped   prp-longest: it needs a window of 258 blocks\n")
	}
}

func TestRefusesToStart(t *testing.T) {
	gone := flawedBus{register: func(device.Register, uint32) uint32 { return ^uint32(0) }}
	for _, test := range []struct {
		bus     flawedBus
		window  devicetest.Window
		message string
	}{
		{flawedBus{}, devicetest.Window{}, "needs at least 64"},
		{flawedBus{}, devicetest.Window{First: 1<<33 - 63, Blocks: 64}, "does not fit"},
		{flawedBus{}, devicetest.Window{First: 1<<64 - 1, Blocks: 64}, "does not fit"},
		{gone, wideWindow.Window, "bring-up"},
		{flawedBus{mapError: errors.New("no room")}, wideWindow.Window, "no room"},
	} {
		bus := newFlawedBus(t, test.bus)
		assert.ErrorContains(t, devicetest.Check(bus, new(testclock.Clock), devicetest.Options{Window: test.window}), test.message)
		assert.Zero(t, bus.commands)
		assert.Empty(t, bus.memory)
	}
}

func TestAControllerThatWillNotStopKeepsItsMemory(t *testing.T) {
	bus := newFlawedBus(t, flawedBus{completed: func(f *flawedBus, _ *nvme.Command, _ *nvme.Completion) { f.JamReset(true) }})
	report, err := devicetest.Run(bus, new(testclock.Clock), wideWindow)
	assert.ErrorContains(t, err, "reset failed")
	assert.Equal(t, []string{"reset-keeps-completed-writes"}, casesWith(report, devicetest.Breach))
	assert.Contains(t, casesWith(report, devicetest.Skipped), "reset-ends-dma")
	assert.Greater(t, len(bus.memory), adapterMappings)
}
