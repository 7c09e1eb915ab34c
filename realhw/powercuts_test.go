package realhw

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// newCutDrive returns a drive, and the configuration for one power cut of it.
func newCutDrive(t *testing.T, geometry model.Config) (*fakeDrive, Config) {
	drive := newFakeDrive(t, geometry)
	config := drive.config(Suites{SkipConformance: true, FirstSeed: 1, PowerCuts: 1})
	config.Cut, config.OutDir = drive.asCut(drive.cut), t.TempDir()
	return drive, config
}

func TestAnHonestDriveSurvivesPowerCuts(t *testing.T) {
	for _, geometry := range []model.Config{{}, {BlockBytes: 4096}, {NoCache: true}} {
		_, config := newCutDrive(t, geometry)
		config.PowerCuts = 4
		report, d := mustRun(t, config)
		require.Equal(t, sim.Pass, report.Verdict, report)
		require.Len(t, d.PowerCuts, 4)
		require.Equal(t, GuardsWhole, d.Guards)
		for i, c := range d.PowerCuts {
			require.NotZero(t, c.Flushed.Writes)
			if triesFUA := i%2 == 0; triesFUA {
				require.Equal(t, !geometry.NoCache, c.FUA.Writes > 0 && c.Unpromised.Lost > 0)
			}
		}
	}
}

func TestADriveThatIgnoresFUAIsFoundAndThenDistrusted(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	drive.onCommand = func(c *nvme.Command) { c.SetFUA(false) }
	report, d := mustRun(t, config)
	require.Len(t, report.Violations, 1)
	require.Contains(t, report.findViolation(check.Durability, check.BlameDevice).Message, "ignores FUA")
	require.True(t, readProfile(t, d).DistrustFUA)

	config.DistrustFUA = true
	report, d = mustRun(t, config)
	require.Equal(t, sim.Pass, report.Verdict)
	require.NotZero(t, d.PowerCuts[0].Flushed.Writes)
}

func TestADriveThatIgnoresFlushIsFound(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	drive.onOpcode(nvme.OpFlush, makeNoOp)
	report, d := mustRun(t, config)
	require.Contains(t, report.findViolation(check.Durability, check.BlameDevice).Message, "confirmed as flushed")
	require.False(t, readProfile(t, d).DistrustFUA)
}

func TestACutThatDoesNotStrikeIsNoPass(t *testing.T) {
	for why, change := range map[string]func(*Config, *fakeDrive, context.CancelFunc){
		"still answering": func(*Config, *fakeDrive, context.CancelFunc) {},
		// The writes go on when the fresh blocks are used up.
		"check that the command cuts": func(c *Config, _ *fakeDrive, _ context.CancelFunc) { c.Blocks = MinWindowBlocks },
		// The first cap is reached by the initial fill, and the second by the writes after it.
		"cap on bytes":                func(c *Config, _ *fakeDrive, _ context.CancelFunc) { c.CapBytes = 200_000 },
		"raise it with --max-written": func(c *Config, _ *fakeDrive, _ context.CancelFunc) { c.CapBytes = 600_000 },
		"no outlet": func(c *Config, d *fakeDrive, _ context.CancelFunc) {
			c.Cut = func(ctx context.Context) error { return errors.Join(d.asCut(d.cut)(ctx), errors.New("no outlet")) }
		},
		"interrupted": func(c *Config, _ *fakeDrive, cancel context.CancelFunc) {
			c.Cut = func(ctx context.Context) error { cancel(); return ctx.Err() }
		},
		// One failed write is not a cut.
		"did not strike": func(c *Config, d *fakeDrive, _ context.CancelFunc) {
			var fails atomic.Bool
			c.Cut = func(context.Context) error { fails.Store(true); return nil }
			d.onCommand = func(command *nvme.Command) {
				if command.Opcode() == nvme.OpWrite && fails.Swap(false) {
					command.SetPRP1(1 << 50)
				}
			}
		},
	} {
		drive, config := newCutDrive(t, model.Config{})
		config.PowerCuts, config.Cut = 2, func(context.Context) error { return nil }
		ctx, cancel := context.WithCancel(t.Context())
		change(&config, drive, cancel)
		report, err := Run(ctx, config)
		cancel()
		require.ErrorContains(t, err, why)
		require.Equal(t, sim.Inconclusive, report.Verdict, why)
		require.Empty(t, report.Drives[0].PowerCuts)
	}
}

func TestAnotherDriveAfterACutIsLeftAlone(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	config.PowerCuts = 2
	config.Cut = drive.asCut(func() {
		drive.model.PowerCut(0, 0)
		drive.deadReads, drive.identity = 1, "OTHER"
		drive.onCommand = func(c *nvme.Command) { t.Errorf("the other drive got a %v", c.Opcode()) }
	})
	report, err := Run(t.Context(), config)
	require.ErrorContains(t, err, "left alone")
	require.Equal(t, sim.Inconclusive, report.Verdict)
	require.Nil(t, report.Drives[0].After)
}

