package realhw

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/powercut"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// WriteUntilCut is the first phase of a power cut alone, for a cut that takes this machine down too. It
// writes, calls config.Cut, and goes on writing until the drive is gone. The record
// must be empty, and must not lie on the drive. With an odd FirstSeed it tests FUA,
// and with an even one flushes. It returns nil only if the drive stopped
// answering. Whether it lost power is for [VerifyAfterCut] to say.
func WriteUntilCut(ctx context.Context, config Config, record commitlog.Storage) error {
	return writePhase(ctx, config, powercut.WriteOptions{Seed: config.FirstSeed, Record: record})
}

// writePhase runs a write phase that no verify phase follows in this process.
func writePhase(ctx context.Context, config Config, options powercut.WriteOptions) error {
	if config.Cut == nil {
		return errors.New("the write phase needs a command that cuts the power; give it with --cut")
	}
	if n, _ := options.Record.ReadAt(make([]byte, 1), 0); n > 0 {
		return errors.New("the record is not empty, and may be all that is known of an earlier cut; verify it with --verify-after-cut, or name a new file")
	}
	_, err := withTester(ctx, config, func(t *tester) error {
		_, err := t.writeUntilCut(options, true)
		return errors.Join(err, t.drive.Disconnect())
	})
	return err
}

// VerifyAfterCut is the second phase. It writes nothing to the drive.
func VerifyAfterCut(ctx context.Context, config Config, recordPath string) (*Report, error) {
	return verifyAfterCut(ctx, config, recordPath, powercut.VerifyOptions{})
}

func verifyAfterCut(ctx context.Context, config Config, recordPath string, options powercut.VerifyOptions) (*Report, error) {
	record, err := powercut.ReadRecord(recordPath)
	if err != nil {
		return nil, err
	}
	config.Overwrite, config.PowerCuts, config.noWarning = true, 0, true
	config.clock = cmp.Or(config.clock, device.SystemClock())
	openedAt, isOfAnotherDrive := config.clock.Now(), false
	report, err := withTester(ctx, config, func(t *tester) error {
		if isOfAnotherDrive = !record.IsOf(t.drive); isOfAnotherDrive {
			return nil
		}
		return t.verifyCut(record, recordPath, options, openedAt)
	})
	if isOfAnotherDrive {
		return nil, fmt.Errorf("%s is the record of another drive, namespace or window: give those of the write phase", recordPath)
	}
	return report, err
}

// runPowerCuts repeats both phases, for a cut that leaves this machine running.
func (t *tester) runPowerCuts() error {
	for cycle := 1; cycle <= t.PowerCuts; cycle++ {
		if !t.drive.CanContinue() {
			t.report.addInconclusive("only %d of %d power cuts were made", cycle-1, t.PowerCuts)
			return nil
		}
		t.progress("power cut %d of %d", cycle, t.PowerCuts)
		if err := t.runPowerCut(cycle); err != nil {
			return fmt.Errorf("power cut %d: %w", cycle, err)
		}
	}
	return nil
}

func (t *tester) runPowerCut(cycle int) error {
	// The record is written in place, not atomically, because any first part of it is useful.
	path := filepath.Join(t.OutDir, powercut.RecordName(cycle))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	var record *powercut.Record
	signs, err := t.writeUntilCut(cycleOptions(t.FirstSeed, cycle, file), false)
	if err = errors.Join(err, file.Close()); errors.Is(err, powercut.ErrAbandoned) {
		return err // the power may be off, or about to go
	} else if err == nil {
		record, err = powercut.ReadRecord(path)
	}
	openedAt := t.drive.Clock.Now()
	// Even a cut that missed may have left another drive at the address.
	if err = errors.Join(err, t.drive.Reconnect()); err != nil {
		return err
	}
	return t.verifyCut(record, path, powercut.VerifyOptions{Signs: signs, RecordIsWhole: true}, openedAt)
}

// cycleOptions are those of one cut in a series, which counts from 1.
func cycleOptions(firstSeed uint64, cycle int, record commitlog.Storage) powercut.WriteOptions {
	return powercut.WriteOptions{Seed: firstSeed + uint64(cycle-1), StartsAfresh: cycle == 1, Record: record}
}

// writeUntilCut runs a write phase. If it is alone, no verify phase follows in this process.
func (t *tester) writeUntilCut(options powercut.WriteOptions, alone bool) (powercut.Signs, error) {
	options.SyncDuringCut, options.DistrustFUA, options.Cut, options.TakeFailures = alone, t.DistrustFUA, t.Cut, t.takeFailedCommands
	options.BeforeCut = func() error {
		// A write phase alone prints no report, and its verify phase would not know of the failure.
		if t.blameFailedCommands(); alone && len(t.report.Violations) > 0 {
			return fmt.Errorf("the power was not cut, since %s", t.report.Violations[0].Message)
		}
		return nil
	}
	return powercut.Write(t.ctx, t.drive, options)
}

