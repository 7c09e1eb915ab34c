package model

import (
	"bytes"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
)

// execute gives a job its effect and its status.
func (c *Controller) execute(j *job, how Execution) {
	if !how.Lie.Applies(&j.Command) {
		how.Lie = 0
	}
	j.executed, j.lingers = true, false
	j.outcome = outcome{status: how.Status, doNotRetry: how.DoNotRetry && how.fails()}
	if status := c.perform(j, how); status != nvme.StatusSuccess {
		j.outcome = earned(status, 0)
		c.checkAddresses(&j.Job, status)
	}
}

// checkCommand checks the fields that all I/O commands share.
func (c *Controller) checkCommand(command *nvme.Command) nvme.Status {
	opcode := command.Opcode()
	switch id := command.Namespace(); {
	case !c.offers(opcode):
		return nvme.StatusInvalidOpcode
	case fusedOrSGL(command):
		return nvme.StatusInvalidField
	case id != c.config.Namespace && (id != nvme.AllNamespaces || opcode != nvme.OpFlush):
		return nvme.StatusInvalidNamespace
	}
	return nvme.StatusSuccess
}

// perform returns the status that the command earns by itself.
func (c *Controller) perform(j *job, how Execution) nvme.Status {
	command := &j.Command
	if status := c.checkCommand(command); status != nvme.StatusSuccess {
		return status
	}
	switch command.Opcode() {
	case nvme.OpRead:
		return c.read(command, how)
	case nvme.OpWrite:
		return c.write(j, how)
	case nvme.OpFlush:
		return c.flush(j, how)
	case nvme.OpWriteZeroes:
		return c.fill(j, how, zeros)
	case nvme.OpWriteUncorrectable:
		return c.fill(j, how, unreadable)
	case nvme.OpDatasetManagement:
		return c.discard(j, how)
	case nvme.OpCopy:
		return c.copy(j, how)
	case nvme.OpCompare:
		return c.compare(command)
	}
	return c.verify(command)
}

// optionalOpcodes has the bit of ONCS for each optional command.
var optionalOpcodes = [...]nvme.OptionalCommands{
	nvme.OpCompare: nvme.HasCompare, nvme.OpWriteUncorrectable: nvme.HasWriteUncorrectable, nvme.OpDatasetManagement: nvme.HasDatasetManagement,
	nvme.OpWriteZeroes: nvme.HasWriteZeroes, nvme.OpVerify: nvme.HasVerify, nvme.OpCopy: nvme.HasCopy,
}

func (c *Controller) offers(opcode nvme.Opcode) bool {
	return opcode <= nvme.OpRead || int(opcode) < len(optionalOpcodes) && optionalOpcodes[opcode]&^c.config.Lacks != 0
}

// fusedOrSGL reports whether FUSE or PSDT asks for what this controller lacks.
func fusedOrSGL(command *nvme.Command) bool { return command.Dword(0)&(3<<8|3<<14) != 0 }

// resolveBlocks checks the range of a command that moves blocks, and resolves its PRPs.
func (c *Controller) resolveBlocks(command *nvme.Command, access device.Access) nvme.Status {
	switch {
	case command.Blocks() > c.config.maxTransfer():
		return nvme.StatusInvalidField
	case !c.holds(command.LBA(), command.Blocks()):
		return nvme.StatusLBARange
	}
	return c.resolve(command, int(command.Blocks())*c.config.BlockBytes, access)
}

func (c *Controller) read(command *nvme.Command, how Execution) nvme.Status {
	if status := c.resolveBlocks(command, device.Write); status != nvme.StatusSuccess {
		return status
	}
	source := latest
	if how.Lie == ReturnOldData {
		source = previous
	}
	whole := c.spanOf(command.LBA(), command.Blocks())
	if how.fails() {
		c.readSome(whole.start, how.Pattern, source)
		return nvme.StatusSuccess
	}
	if command.FUA() {
		// Such a read must come from the media, so the cache goes there first.
		c.media.persistSpan(whole)
	}
	from := whole.start
	for _, segment := range c.segments {
		if !c.media.read(from, segment, source) {
			return nvme.StatusUnrecoveredRead
		}
		from += offset(len(segment))
	}
	c.usage.reads.add(whole)
	return nvme.StatusSuccess
}

// readSome fills the blocks of the resolved memory that the pattern chooses.
func (c *Controller) readSome(from offset, pattern uint64, source view) {
	blockBytes, doneBytes := c.config.BlockBytes, 0
	for _, segment := range c.segments {
		for len(segment) > 0 {
			length := min(len(segment), blockBytes-doneBytes%blockBytes)
			if bit(pattern, doneBytes/blockBytes) {
				c.media.read(from+offset(doneBytes), segment[:length], source)
			}
			segment, doneBytes = segment[length:], doneBytes+length
		}
	}
}

func (c *Controller) compare(command *nvme.Command) nvme.Status {
	if status := c.resolveBlocks(command, device.Read); status != nvme.StatusSuccess {
		return status
	}
	from := c.offsetOf(command.LBA())
	for _, segment := range c.segments {
		stored := c.scratch[:len(segment)]
		if !c.media.read(from, stored, latest) {
			return nvme.StatusUnrecoveredRead
		}
		if !bytes.Equal(stored, segment) {
			return nvme.StatusMiscompare
		}
		from += offset(len(segment))
	}
	return nvme.StatusSuccess
}

func (c *Controller) verify(command *nvme.Command) nvme.Status {
	switch {
	case !c.holds(command.LBA(), command.Blocks()):
		return nvme.StatusLBARange
	case !c.media.readable(c.spanOf(command.LBA(), command.Blocks())):
		return nvme.StatusUnrecoveredRead
	}
	return nvme.StatusSuccess
}

func (c *Controller) flush(j *job, how Execution) nvme.Status {
	switch {
	case how.Lie == IgnoreFlush:
	case how.fails():
		c.media.destage(0, how.Pattern)
	default:
		c.media.destage(moment(j.Ticket), how.Pattern)
	}
	return nvme.StatusSuccess
}
