package realhw

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/check"
)

// Cycle is one power cut. Each tally is of the writes that the drive had confirmed.
type Cycle struct {
	// Flushed writes were confirmed before a flush was submitted that the drive
	// confirmed too. On a drive with no volatile cache all count as such.
	Flushed Tally `json:"flushed"`
	// FUA writes had that bit, and no such flush.
	FUA Tally `json:"fua"`
	// Unpromised writes had neither. That some were lost shows that the cut was real.
	Unpromised Tally `json:"unpromised"`
	// InFlight counts the commands that had no outcome in the record.
	InFlight uint64 `json:"in_flight"`
	// Evidence says what shows that the drive lost power. With none the cut is inconclusive.
	Evidence string `json:"evidence"`
	// Record is the path of the commit log.
	Record string `json:"record"`
}

// Tally counts writes, and those of them that did not survive.
type Tally struct {
	Writes uint64 `json:"writes"`
	Lost   uint64 `json:"lost"`
	// FirstLost is the first block that did not.
	FirstLost nvme.LBA `json:"first_lost"`
}

// promises is what a write phase's commit log shows.
type promises struct {
	execution uint64
	// firstNumber is the bottom half of the first request's id.
	firstNumber uint32
	// missed says that the write phase outlived its cut.
	missed bool
	// writes are those confirmed, in that order. The first flushed of them were covered by a flush.
	writes   []confirmedWrite
	flushed  int
	inFlight uint64
	// writtenBlocks counts every write that was rung.
	writtenBlocks uint64
	// failures counts the commands that the drive failed, and firstFailures has some. It went on
	// if it carried out a command that was rung after one, and so was not yet without power.
	failures      uint64
	firstFailures []FailedCommand
	wentOn        bool
}

type confirmedWrite struct {
	lba    nvme.LBA
	blocks nvme.Blocks
	fua    bool
}

func readPromises(record io.Reader) (*promises, error) {
	type intent struct {
		command nvme.Command
		// confirmedBefore counts the writes that a flush submitted now would cover.
		confirmedBefore int
		followsFailure  bool
	}
	p, open, log := new(promises), map[uint64]intent{}, commitlog.NewReader(record)
	for {
		r, err := log.Next()
		switch {
		case errors.Is(err, io.EOF) && p.execution == 0:
			return nil, errors.New("the record holds no command of a write phase")
		case errors.Is(err, io.EOF):
			p.inFlight += uint64(len(open))
			return p, nil
		case err != nil:
			return nil, fmt.Errorf("the record: %w", err)
		case r.Kind == commitlog.Start:
			p.missed = p.execution != 0
		case r.Kind == commitlog.Intent:
			command := nvme.Command(r.Command)
			if err := p.rung(r.Request, &command); err != nil {
				return nil, err
			}
			open[r.Sequence] = intent{command, len(p.writes), p.failures > 0}
		case r.Kind == commitlog.Dropped:
			p.inFlight++
		case r.Status != uint16(nvme.StatusSuccess):
			p.inFlight++
			p.failed(open[r.Intent].command, nvme.Status(r.Status))
		case r.Kind == commitlog.Outcome:
			i := open[r.Intent]
			if p.wentOn = p.wentOn || i.followsFailure; i.command.Opcode() == nvme.OpFlush {
				p.flushed = max(p.flushed, i.confirmedBefore)
			} else {
				p.writes = append(p.writes, confirmedWrite{i.command.LBA(), i.command.Blocks(), i.command.FUA()})
			}
		}
		delete(open, r.Intent)
	}
}

func (p *promises) rung(request uint64, command *nvme.Command) error {
	execution, isWrite := request>>32<<32, command.Opcode() == nvme.OpWrite
	if execution == 0 || p.execution != 0 && p.execution != execution || !isWrite && command.Opcode() != nvme.OpFlush {
		return errors.New("the record is a commit log, but not that of one write phase")
	}
	if p.execution == 0 {
		p.firstNumber = uint32(request)
	}
	if p.execution = execution; isWrite {
		p.writtenBlocks += uint64(command.Blocks())
	}
	return nil
}

func (p *promises) failed(command nvme.Command, status nvme.Status) {
	failure := fence.Failure{Opcode: command.Opcode(), Status: status}
	if command.Opcode() == nvme.OpWrite {
		failure.Range = fence.Window{First: command.LBA(), Blocks: command.Blocks()}
	}
	if p.failures++; len(p.firstFailures) < fence.MaxFailures {
		p.firstFailures = append(p.firstFailures, failedCommand(failure))
	}
}

