package devicetest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/internal/testclock"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
)

func (f *flawedBus) runOnly(t *testing.T, name string) devicetest.Result {
	options := wideWindow
	options.Cases = []string{name}
	report, err := f.run(options)
	require.NoError(t, err)
	require.Len(t, report.Results, 1)
	return report.Results[0]
}

func TestABreachShowsTheCommandsThatExplainIt(t *testing.T) {
	const read, write, flush, zeroes = nvme.OpRead, nvme.OpWrite, nvme.OpFlush, nvme.OpWriteZeroes
	for _, test := range []struct {
		bus           flawedBus
		name, section string
		shows         []nvme.Opcode
	}{
		{executes(flush, model.Execution{Lie: model.IgnoreFlush}), "flush-survives-power-cut", "7.2", []nvme.Opcode{write, flush, read}},
		{executes(write, model.Execution{Lie: model.IgnoreFUA}), "fua-survives-power-cut", "3.2.6", []nvme.Opcode{write, read}},
		{misreads(func(c *nvme.Command) {
			if c.Opcode() == zeroes {
				c.SetBlocks(c.Blocks() + 1)
			}
		}), "write-zeroes", "3.2.8", []nvme.Opcode{write, zeroes, read}},
		// These come before the case gets to its subject, so its own clause is not the one that is broken.
		{executes(write, model.Execution{Status: nvme.StatusInternal}), "write-zeroes", "3.2.6", []nvme.Opcode{write}},
		{reports(func(c *nvme.Completion) { c.SetSQID(0) }), "write-zeroes", "4.2.1", []nvme.Opcode{write}},
		{replacesStatus(nvme.StatusLBARange, 0), "status-past-the-end", "3.1.2", []nvme.Opcode{read}},
	} {
		evidence := newFlawedBus(t, test.bus).runOnly(t, test.name).Evidence
		require.NotNil(t, evidence, test.name)
		assert.Equal(t, test.section, evidence.Clause.Section, test.name)
		var shown []nvme.Opcode
		for _, exchange := range evidence.Exchanges {
			shown = append(shown, exchange.Command.Opcode())
			assert.Equal(t, exchange.Command.ID(), exchange.Completion.ID())
		}
		assert.Equal(t, test.shows, shown, test.name)
	}
}

func TestEvidenceHasTheBytesThatWereInTheQueues(t *testing.T) {
	var want devicetest.Exchange
	bus := newFlawedBus(t, flawedBus{completed: func(_ *flawedBus, command *nvme.Command, completion *nvme.Completion) {
		completion.SetStatus(nvme.StatusSuccess)
		want = devicetest.Exchange{Command: new(*command), Completion: new(*completion)}
	}})
	got := bus.runOnly(t, "status-lba-overflow").Evidence.Exchanges
	assert.Equal(t, []devicetest.Exchange{want}, got)

	silent := newFlawedBus(t, reports(func(c *nvme.Completion) { c.SetPhase(false) })).runOnly(t, "flush").Evidence.Exchanges
	require.Len(t, silent, 1)
	assert.Nil(t, silent[0].Completion)
}

// lenientAdmin lets Identify succeed with any CNS.
type lenientAdmin struct {
	*flawedBus
	sent nvme.Command
}

func (l *lenientAdmin) WriteRegister(register device.Register, value uint32) {
	l.flawedBus.WriteRegister(register, value)
	if register == nvme.RegDoorbells {
		l.sent = nvme.Command(l.memory[l.queues[0]][(value-1)*nvme.CommandBytes:])
		(*nvme.Completion)(l.memory[l.queues[1]][(value-1)*nvme.CompletionBytes:]).SetStatus(nvme.StatusSuccess)
	}
}

func TestAnAdminCommandIsShownAsTheAdapterSentIt(t *testing.T) {
	options := wideWindow
	options.Cases = []string{"status-bad-identify"}
	for version, want := range map[uint32]devicetest.Verdict{0x10200: devicetest.Breach, 0x10100: devicetest.Skipped} {
		bus := &lenientAdmin{flawedBus: newFlawedBus(t, flawedBus{register: func(register device.Register, value uint32) uint32 {
			if register == nvme.RegVS {
				return version
			}
			return value
		}})}
		var before nvme.Command
		options.OnCase = func(string) { before = bus.sent }
		report, err := devicetest.Run(bus, new(testclock.Clock), options)
		require.NoError(t, err)
		require.Equal(t, want, report.Results[0].Verdict)
		if want == devicetest.Breach {
			shown := report.Results[0].Evidence.Exchanges[0]
			assert.True(t, shown.IsAdmin)
			assert.Equal(t, before.ID()+1, shown.Command.ID())
			assert.Equal(t, shown.Command.ID(), shown.Completion.ID())
			assert.EqualValues(t, bus.queues[2], shown.Command.PRP1())
		}
	}
}

func TestAnUnknownCaseIsRefusedBeforeAnyCommand(t *testing.T) {
	bus, options := newFlawedBus(t, flawedBus{}), wideWindow
	options.Cases = []string{"flush", "flsh"}
	_, err := bus.run(options)
	assert.ErrorContains(t, err, `no case named "flsh"; it has: registers, mappings`)
	assert.Empty(t, bus.queues)
}

// A device that obeys them loses nothing: each is a read, or has an opcode that moves no data.
func TestTheSevenIllegalCasesOnlyRead(t *testing.T) {
	var current string
	sent := map[string][]nvme.Opcode{}
	bus := newFlawedBus(t, flawedBus{received: func(_ *flawedBus, c *nvme.Command) { sent[current] = append(sent[current], c.Opcode()) }})
	options := wideWindow
	options.OnCase = func(name string) { current = name }
	report, err := bus.run(options)
	require.NoError(t, err)
	illegal := map[string][]nvme.Opcode{}
	for _, result := range report.Results {
		if result.Illegal {
			illegal[result.Case] = sent[result.Case]
		}
	}
	read := []nvme.Opcode{nvme.OpRead}
	assert.Equal(t, map[string][]nvme.Opcode{
		"status-bad-opcode": {0x7c}, "status-bad-namespace": read, "status-past-the-end": read, "status-lba-overflow": read,
		"status-too-long": read, "status-prp-offset": read, "status-bad-identify": nil,
	}, illegal)
}
