// Package powercut tests whether a drive keeps its promises when it loses power.
//
// [Write] keeps the queue full of writes, through the mediator, until the drive stops answering.
// The mediator's commit log is the record of what the drive confirmed. Later, perhaps
// after this machine has rebooted, [ReadRecord] parses that log and [Verify] reads the
// blocks back. Package realhw turns the result into a verdict.
//
// The log and the drive are all that the second phase needs. The first request's id is a [header], the
// [layout] follows from the geometry, and each block has a [stamp] that names its write. So a log that
// has lost its tail just promises less. A second start record in the log says that the cut missed.
//
// A drive that never lost power keeps every promise with ease, and one that stopped
// answering may only have stalled. So a cut counts only with [Result.Evidence].
package powercut

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim"
)

// Record is what the commit log of a write phase shows.
type Record struct {
	// Missed says that the cut did not strike during writes.
	Missed bool
	// InFlight counts the commands that did not succeed or have no outcome. Depth is the most that were outstanding at once.
	InFlight, Depth uint64
	// Failures are the commands that the drive answered with an error.
	Failures fence.Failures

	header header
	// writes has those that were sent, by their first block, oldest first.
	writes        map[nvme.LBA][]sentWrite
	writtenBlocks uint64
	// The drive confirmed so many writes, and a confirmed flush covers so many of the first of them.
	confirmed, flushed int
	// unexcused are the Failures whose status is not that of a loss of power.
	unexcused fence.Failures
	// workedAfterFailure says that the drive carried out a command that was sent after a failure, so it still had power.
	workedAfterFailure bool
}

type sentWrite struct {
	number writeNumber
	fua    bool
	blocks nvme.Blocks
	// confirmedAs is its place among the confirmed writes, from 1. It is zero if the write was interrupted.
	confirmedAs int
}

// openCommand is one that has no outcome yet.
type openCommand struct {
	command nvme.Command
	// index is a write's place among those to its blocks.
	index int
	// confirmedBefore counts the writes that a flush covers.
	confirmedBefore int
	followsFailure  bool
}

// ReadRecord parses the commit log that [Write] made.
func ReadRecord(path string) (*Record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	r, open, log := &Record{writes: map[nvme.LBA][]sentWrite{}}, map[uint64]openCommand{}, commitlog.NewReader(file)
	for {
		entry, err := log.Next()
		switch {
		case errors.Is(err, io.EOF) && r.Execution() == 0:
			return nil, fmt.Errorf("%s: the record holds no command of a write phase; give the file that --write-until-cut made", path)
		case errors.Is(err, io.EOF):
			r.InFlight += uint64(len(open))
			return r, nil
		case err != nil:
			return nil, fmt.Errorf("%s: the record: %w", path, err)
		case entry.Kind == commitlog.Start:
			r.Missed = r.Execution() != 0
		case entry.Kind == commitlog.Intent:
			if open[entry.Sequence], err = r.addSent(entry.Request, entry.Command); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			r.Depth = max(r.Depth, uint64(len(open)))
		case entry.Kind == commitlog.Dropped:
			r.InFlight++
		case entry.Status != uint16(nvme.StatusSuccess):
			r.InFlight++
			r.addFailed(open[entry.Intent].command, nvme.Status(entry.Status))
		case entry.Kind == commitlog.Outcome:
			r.addConfirmed(open[entry.Intent])
		}
		delete(open, entry.Intent)
	}
}

// Execution tells this write phase's data, and its guard blocks, from those of any other.
func (r *Record) Execution() uint64 { return r.header.execution }

var errOtherLog = errors.New("the record is a commit log, but not that of one write phase; give the file that --write-until-cut made")

func (r *Record) addSent(request uint64, command nvme.Command) (openCommand, error) {
	if r.Execution() == 0 {
		r.header = parseHeader(request)
	}
	sent := openCommand{command: command, confirmedBefore: r.confirmed, followsFailure: r.Failures.Count > 0}
	switch opcode := command.Opcode(); {
	case r.Execution() == 0 || r.Execution() != executionOf(request) || opcode != nvme.OpWrite && opcode != nvme.OpFlush:
		return sent, errOtherLog
	case r.header.version > recordVersion:
		return sent, fmt.Errorf("the record has version %d, and this Doorbell reads up to %d; verify it with the Doorbell that wrote it", r.header.version, recordVersion)
	case r.header.version == 0 || r.header.region >= regions:
		return sent, errOtherLog
	case opcode == nvme.OpFlush:
		return sent, nil
	}
	write := sentWrite{number: writeNumber(request), fua: command.FUA(), blocks: command.Blocks()}
	if r.header.version == 1 {
		write.number = onlyWrite
	}
	sent.index = len(r.writes[command.LBA()])
	r.writes[command.LBA()] = append(r.writes[command.LBA()], write)
	r.writtenBlocks += uint64(write.blocks)
	return sent, nil
}

func (r *Record) addConfirmed(sent openCommand) {
	r.workedAfterFailure = r.workedAfterFailure || sent.followsFailure
	if sent.command.Opcode() == nvme.OpFlush {
		r.flushed = max(r.flushed, sent.confirmedBefore)
		return
	}
	r.confirmed++
	r.writes[sent.command.LBA()][sent.index].confirmedAs = r.confirmed
}

func (r *Record) addFailed(command nvme.Command, status nvme.Status) {
	failure := fence.Failure{Opcode: command.Opcode(), Status: status, Command: command}
	if command.Opcode() == nvme.OpWrite {
		failure.Range = fence.Window{First: command.LBA(), Blocks: command.Blocks()}
	}
	if r.Failures.Add(failure); status != nvme.StatusPowerLoss {
		r.unexcused.Add(failure)
	}
}

// FailuresVerdict says what the commands that failed after the cut was asked for mean, with an example unless
// it is a pass. They are excused only if the drive said that it was losing power, and then carried out nothing more.
func (r *Record) FailuresVerdict() (sim.Verdict, fence.Failure) {
	switch {
	case r.unexcused.Count > max(r.Depth, firstFormatDepth):
		return sim.Violation, r.unexcused.First[0]
	// The cut itself may have failed as many commands as were in flight.
	case r.unexcused.Count > 0 || r.workedAfterFailure:
		return sim.Inconclusive, slices.Concat(r.unexcused.First, r.Failures.First)[0]
	}
	return sim.Pass, fence.Failure{}
}
