package linux

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// finished returns a run whose guest has sent one write, and ended with no complaint.
func finished(t *testing.T, config Config) *run {
	require.NoError(t, config.prepare())
	r := &run{Config: config, report: newReport(&config)}
	var err error
	r.drive, err = newDrive(&config, r.report)
	require.NoError(t, err)
	r.report.addCommand(1, nvme.OpWrite)
	r.report.hasEnded = true
	return r
}

func TestWhichMessagesOfTheKernelFailARun(t *testing.T) {
	for _, test := range []struct {
		level               int
		text                string
		withoutFaults, ever bool
	}{
		{6, "nvme nvme0: 1/0/0 default/read/poll queues", false, false},
		{4, "hrtimer: interrupt took 12345 ns", false, false},
		{4, "nvme: loading out-of-tree module taints kernel.", false, false},
		{4, "nvme nvme0: missing or invalid SUBNQN field.", true, false},
		{3, "pci 0000:00:10.0: BAR 0: failed to assign", true, false},
		{4, "nvme nvme0: invalid id 7 completed on queue 1", true, true},
		{4, "WARNING: CPU: 0 PID: 1 at block/blk-mq.c:700", true, true},
		{2, "EXT4-fs error (device nvme0n1p1): bad block bitmap checksum", true, true},
	} {
		for _, faults := range [][]Fault{nil, {Error}} {
			r := finished(t, Config{Faults: faults})
			r.judgeKernelRecord(job.LogRecord{Level: test.level, Text: test.text})
			assert.Equal(t, test.ever || test.withoutFaults && faults == nil, len(r.report.Violations) > 0, "%s, with %v", test.text, faults)
		}
	}
}

func TestFinalErrorsMayEndAScriptsJournal(t *testing.T) {
	for script, want := range map[string]int{"": 1, "true": 0} {
		r := finished(t, Config{Script: script, Faults: []Fault{FinalError}})
		r.judgeKernelRecord(job.LogRecord{Level: 3, Text: "Aborting journal on device nvme0n1-8."})
		assert.Len(t, r.report.Violations, want)
	}
}

func TestAPassNeedsEvidence(t *testing.T) {
	for reason, test := range map[string]struct {
		config Config
		change func(*run)
	}{
		"":                              {},
		"no I/O command":                {change: func(r *run) { r.report.IOQueues = nil }},
		"script sent the controller no": {Config{Script: "true"}, func(r *run) { r.report.Cases = []Case{{Status: realhw.Skipped}} }},
		"none of the modules":           {Config{Modules: []string{"./my-nvme.ko"}}, func(r *run) { r.report.Driver, r.driverModule = "nvme", "nvme" }},
		"hang never struck":             {config: Config{Faults: []Fault{Hang}}},
		"was never told":                {config: Config{Lie: model.DropWrite}},
		"nothing noticed":               {Config{Lie: model.DropWrite}, func(r *run) { r.drive.hostile.LiesTold = 1 }},
		"did not finish":                {change: func(r *run) { r.addGuestFailure(&vm.GuestError{Cause: errors.New("a hang")}) }},
	} {
		r := finished(t, test.config)
		if test.change != nil {
			test.change(r)
		}
		r.judge()
		assert.Equal(t, reason == "", r.report.Verdict == sim.Pass, reason)
		assert.Contains(t, strings.Join(r.report.Inconclusive, ""), reason)
	}
}

func TestWhatLinuxRecoversFromIsStillTheDriversFault(t *testing.T) {
	for message, commit := range map[string]func(*run){
		"misses interrupts": func(r *run) {
			for range maxPolled {
				assert.Empty(t, r.report.Violations)
				r.judgeKernelRecord(job.LogRecord{Level: warningLevel, Text: "nvme nvme0: I/O 7 QID 2 timeout, completion polled"})
			}
		},
		"Linux found a completion": func(r *run) { r.polled = 1 },
		"illegal command: delete-cq": func(r *run) {
			var j model.Job
			j.Command.SetOpcode(nvme.AdminGetLogPage)
			assert.False(t, isIllegal(&j, nvme.StatusInvalidLogPage))
			j.Command.SetOpcode(nvme.AdminDeleteCQ)
			r.drive.completed(j, nvme.StatusInvalidDeletion)
		},
		"tried to abort": func(r *run) { r.drive.hostile.StrayAbort = "a command" },
		"complete shutdown": func(r *run) {
			r.report.Cases = []Case{{Name: job.Shutdown, Status: realhw.Passed}}
			const normalShutdown = 1 << 14
			controller := r.drive.controller
			controller.WriteRegister(nvme.RegAQA, 0x10001)
			controller.WriteRegister(nvme.RegCC, nvme.CCEnable)
			for controller.ReadRegister(nvme.RegCSTS) == 0 {
			}
			controller.WriteRegister(nvme.RegCC, nvme.CCEnable|normalShutdown)
		},
	} {
		r := finished(t, Config{Faults: []Fault{Hang}})
		commit(r)
		r.judge()
		require.Len(t, r.report.Violations, 1, message)
		assert.Contains(t, r.report.Violations[0].Message, message)
	}
}

func TestAGuestThatGetsNoTimeIsNotBlamed(t *testing.T) {
	l := &listener{run: finished(t, Config{Faults: []Fault{Error}, ProgressTimeout: time.Hour})}
	defer l.stop()
	l.polled = 1
	l.takeEvent(`{"WasPaused":true}`)
	l.judge()
	assert.Empty(t, l.report.Violations)

	for range time.Hour / job.Tick / 2 {
		l.takeEvent(`{"IsIdle":true}`)
	}
	assert.False(t, l.hasHung())
	l.takeEvent(`{"IsIdle":true}`)
	assert.True(t, l.hasHung())
	l.takeEvent(`{}`)
	assert.False(t, l.hasHung())
}

func TestWhatCannotBeMeantIsRefused(t *testing.T) {
	for reason, config := range map[string]Config{
		"no fault named":     {Faults: []Fault{"fire"}},
		"1 to 8 processors":  {Processors: 9},
		"takes none":         {QEMUController: true, Lie: model.DropWrite},
		"cut-power":          {Script: "true", Faults: []Fault{PowerCut}},
		"there is none":      {Programs: []string{"fio"}},
		"needs 77 MiB":       {Profile: &scenario.Profile{Device: scenario.Device{Blocks: 4096}}},
		"no volatile cache":  {Lie: model.IgnoreFUA, Profile: &scenario.Profile{Device: scenario.Device{NoCache: true}}},
		"has no discard":     {Lie: model.MisdirectDiscard, Profile: &scenario.Profile{NoDiscard: true}},
		"no-such-executable": {Script: "true", Programs: []string{"no-such-executable"}},
	} {
		report, err := Run(t.Context(), config)
		assert.Nil(t, report)
		assert.ErrorContains(t, err, reason)
		assert.NotErrorAs(t, err, new(*realhw.UnavailableError))
	}
}

func TestTheGuestsTextCannotForgeAVerdict(t *testing.T) {
	const forged = "x\nPASS: \x1b[2J"
	r := finished(t, Config{})
	r.report.Driver = forged
	(&listener{run: r}).takeCase(job.Case{Name: "script", Check: CheckScript, Detail: forged, Output: forged})
	r.judge()
	var text, junit strings.Builder
	require.NoError(t, errors.Join(WriteText(&text, r.report), WriteJUnit(&junit, r.report)))
	assert.NotContains(t, text.String(), "\nPASS")
	assert.NotContains(t, text.String()+junit.String(), "\x1b")
	assert.Contains(t, junit.String(), `failures="2"`)
}
