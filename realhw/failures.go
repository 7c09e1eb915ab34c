package realhw

import (
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// FailedCommand is a legal command that the drive itself failed.
type FailedCommand struct {
	// Command names the Opcode. An I/O command and an admin command may have the same number.
	Command string      `json:"command"`
	Opcode  nvme.Opcode `json:"opcode"`
	// LBA and Blocks are of the first range of a discard. Blocks is zero if the command addresses none.
	LBA    nvme.LBA    `json:"lba"`
	Blocks nvme.Blocks `json:"blocks"`
	Status nvme.Status `json:"status"`
	Entries
	// During and Rerun are as in a [Violation].
	During Stage  `json:"during,omitzero"`
	Rerun  string `json:"rerun,omitempty"`
}

func (c FailedCommand) String() string {
	return describeCommand(c.Command, c.Opcode, c.LBA, c.Blocks) + ", with " + describeStatus(c.Status)
}

func failedCommands(failures ...fence.Failure) (commands []FailedCommand) {
	for _, f := range failures {
		commands = append(commands, FailedCommand{
			Command: commandName(f.Opcode, f.IsAdmin), Opcode: f.Opcode, LBA: f.Range.First, Blocks: f.Range.Blocks, Status: f.Status,
			Entries: entriesOf(&f.Command, &f.Completion),
		})
	}
	return commands
}

func (d *DriveReport) addFailedCommands(count uint64, first []FailedCommand) {
	d.CommandErrors += count
	d.FailedCommands = append(d.FailedCommands, first[:min(len(first), fence.MaxFailures-len(d.FailedCommands))]...)
}

// takeFailedCommands lists in the report the commands that the drive has failed since
// the last call, and describes them. If there are none it returns the empty string.
func (t *tester) takeFailedCommands() string {
	failures := t.drive.Meter.TakeFailures()
	first := failedCommands(failures.First...)
	for i := range first {
		first[i].During = t.stage
	}
	t.driveReport.addFailedCommands(failures.Count, first)
	switch failures.Count {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("the drive failed a legal command: %v", first[0])
	}
	return fmt.Sprintf("the drive failed %s, the first: %v", words.Plural(failures.Count, "legal command"), first[0])
}

// blameFailedCommands makes those commands a violation. NVMe lets a drive fail a command and the
// mediator copes, so no check of a trace objects. But a drive that does so must not pass.
func (t *tester) blameFailedCommands() {
	if failures := t.takeFailedCommands(); failures != "" {
		t.blameDrive(CheckCommands, "%s", failures)
	}
}
