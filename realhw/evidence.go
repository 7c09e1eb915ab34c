package realhw

import (
	"encoding/hex"
	"fmt"

	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/words"
)

// Evidence is what a vendor needs to follow up a breach of NVMe.
type Evidence struct {
	// Clause is zero if it is VFIO that failed, and not the drive.
	Clause devicetest.Clause `json:"clause,omitzero"`
	// Commands are in the order that they were sent, and the breach showed in the last. Those
	// before it put the data there. There are none if it showed in a register or a reset.
	Commands []Exchange `json:"commands"`
}

// Exchange is a command and its completion.
type Exchange struct {
	Summary string `json:"summary"`
	Entries
}

// Entries has the 64 bytes of a command and the 16 of its completion, in hexadecimal and in the
// order that they have in memory. Each is empty if there was none, or if it was not kept.
type Entries struct {
	CommandBytes    string `json:"command_bytes"`
	CompletionBytes string `json:"completion_bytes"`
}

// Stage is the smallest part of a run that can be run again alone. The zero Stage is none.
type Stage struct {
	Suite Suite `json:"suite"`
	// Name is that of a scenario or of a case of devicetest. It is empty for all of devicetest, with its timed commands.
	Name string `json:"name,omitempty"`
	Seed uint64 `json:"seed,omitempty"`
}

// Suite is a kind of test.
type Suite string

const (
	InDevicetest Suite = "devicetest"
	InScenario   Suite = "scenario"
	InSeed       Suite = "seed"
)

func entriesOf(command *nvme.Command, completion *nvme.Completion) (e Entries) {
	if command != nil && *command != (nvme.Command{}) {
		e.CommandBytes = hex.EncodeToString(command[:])
	}
	if completion != nil && *completion != (nvme.Completion{}) {
		e.CompletionBytes = hex.EncodeToString(completion[:])
	}
	return e
}

func evidenceOf(found *devicetest.Evidence) *Evidence {
	evidence := &Evidence{Clause: found.Clause, Commands: []Exchange{}}
	for _, e := range found.Exchanges {
		evidence.Commands = append(evidence.Commands, Exchange{summarize(e), entriesOf(e.Command, e.Completion)})
	}
	return evidence
}

func summarize(e devicetest.Exchange) string {
	if e.Command == nil {
		return "a completion that answers no command, with " + describeStatus(e.Completion.Status())
	}
	opcode, blocks := e.Command.Opcode(), e.Command.Blocks()
	if e.IsAdmin || opcode == nvme.OpFlush || opcode == nvme.OpDatasetManagement {
		blocks = 0
	}
	sent := describeCommand(commandName(opcode, e.IsAdmin), opcode, e.Command.LBA(), blocks)
	if e.Completion == nil {
		return sent + ", with no completion"
	}
	return sent + ", with " + describeStatus(e.Completion.Status())
}

// adminNames has the admin commands that the fence allows.
var adminNames = map[nvme.Opcode]string{
	nvme.AdminDeleteSQ: "delete-submission-queue", nvme.AdminCreateSQ: "create-submission-queue",
	nvme.AdminDeleteCQ: "delete-completion-queue", nvme.AdminCreateCQ: "create-completion-queue",
	nvme.AdminGetLogPage: "get-log-page", nvme.AdminIdentify: "identify",
	nvme.AdminSetFeatures: "set-features", nvme.AdminGetFeatures: "get-features",
}

func commandName(opcode nvme.Opcode, isAdmin bool) string {
	if isAdmin {
		return adminNames[opcode]
	}
	return opcode.String()
}

func describeCommand(name string, opcode nvme.Opcode, lba nvme.LBA, blocks nvme.Blocks) string {
	text := fmt.Sprintf("%s (opcode %#02x)", name, uint8(opcode))
	if blocks > 0 {
		text += fmt.Sprintf(" of %s at LBA %d", words.Plural(uint64(blocks), "block"), lba)
	}
	return text
}

func describeStatus(status nvme.Status) string {
	return fmt.Sprintf("status %v (%#03x)", status, uint16(status))
}
