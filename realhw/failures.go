package realhw

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/sim/check"
)

// FailedCommand is a legal command that the drive itself failed.
type FailedCommand struct {
	// Command is the name of the Opcode, which I/O and admin commands number apart.
	Command string      `json:"command"`
	Opcode  nvme.Opcode `json:"opcode"`
	// LBA and Blocks are of the first range of a discard. Blocks is zero if the command addresses none.
	LBA    nvme.LBA    `json:"lba"`
	Blocks nvme.Blocks `json:"blocks"`
	Status nvme.Status `json:"status"`
}

func (c FailedCommand) String() string {
	place := ""
	if c.Blocks > 0 {
		place = fmt.Sprintf(" of %s at LBA %d", words.Plural(uint64(c.Blocks), "block"), c.LBA)
	}
	return fmt.Sprintf("%s (opcode %#02x)%s, with status %v (%#03x)", c.Command, uint8(c.Opcode), place, c.Status, uint16(c.Status))
}

// adminNames has the admin commands that the fence lets by.
var adminNames = map[nvme.Opcode]string{
	nvme.AdminDeleteSQ: "delete-submission-queue", nvme.AdminCreateSQ: "create-submission-queue",
	nvme.AdminDeleteCQ: "delete-completion-queue", nvme.AdminCreateCQ: "create-completion-queue",
	nvme.AdminGetLogPage: "get-log-page", nvme.AdminIdentify: "identify",
	nvme.AdminSetFeatures: "set-features", nvme.AdminGetFeatures: "get-features",
}

func failedCommand(f fence.Failure) FailedCommand {
	name := f.Opcode.String()
	if f.IsAdmin {
		name = adminNames[f.Opcode]
	}
	return FailedCommand{Command: name, Opcode: f.Opcode, LBA: f.Range.First, Blocks: f.Range.Blocks, Status: f.Status}
}

func (d *DriveReport) addFailures(count uint64, first []FailedCommand) {
	d.CommandErrors += count
	d.FailedCommands = append(d.FailedCommands, first[:min(len(first), fence.MaxFailures-len(d.FailedCommands))]...)
}

// listFailures puts into the report the commands that the drive has failed since
// the last call, and describes them. With none it returns the empty string.
func (b *bench) listFailures() string {
	failures := b.meter.TakeFailures()
	if failures.Count == 0 {
		return ""
	}
	var first []FailedCommand
	for _, failure := range failures.First {
		first = append(first, failedCommand(failure))
	}
	b.drive.addFailures(failures.Count, first)
	if failures.Count == 1 {
		return fmt.Sprintf("the drive failed a legal command: %v", first[0])
	}
	return fmt.Sprintf("the drive failed %s, the first: %v", words.Plural(failures.Count, "legal command"), first[0])
}

// blameFailures makes those commands a violation. NVMe lets a drive fail a command and the mediator
// copes, so no check of a trace objects. But such a run has shown nothing good of the drive.
func (b *bench) blameFailures(origin Violation) {
	if origin.Message = b.listFailures(); origin.Message != "" {
		origin.Check, origin.Blame = CheckCommands, check.BlameDevice
		b.report.violate(origin)
	}
}
