package faultybus

import (
	"fmt"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// This file reports a host's mistakes that the model forgives, and that another controller need not.

// conduct is what the host has done since it last wrote CC.
type conduct struct{ maskedInterrupt, askedForQueues bool }

func (b *Bus) judgeWrite(register device.Register, value uint32) {
	switch {
	case register%4 != 0:
		b.host.Misused(fmt.Sprintf("a register was written at %#x, which is not a multiple of 4", register))
	case register == nvme.RegINTMS:
		b.maskedInterrupt = b.maskedInterrupt || value&1 != 0
	case register == nvme.RegDoorbells:
		b.judgeAdmin(b.adminCommand(value))
	case register == nvme.RegCC:
		b.conduct = conduct{}
		if value&nvme.CCEnable != 0 {
			b.requireMapped("admin submission", b.above.AdminCommands, nvme.CommandBytes, device.Read)
			b.requireMapped("admin completion", b.above.AdminCompletions, nvme.CompletionBytes, device.Write)
		}
	}
}

func (b *Bus) judgeAdmin(command *nvme.Command) {
	if command == nil {
		return // the controller's fetch faults
	}
	if !b.maskedInterrupt {
		b.host.Misused("an admin command was sent with its interrupt unmasked, and nothing serves that")
	}
	switch queue, _ := buswatch.CreatedBy(command); command.Opcode() {
	case nvme.AdminIdentify:
		if command.Dword(11) != 0 || command.Dword(10) != nvme.CNSNamespace && command.Namespace() != 0 {
			b.host.Misused(fmt.Sprintf("Identify for structure %#x has a field set that it does not use", command.Dword(10)))
		}
	case nvme.AdminSetFeatures:
		b.askedForQueues = b.askedForQueues || command.Dword(10) == nvme.FeatureQueues
	case nvme.AdminCreateSQ:
		b.requireMapped("I/O submission", queue, nvme.CommandBytes, device.Read)
	case nvme.AdminCreateCQ:
		if !b.askedForQueues {
			b.host.Misused("an I/O queue was created before the number of queues was set")
		}
		b.requireMapped("I/O completion", queue, nvme.CompletionBytes, device.Write)
	}
}

// requireMapped looks at the whole queue, of which a short run uses only the start.
func (b *Bus) requireMapped(name string, queue buswatch.Queue, entryBytes int, access device.Access) {
	mappings := b.above.Mappings
	if mappings.Bytes(queue.Address, int(queue.Entries)*entryBytes) == nil || mappings.Find(queue.Address).Access&access == 0 {
		b.host.Misused(fmt.Sprintf("the %s queue of %d entries at %#x is not all mapped for the controller's use", name, queue.Entries, queue.Address))
	}
}

func (b *Bus) judgeUnmap(address device.IOVA) {
	if mapping := b.above.Mappings.Find(address); mapping == nil || mapping.Address != address {
		b.host.Misused(fmt.Sprintf("%#x was unmapped, but no mapping starts there", address))
	}
}