// judgeFailures deals with the commands that failed after the cut was asked for. Only a drive
// that said that it was losing power, and then did, is excused.
func (b *bench) judgeFailures(p *promises) {
	unexcused := slices.DeleteFunc(slices.Clone(p.firstFailures), func(c FailedCommand) bool { return c.Status == nvme.StatusPowerLoss })
	if len(unexcused) == 0 && !p.wentOn {
		return
	}
	b.drive.addFailures(p.failures, p.firstFailures)
	message := fmt.Sprintf("power cut %d: the drive failed %s before it stopped answering, among them: %v",
		len(b.drive.PowerCuts), words.Plural(p.failures, "legal command"), slices.Concat(unexcused, p.firstFailures)[0])
	// The cut itself may have caused the failure of those that were in flight.
	if len(unexcused) <= cutDepth {
		b.report.doubt("%s", message)
	} else {
		b.report.violate(Violation{Check: CheckCommands, Blame: check.BlameDevice, Message: message})
	}
}

// verifyPromises reads back every write that the drive confirmed.
func (b *bench) verifyPromises(p *promises, recordPath string, signs cutSigns) error {
	cycle := Cycle{InFlight: p.inFlight, Record: recordPath}
	pattern := direct.Pattern{Execution: p.execution, BlockBytes: b.geometry.BlockBytes}
	err := b.withDisk(fence.Window{}, func(disk *direct.Disk) (err error) {
		for i, write := range p.writes {
			if !b.field.Holds(write.lba, write.blocks) {
				return fmt.Errorf("the record has a write at LBA %d, outside the window: give the window of the write phase", write.lba)
			}
			tally := &cycle.Unpromised
			if i < p.flushed || !b.geometry.VolatileCache {
				tally = &cycle.Flushed
			} else if write.fua && !b.DistrustFUA {
				tally = &cycle.FUA
			}
			if err := tally.verify(disk, pattern, write); err != nil {
				return err
			}
		}
		if signs.before, err = b.readCutNote(disk, p.execution); err == nil {
			signs.after, err = readHealth(disk)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("reading back after the cut: %w", err)
	}
	if signs.before != nil && b.PowerCuts == 0 {
		// This is a verify phase alone, so the cut came before our own first look.
		b.firstHealth = signs.before
		b.drive.BytesWritten += uint64(b.geometry.BlockBytes)
	}
	cycle.Evidence = signs.evidence(cycle)
	if b.judgeCycle(cycle); p.missed {
		b.report.doubt("the record says that %v", errCutMissed)
	} else if cycle.Evidence == "" {
		b.report.doubt("power cut %d: nothing shows that the drive lost power, of its counters, its registers and its unflushed writes", len(b.drive.PowerCuts))
	}
	b.judgeFailures(p)
	return b.verifyGuards(p.execution)
}

func (t *Tally) verify(disk *direct.Disk, pattern direct.Pattern, write confirmedWrite) error {
	data := make([]byte, int(write.blocks)*pattern.BlockBytes)
	if err := ignoreMediaError(disk.Read(write.lba, data)); err != nil {
		return err
	}
	t.Writes++
	if wrong, lost := pattern.FirstWrong(data, write.lba); lost {
		if t.Lost++; t.Lost == 1 {
			t.FirstLost = wrong
		}
	}
	return nil
}

// ignoreMediaError lets a block that the media cannot give back count as lost, like
// any other that does not hold its data. No other status says anything of the data.
func ignoreMediaError(err error) error {
	const mediaErrorType = 2
	if failure, failed := errors.AsType[*direct.StatusError](err); failed && failure.Status>>8 == mediaErrorType {
		return nil
	}
	return err
}

// judgeCycle blames the device, since the record shows each FUA and each flush that it confirmed.
func (b *bench) judgeCycle(c Cycle) {
	b.drive.PowerCuts = append(b.drive.PowerCuts, c)
	b.report.Runs++
	violation := Violation{Check: check.Durability, Blame: check.BlameDevice}
	switch {
	case c.Flushed.Lost > 0:
		violation.Message = fmt.Sprintf("a power cut lost %d of %d writes that the drive had confirmed as flushed, the first at LBA %d",
			c.Flushed.Lost, c.Flushed.Writes, c.Flushed.FirstLost)
		b.report.violate(violation)
	case c.FUA.Lost > 0:
		violation.Message = fmt.Sprintf("the drive ignores FUA: a power cut lost %d of %d FUA writes that it had confirmed, the first at LBA %d, "+
			"and no flushed one. The profile now distrusts FUA; run again with --profile", c.FUA.Lost, c.FUA.Writes, c.FUA.FirstLost)
		b.report.violate(violation)
		b.profile.DistrustFUA = true
	case c.Flushed.Writes+c.FUA.Writes == 0:
		b.report.doubt("nothing had been promised durable before a power cut")
	}
}