// recordFile is a file on a disk that may fill up.
type recordFile struct {
	*os.File
	full atomic.Bool
}

func (r *recordFile) WriteAt(data []byte, offset int64) (int, error) {
	if runtime.Gosched(); r.full.Load() {
		return 0, errors.New("no space left")
	}
	return r.File.WriteAt(data, offset)
}

func newRecordFile(t *testing.T) *recordFile {
	file, err := os.Create(filepath.Join(t.TempDir(), "cut.log"))
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return &recordFile{File: file}
}

func TestTwoPhases(t *testing.T) {
	drive, config := newCutDrive(t, model.Config{})
	record := newRecordFile(t)
	config.Blocks = 1 << 19
	require.NoError(t, WriteUntilCut(t.Context(), config, record))
	drive.changed = nil
	require.ErrorContains(t, WriteUntilCut(t.Context(), config, record), "not empty")
	whole, err := os.ReadFile(record.Name())
	require.NoError(t, err)
	verify := func(config Config, content []byte) (*Report, error) {
		require.NoError(t, os.WriteFile(record.Name(), content, 0o666))
		return VerifyAfterCut(t.Context(), config, record.Name())
	}

	var confirmed []uint64
	for _, content := range [][]byte{whole, whole[:len(whole)/2+1]} {
		report, err := verify(config, content)
		require.NoError(t, err)
		require.Equal(t, sim.Pass, report.Verdict)
		c := report.Drives[0].PowerCuts[0]
		confirmed = append(confirmed, c.Flushed.Writes+c.FUA.Writes+c.Unpromised.Writes)
	}
	require.Greater(t, confirmed[0], confirmed[1], "a torn record promises less")

	damaged := append([]byte(nil), whole...)
	damaged[len(whole)/2] ^= 1
	for why, content := range map[string][]byte{"no command": nil, "corrupt": damaged, "the record:": []byte("a text file, and no commit log at all")} {
		report, err := verify(config, content)
		require.ErrorContains(t, err, why)
		require.Nil(t, report)
	}

	wider, another := config, config
	wider.Blocks, another.Serial = 0, "OTHER-0001"
	_, err = verify(wider, whole)
	require.ErrorContains(t, err, "another drive, namespace or window")
	drive.identity = "OTHER"
	_, err = verify(another, whole)
	require.ErrorContains(t, err, "another drive, namespace or window")
	require.Empty(t, drive.changed)

	drive.identity = ""
	drive.store(t, guardBlocks, make([]byte, 64*512))
	report, err := verify(config, whole)
	require.NoError(t, err)
	require.NotNil(t, report.findViolation(check.Durability, check.BlameDevice))
}

func TestTheRecordOfACutThatMissedIsNoPass(t *testing.T) {
	_, config := newCutDrive(t, model.Config{})
	record := newRecordFile(t)
	config.Cut = func(context.Context) error { return nil }
	require.ErrorIs(t, WriteUntilCut(t.Context(), config, record), powercut.ErrMissed)
	report, err := VerifyAfterCut(t.Context(), config, record.Name())
	require.NoError(t, err)
	require.Equal(t, sim.Inconclusive, report.Verdict)
}

func TestARecordThatFailsIsNoCut(t *testing.T) {
	_, config := newCutDrive(t, model.Config{})
	record := newRecordFile(t)
	config.Cut = func(context.Context) error { record.full.Store(true); return nil }
	require.ErrorContains(t, WriteUntilCut(t.Context(), config, record), "no space left")
}

func TestTheTimeUntilTheDriveIsReady(t *testing.T) {
	// A namespace that is not ready is asked again every 100 ms. The clock also advances by 1 ms whenever it is read.
	for notReady, wantMilliseconds := range map[int]float64{0: 0, 70: 7000} {
		for _, inTwoPhases := range []bool{false, true} {
			drive, config := newCutDrive(t, model.Config{})
			reads := -1 << 30
			drive.failIf(nvme.OpRead, nvme.StatusNotReady, func(*nvme.Command) bool { reads++; return reads > 0 && reads <= notReady })
			config.Cut = drive.asCut(func() { drive.cut(); reads = 0 })
			run := Run
			if record := newRecordFile(t); inTwoPhases {
				require.NoError(t, WriteUntilCut(t.Context(), config, record))
				drive.clock.Sleep(time.Hour)
				run = func(ctx context.Context, config Config) (*Report, error) {
					return VerifyAfterCut(ctx, config, record.Name())
				}
			}
			report, err := run(t.Context(), config)
			require.NoError(t, err)
			require.InDelta(t, wantMilliseconds+250, report.Drives[0].PowerCuts[0].ReadyMilliseconds, 249)
			require.Contains(t, string(printed(t, WriteJSON, report)), `"ready_ms": `)
		}
	}
}
