// Package powercut tests whether a drive keeps its promises of durability when it loses power.
//
// [Write] keeps writes in flight through the mediator until the drive stops answering.
// The mediator's commit log is the record of what the drive confirmed. Later, perhaps
// after this machine has rebooted, [ReadRecord] parses that log and [Verify] reads back
// every confirmed write. Package realhw turns the result into a verdict.
//
// The log is all that the second phase needs. No block is written twice, and a block's
// data follows from its LBA and from the execution number, which is the top half of every
// request id. So a log that has lost its tail just promises less. The bottom half of
// the ids counts up from a checksum of the drive and the window, which exposes a log of
// another drive. A second start record in the log says that the cut missed.
//
// A drive that never lost power keeps every promise with ease, and one that stopped
// answering may only have stalled. So a cut counts only with [Result.Evidence].
package powercut

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim"
)

// Record is what the commit log of a write phase shows.
type Record struct {
	// Execution is that of the pattern in the data and in the guard blocks.
	Execution uint64
	// Missed says that the cut did not strike during writes.
	Missed bool
	// InFlight counts the commands that did not succeed or have no outcome.
	InFlight uint64
	// WrittenBlocks counts the blocks of every write that was sent.
	WrittenBlocks uint64
	// Failures are the commands that the drive answered with an error.
	Failures fence.Failures

	// firstNumber is the bottom half of the first request's id.
	firstNumber uint32
	// writes are in the order that the drive confirmed them. A confirmed flush covers writes[:flushed].
	writes  []confirmedWrite
	flushed int
	// workedAfterFailure says that the drive carried out a command that was sent after a failure, so it still had power.
	workedAfterFailure bool
}

type confirmedWrite struct {
	lba    nvme.LBA
	blocks nvme.Blocks
	fua    bool
}

// ReadRecord parses the commit log that [Write] made.
func ReadRecord(path string) (*Record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	type intent struct {
		command nvme.Command
		// confirmedBefore counts the writes that a flush submitted now would cover.
		confirmedBefore int
		followsFailure  bool
	}
	r, open, log := new(Record), map[uint64]intent{}, commitlog.NewReader(file)
	for {
		entry, err := log.Next()
		switch {
		case errors.Is(err, io.EOF) && r.Execution == 0:
			return nil, fmt.Errorf("%s: the record holds no command of a write phase; give the file that --write-until-cut made", path)
		case errors.Is(err, io.EOF):
			r.InFlight += uint64(len(open))
			return r, nil
		case err != nil:
			return nil, fmt.Errorf("%s: the record: %w", path, err)
		case entry.Kind == commitlog.Start:
			r.Missed = r.Execution != 0
		case entry.Kind == commitlog.Intent:
			command := nvme.Command(entry.Command)
			if !r.addSent(entry.Request, &command) {
				return nil, fmt.Errorf("%s: the record is a commit log, but not that of one write phase; give the file that --write-until-cut made", path)
			}
			open[entry.Sequence] = intent{command, len(r.writes), r.Failures.Count > 0}
		case entry.Kind == commitlog.Dropped:
			r.InFlight++
		case entry.Status != uint16(nvme.StatusSuccess):
			r.InFlight++
			r.addFailed(open[entry.Intent].command, nvme.Status(entry.Status))
		case entry.Kind == commitlog.Outcome:
			i := open[entry.Intent]
			if r.workedAfterFailure = r.workedAfterFailure || i.followsFailure; i.command.Opcode() == nvme.OpFlush {
				r.flushed = max(r.flushed, i.confirmedBefore)
			} else {
				r.writes = append(r.writes, confirmedWrite{i.command.LBA(), i.command.Blocks(), i.command.FUA()})
			}
		}
		delete(open, entry.Intent)
	}
}

// addSent reports false for a command that this write phase cannot have sent.
func (r *Record) addSent(request uint64, command *nvme.Command) bool {
	execution, isWrite := request>>32<<32, command.Opcode() == nvme.OpWrite
	if execution == 0 || r.Execution != 0 && r.Execution != execution || !isWrite && command.Opcode() != nvme.OpFlush {
		return false
	}
	if r.Execution == 0 {
		r.firstNumber = uint32(request)
	}
	if r.Execution = execution; isWrite {
		r.WrittenBlocks += uint64(command.Blocks())
	}
	return true
}

func (r *Record) addFailed(command nvme.Command, status nvme.Status) {
	failure := fence.Failure{Opcode: command.Opcode(), Status: status}
	if command.Opcode() == nvme.OpWrite {
		failure.Range = fence.Window{First: command.LBA(), Blocks: command.Blocks()}
	}
	r.Failures.Add(failure)
}

// firstRequestNumber is a checksum of the drive, the namespace and the window.
func firstRequestNumber(d *drive.Drive) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %d %d %d", d.Geometry.Serial, d.Geometry.Namespace, d.Window.First, d.Window.Blocks)) >> 1
}

// IsOf reports whether the record was made on this drive, namespace and window.
func (r *Record) IsOf(d *drive.Drive) bool {
	// The first requests may have been sent in any order.
	return r.firstNumber-firstRequestNumber(d) <= Depth
}

// FailuresVerdict says what the commands that failed after the cut was asked for mean, with an example unless
// it is a pass. They are excused only if the drive said that it was losing power, and then carried out nothing more.
func (r *Record) FailuresVerdict() (sim.Verdict, fence.Failure) {
	unexcused := slices.DeleteFunc(slices.Clone(r.Failures.First), func(f fence.Failure) bool { return f.Status == nvme.StatusPowerLoss })
	switch {
	case len(unexcused) > Depth:
		return sim.Violation, unexcused[0]
	// The cut itself may have failed as many commands as were in flight.
	case len(unexcused) > 0 || r.workedAfterFailure:
		return sim.Inconclusive, slices.Concat(unexcused, r.Failures.First)[0]
	}
	return sim.Pass, fence.Failure{}
}
