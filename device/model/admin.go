package model

import "github.com/doorbell/doorbell/device/nvme"

// serveAdmin runs every admin command that has been submitted.
func (c *Controller) serveAdmin() {
	c.drain(&c.admin)
	for entry := c.fetch(&c.admin, 0); entry != nil; entry = c.fetch(&c.admin, 0) {
		// A copy, since the command may overwrite its own queue.
		command := *entry
		result, status := c.administer(&command)
		c.post(&c.admin, command.ID(), status, result)
	}
}

func (c *Controller) administer(command *nvme.Command) (result uint32, _ nvme.Status) {
	if fusedOrSGL(command) {
		return 0, nvme.StatusInvalidField
	}
	switch command.Opcode() {
	case adminIdentify:
		return 0, c.identify(command)
	case adminGetLogPage:
		return 0, c.getLogPage(command)
	case adminCreateCQ:
		return 0, c.createCQ(command)
	case adminCreateSQ:
		return 0, c.createSQ(command)
	case adminDeleteSQ:
		return 0, c.deleteSQ(command)
	case adminDeleteCQ:
		return 0, c.deleteCQ(command)
	case adminSetFeatures:
		if uint8(command.Dword(10)) == featureQueues && c.config.Noise != 0 {
			result = uint32(c.noise.Uint64()) &^ (1<<31 | 1<<15)
		}
		return result, c.setFeature(command)
	case adminGetFeatures:
		return c.getFeature(command)
	}
	return 0, nvme.StatusInvalidOpcode
}

func namesIOQueue(command *nvme.Command) bool { return uint16(command.Dword(10)) == 1 }

func entriesAsked(command *nvme.Command) int { return int(command.Dword(10)>>16) + 1 }

func (c *Controller) checkCreation(command *nvme.Command, existing *ring) nvme.Status {
	switch entries := entriesAsked(command); {
	case !namesIOQueue(command) || existing.exists():
		return nvme.StatusInvalidQueueID
	case entries < 2 || entries > c.config.QueueEntries || c.registers.cc&ccEntrySizes != ccEntrySizesWanted:
		return nvme.StatusInvalidQueueSize
	case command.Dword(11)&queueContiguous == 0:
		return nvme.StatusInvalidField
	case command.PRP1().OffsetBytes() != 0:
		return nvme.StatusPRPOffset
	}
	return nvme.StatusSuccess
}

func (c *Controller) createCQ(command *nvme.Command) nvme.Status {
	status := c.checkCreation(command, &c.io.completions)
	if status == nvme.StatusSuccess {
		c.io.createCompletions(command.PRP1(), entriesAsked(command))
	}
	return status
}

func (c *Controller) createSQ(command *nvme.Command) nvme.Status {
	if command.Dword(11)>>16 != 1 || !c.io.completions.exists() {
		return nvme.StatusInvalidCQ
	}
	status := c.checkCreation(command, &c.io.commands)
	if status == nvme.StatusSuccess {
		c.io.commands = ring{base: command.PRP1(), entries: entriesAsked(command)}
	}
	return status
}

// deleteSQ aborts the waiting commands without completions, as NVMe allows.
func (c *Controller) deleteSQ(command *nvme.Command) nvme.Status {
	if !namesIOQueue(command) || !c.io.commands.exists() {
		return nvme.StatusInvalidQueueID
	}
	c.abandonWaiting()
	c.io.commands, c.io.backlog = ring{}, c.io.backlog[:0]
	return nvme.StatusSuccess
}

func (c *Controller) deleteCQ(command *nvme.Command) nvme.Status {
	switch {
	case !namesIOQueue(command) || !c.io.completions.exists():
		return nvme.StatusInvalidQueueID
	case c.io.commands.exists():
		return nvme.StatusInvalidDeletion
	}
	c.io.completions, c.io.backlog = ring{}, c.io.backlog[:0]
	return nvme.StatusSuccess
}

func (c *Controller) setFeature(command *nvme.Command) nvme.Status {
	switch feature, value := uint8(command.Dword(10)), command.Dword(11); {
	case feature == featureQueues && c.io.completions.exists():
		return nvme.StatusSequenceError
	case feature == featureQueues && uint16(value) != 0xffff && value>>16 != 0xffff:
		return nvme.StatusSuccess
	case feature == featureWriteCache && !c.config.NoCache:
		if c.registers.cacheOff = value&1 == 0; c.registers.cacheOff {
			c.media.destage(everything, 0)
		}
		return nvme.StatusSuccess
	}
	return nvme.StatusInvalidField
}

func (c *Controller) getFeature(command *nvme.Command) (uint32, nvme.Status) {
	switch feature := uint8(command.Dword(10)); {
	case feature == featureQueues:
		return 0, nvme.StatusSuccess
	case feature == featureWriteCache && !c.config.NoCache:
		return flag(c.caches(), 1), nvme.StatusSuccess
	}
	return 0, nvme.StatusInvalidField
}