// verifyCut reads back the window and the guard blocks, and reports on one cut. Opening the drive began at openedAt.
func (t *tester) verifyCut(record *powercut.Record, recordPath string, options powercut.VerifyOptions, openedAt time.Duration) error {
	d, blockBytes := t.driveReport, t.drive.Geometry.BlockBytes
	options.DistrustFUA = t.DistrustFUA
	result, err := powercut.Verify(t.drive, record, options)
	if t.PowerCuts == 0 {
		// This is a verify phase alone, so the writes and the cut came before our own first reading of the logs.
		t.firstHealth, d.BytesWritten = cmp.Or(result.HealthBefore, t.firstHealth), result.WrittenBlocks*uint64(blockBytes)
	}
	if err != nil {
		return fmt.Errorf("reading back after the cut: %w", err)
	}
	cycle := Cycle{
		Flushed: Tally(result.Flushed), FUA: Tally(result.FUA), Unpromised: Tally(result.Unpromised),
		InFlight: record.InFlight, Depth: record.Depth, Evidence: result.Evidence, Record: recordPath,
		Interrupted: Interrupted(result.Interrupted), Untouched: Untouched(result.Untouched), Losses: lossesOf(&result),
		ReadyMilliseconds: float64((result.ReadyAt - openedAt).Microseconds()) / 1000,
	}
	d.PowerCuts = append(d.PowerCuts, cycle)
	t.report.Runs++
	t.checkDurability(&cycle)
	if record.Missed {
		t.report.addInconclusive("the record says that %v", powercut.ErrMissed)
	} else if result.Evidence == "" {
		t.report.addInconclusive("power cut %d: nothing shows that the drive lost power, in its counters, its registers or its unflushed writes; "+
			"check that the cut command cuts every power rail", t.cutsBefore+len(d.PowerCuts))
	}
	if verdict, example := record.FailuresVerdict(); verdict != sim.Pass {
		d.addFailedCommands(record.Failures.Count, failedCommands(record.Failures.First...))
		message := fmt.Sprintf("power cut %d: the drive failed %s before it stopped answering, among them: %v",
			t.cutsBefore+len(d.PowerCuts), words.Plural(record.Failures.Count, "legal command"), failedCommands(example)[0])
		if verdict == sim.Violation {
			t.blameDrive(CheckCommands, "%s", message)
		} else {
			t.report.addInconclusive("%s", message)
		}
	}
	return t.checkGuards(direct.Pattern{Execution: record.Execution(), BlockBytes: blockBytes})
}

// checkDurability blames the drive for each loss, because the record shows each FUA and each flush that it confirmed.
func (t *tester) checkDurability(c *Cycle) {
	var messages []string
	for _, loss := range c.Losses.List() {
		messages = append(messages, loss.Message)
	}
	switch losses := strings.Join(messages, "; "); {
	case c.Flushed.Lost > 0:
		t.blameDrive(check.Durability, "a power cut lost %d of %d writes that the drive had confirmed as flushed: %s", c.Flushed.Lost, c.Flushed.Writes, losses)
	case c.Losses.FUAWrite.Blocks > 0:
		t.blameDrive(check.Durability, "the drive ignores FUA: a power cut lost %d of %d FUA writes that it had confirmed, and no flushed one: %s. "+
			"The profile now distrusts FUA; run again with --profile", c.FUA.Lost, c.FUA.Writes, losses)
		t.drive.Profile.DistrustFUA = true
	case losses != "":
		t.blameDrive(check.Durability, "a power cut damaged data: %s", losses)
	case c.Flushed.Writes+c.FUA.Writes == 0:
		t.report.addInconclusive("the drive had confirmed no flushed write and no FUA write before a power cut, so the cut tested nothing")
	}
}

func lossesOf(result *powercut.Result) Losses {
	of := func(kind powercut.LossKind) Loss { return Loss(result.Losses[kind]) }
	return Losses{
		FlushedWrite: of(powercut.FlushedWrite), FUAWrite: of(powercut.FUAWrite), OlderData: of(powercut.OlderData),
		TornWrite: of(powercut.TornWrite), TornBlock: of(powercut.TornBlock), Garbage: of(powercut.Garbage),
		SettledData: of(powercut.SettledData), EarlierData: of(powercut.EarlierData),
		MisplacedWrite: of(powercut.MisplacedWrite), Unreadable: of(powercut.Unreadable),
	}
}
