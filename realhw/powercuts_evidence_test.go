package realhw

import (
	"context"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// Offsets in the health log.
const powerCyclesByte, unsafeShutdownsByte = 112, 144

func fixCounters(count byte) func(*nvme.Command, []byte) nvme.Status {
	return onHealth(func(log []byte) { log[powerCyclesByte], log[unsafeShutdownsByte] = count, count })
}

func TestACutNeedsEvidenceThatPowerWasLost(t *testing.T) {
	for name, c := range map[string]struct {
		noCache  bool
		prepare  func(*fakeDrive, *Config)
		evidence string
	}{
		"counted": {true, func(*fakeDrive, *Config) {}, "unsafe shutdowns rose from 0 to 1"},
		"power cycles counted": {true, func(d *fakeDrive, _ *Config) {
			d.onAdmin = onHealth(func(log []byte) { log[unsafeShutdownsByte] = 0 })
		}, "power cycles rose"},
		"data gone":         {false, func(d *fakeDrive, _ *Config) { d.onAdmin = fixCounters(9) }, "not flushed are gone"},
		"gone from the bus": {true, func(d *fakeDrive, _ *Config) { d.onAdmin = fixCounters(0) }, "all ones"},
		"back before it was missed": {true, func(d *fakeDrive, c *Config) {
			d.onAdmin = fixCounters(0)
			c.Cut = d.asCut(func() { d.model.PowerCut(0, 0) })
		}, "power-on values"},
		"a stall":                        {false, func(d *fakeDrive, c *Config) { c.Cut = d.asCut(d.stall) }, ""},
		"a lost link, with no new count": {false, func(d *fakeDrive, c *Config) { d.onAdmin, c.Cut = fixCounters(9), d.asCut(d.leaveTheBus) }, ""},
	} {
		drive, config := newCutDrive(t, model.Config{NoCache: c.noCache})
		c.prepare(drive, &config)
		report, _ := Run(t.Context(), config)
		if cuts := report.Drives[0].PowerCuts; c.evidence == "" {
			assert.Equal(t, sim.Inconclusive, report.Verdict, name)
			assert.Regexp(t, "nothing shows that the drive lost power|still had power", report.Inconclusive[0], name)
		} else if assert.Equal(t, sim.Pass, report.Verdict, "%s: %v", name, report.Inconclusive) {
			assert.Contains(t, cuts[0].Evidence, c.evidence, name)
		}
	}
}

func TestACutAfterAStallFindsTheDriveIdle(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	// The reset after the timeout is the first, and the write phase ends with the second.
	idle, resets := make(chan struct{}), 0
	config.Bus = onReset{drive, func() {
		if resets > 0 || drive.stalled.Load() {
			if resets++; resets == 2 {
				close(idle)
			}
		}
	}}
	config.Cut = func(ctx context.Context) error {
		drive.stalled.Store(true)
		<-idle
		return drive.asCut(drive.cut)(ctx)
	}
	report, err := Run(t.Context(), config)
	assert.ErrorContains(t, err, "stopped answering while it still had power")
	assert.Equal(t, sim.Inconclusive, report.Verdict)
}

type onReset struct {
	device.Bus
	call func()
}

func (b onReset) WriteRegister(register device.Register, value uint32) {
	if register == nvme.RegCC && value&nvme.CCEnable == 0 {
		b.call()
	}
	b.Bus.WriteRegister(register, value)
}

func TestAVerifyPhaseAloneKnowsTheHealthBeforeTheCut(t *testing.T) {
	const mediaErrorsByte = 160
	for want, prepare := range map[sim.Verdict]func(*fakeDrive, *Config){
		sim.Pass:         func(*fakeDrive, *Config) {},
		sim.Inconclusive: func(d *fakeDrive, c *Config) { c.Cut = d.asCut(d.leaveTheBus) },
		sim.Violation: func(d *fakeDrive, _ *Config) {
			d.onAdmin = onHealth(func(log []byte) { log[mediaErrorsByte] = log[powerCyclesByte] })
		},
	} {
		drive, config := newCutDrive(t, model.Config{NoCache: true})
		record := newRecordFile(t)
		prepare(drive, &config)
		require.NoError(t, WriteUntilCut(t.Context(), config, record))
		report, err := VerifyAfterCut(t.Context(), config, record.Name())
		require.NoError(t, err)
		assert.Equal(t, want, report.Verdict)
	}
}

func TestAStatusThatMayBeRetriedAfterACutIsNoLostData(t *testing.T) {
	const always = 1 << 30
	for name, c := range map[string]struct {
		status  nvme.Status
		times   int
		verdict sim.Verdict
		isLost  bool
	}{
		"not ready for a minute": {nvme.StatusNotReady, 600, sim.Pass, false},
		"never ready":            {nvme.StatusNotReady, always, sim.Inconclusive, false},
		"not ready, for good":    {nvme.StatusNotReady | doNotRetry, 1, sim.Violation, false},
		"an error that passes":   {nvme.StatusUnrecoveredRead, 2, sim.Violation, false},
		"a media error":          {nvme.StatusUnrecoveredRead | doNotRetry, 1, sim.Violation, true},
		"one that stays":         {nvme.StatusUnrecoveredRead, 6, sim.Violation, true},
	} {
		drive, config := newCutDrive(t, model.Config{})
		config.Overwrite = true // so the first read comes after the cut
		reads := 0
		drive.failIf(nvme.OpRead, c.status, func(*nvme.Command) bool { reads++; return reads <= c.times })
		report, _ := Run(t.Context(), config)
		assert.Equal(t, c.verdict, report.Verdict, name)
		assert.Equal(t, c.isLost, report.findViolation(check.Durability, check.BlameDevice) != nil, name)
	}
}

func TestOnlyFailuresForTheLossOfPowerAreExcused(t *testing.T) {
	for _, c := range []struct {
		status                   nvme.Status
		failures, goodAfterwards int
		want                     sim.Verdict
	}{
		{nvme.StatusPowerLoss, 50, 0, sim.Pass},
		{nvme.StatusPowerLoss, 1, 50, sim.Inconclusive},
		{nvme.StatusWriteFault, 1, 0, sim.Inconclusive},
		{nvme.StatusWriteFault, powercut.Depth, 0, sim.Inconclusive},
		{nvme.StatusWriteFault, powercut.Depth + 1, 0, sim.Violation},
	} {
		drive, config := newCutDrive(t, model.Config{})
		var asked atomic.Bool
		config.Cut = func(context.Context) error { asked.Store(true); return nil }
		since := 0
		drive.answer = func(*nvme.Command) nvme.Status {
			if !asked.Load() {
				return nvme.StatusSuccess
			}
			// The cut waits for the host to have collected the last failure.
			if since++; since > c.failures+c.goodAfterwards+2*powercut.Depth {
				asked.Store(false)
				drive.model.PowerCut(0, 0)
			}
			if since <= c.failures {
				return c.status
			} else if c.goodAfterwards == 0 {
				return nvme.StatusPowerLoss
			}
			return nvme.StatusSuccess
		}
		report, d := mustRun(t, config)
		assert.Equal(t, c.want, report.Verdict, "%+v: %v", c, report.Inconclusive)
		assert.Equal(t, c.want != sim.Pass, len(d.FailedCommands) > 0)
	}
}

func TestAWritePhaseAloneDoesNotHideAFailedCommand(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	writes := 0
	drive.failIf(nvme.OpWrite, nvme.StatusWriteFault, func(*nvme.Command) bool { writes++; return writes == 1 })
	record := newRecordFile(t)
	assert.ErrorContains(t, WriteUntilCut(t.Context(), config, record), "the power was not cut, since the drive failed a legal command: write")
	report, err := VerifyAfterCut(t.Context(), config, record.Name())
	require.NoError(t, err)
	assert.Equal(t, sim.Inconclusive, report.Verdict)
}

// syncedRecord knows how much of it would outlive the machine.
type syncedRecord struct {
	*os.File
	syncedBytes atomic.Int64
}

func (r *syncedRecord) Sync() error {
	info, err := r.Stat()
	if err == nil {
		r.syncedBytes.Store(info.Size())
	}
	return err
}

func TestTheRecordKeepsUpWhenTheMachineDiesToo(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	record := &syncedRecord{File: newRecordFile(t).File}
	struck, writes, survivingBytes := make(chan struct{}), 0, int64(0)
	config.Cut = func(context.Context) error { <-struck; return nil }
	// The drive ignores FUA only well after the cut was asked for. It loses power once 1,200 writes are on record.
	const recordedBytes = 1200 * 200
	drive.onOpcode(nvme.OpWrite, func(c *nvme.Command) {
		writes++
		c.SetFUA(writes < 800)
		if synced := record.syncedBytes.Load(); survivingBytes == 0 && (synced > recordedBytes || writes == 20_000) {
			survivingBytes = synced
			drive.model.PowerCut(0, 0)
			close(struck)
		}
	})
	require.NoError(t, WriteUntilCut(t.Context(), config, record))
	require.Greater(t, survivingBytes, int64(recordedBytes))
	require.NoError(t, record.Truncate(survivingBytes))
	report, err := VerifyAfterCut(t.Context(), config, record.Name())
	require.NoError(t, err)
	assert.NotNil(t, report.findViolation(check.Durability, check.BlameDevice))
}

func TestAnInterruptEndsTheWaitForTheCutCommandButNotTheCommand(t *testing.T) {
	t.Parallel()
	_, config := newCutDrive(t, model.Config{})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stillRuns := make(chan error)
	config.Cut = func(ctx context.Context) error {
		interrupt()
		stillRuns <- nil
		stillRuns <- ctx.Err()
		return nil
	}
	report, err := Run(ctx, config)
	assert.ErrorContains(t, err, "the cut command is left running")
	assert.Equal(t, sim.Inconclusive, report.Verdict)
	<-stillRuns
	assert.NoError(t, <-stillRuns)
}
