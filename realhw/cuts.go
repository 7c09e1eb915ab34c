package realhw

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/mediator/commitlog"
)

// runPowerCuts repeats both phases, for a cut that takes the drive and leaves this machine running.
func (b *bench) runPowerCuts() error {
	for cycle := 1; cycle <= b.PowerCuts; cycle++ {
		if !b.goesOn() {
			b.report.doubt("only %d of %d power cuts were made", cycle-1, b.PowerCuts)
			return nil
		}
		b.progress("power cut %d of %d", cycle, b.PowerCuts)
		if err := b.runPowerCut(cycle); err != nil {
			return fmt.Errorf("power cut %d: %w", cycle, err)
		}
	}
	return nil
}

func (b *bench) runPowerCut(cycle int) error {
	// The record is a log. It grows in place, and is of use however little of it there is.
	path := filepath.Join(b.OutDir, recordName(cycle))
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	record, err := os.Create(path)
	if err != nil {
		return err
	}
	var promised *promises
	signs, err := b.writeUntilCut(b.FirstSeed+uint64(cycle-1), record)
	if err == nil {
		promised, err = readPromises(io.NewSectionReader(record, 0, math.MaxInt64))
	}
	if err = errors.Join(err, record.Close()); errors.Is(err, errCutAbandoned) {
		return err // the power may be off, or about to go
	}
	// Even a cut that missed may have left another drive at the address.
	if err = errors.Join(err, b.reopen()); err != nil {
		return err
	}
	return b.verifyPromises(promised, path, signs)
}

func recordName(cycle int) string { return filepath.Join("power-cuts", fmt.Sprintf("%03d.log", cycle)) }

// WriteUntilCut is the first phase alone, for a cut that takes this machine too. It
// writes, calls config.Cut, and goes on writing until the drive is gone. The record
// must be empty, and must not lie on the drive. With an odd FirstSeed it puts FUA on
// trial, and with an even one flushes. It returns nil only if the drive stopped
// answering. Whether it lost power is for [VerifyAfterCut] to say.
func WriteUntilCut(ctx context.Context, config Config, record commitlog.Storage) error {
	if config.Cut == nil {
		return errors.New("the write phase needs a command that cuts the power")
	}
	if n, _ := record.ReadAt(make([]byte, 1), 0); n > 0 {
		return errors.New("the record is not empty, and may be all that is known of an earlier cut")
	}
	config.writesOnly = true
	_, err := use(ctx, config, func(b *bench) error {
		_, err := b.writeUntilCut(b.FirstSeed, record)
		b.fence = nil // what is at the address now has not been identified
		return err
	})
	return err
}

// VerifyAfterCut is the second phase. It writes nothing to the drive.
func VerifyAfterCut(ctx context.Context, config Config, recordPath string) (*Report, error) {
	record, err := os.Open(recordPath)
	if err != nil {
		return nil, err
	}
	defer record.Close()
	promised, err := readPromises(record)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", recordPath, err)
	}
	config.Overwrite, config.PowerCuts, config.harmless = true, 0, true
	foreign := false
	report, err := use(ctx, config, func(b *bench) error {
		// The first requests may have been rung in any order.
		if foreign = promised.firstNumber-b.numbersFrom() > cutDepth; foreign {
			return nil
		}
		b.drive.BytesWritten = (promised.writtenBlocks + 2*guardBlocks) * uint64(b.geometry.BlockBytes)
		return b.verifyPromises(promised, recordPath, cutSigns{killedByRig: b.killedByRig})
	})
	if foreign {
		return nil, fmt.Errorf("%s is the record of another drive, namespace or window: give those of the write phase", recordPath)
	}
	return report, err
}
