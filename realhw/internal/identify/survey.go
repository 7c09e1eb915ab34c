package identify

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
	"github.com/doorbell/doorbell/realhw/internal/direct"
	"github.com/doorbell/doorbell/realhw/internal/fence"
)

// CommandSet is the kind of a namespace: its Command Set Identifier.
type CommandSet uint8

// Blocks is the NVM command set.
const Blocks CommandSet = 0

func (c CommandSet) String() string {
	if names := [...]string{"block", "key-value", "zoned"}; int(c) < len(names) {
		return names[c]
	}
	return fmt.Sprintf("command-set-%d", uint8(c))
}

// Survey is what a controller says of its namespaces, and of the one that was asked about.
type Survey struct {
	Serial string
	// Active has the first 1,024 active namespaces.
	Active     []nvme.Namespace
	IsActive   bool
	CommandSet CommandSet
}

const (
	cnsActiveList  = 0x02
	cnsDescriptors = 0x03
	// allCommandSets is CC.CSS of 110b. With any other value, a zoned namespace may seem to be inactive.
	allCommandSets = 6 << 4
)

// HasOtherCommandSets reports bit 6 of CAP.CSS, without which every namespace is of plain blocks.
func HasOtherCommandSets(bus device.Bus) bool {
	capabilities := buswatch.ReadCapabilities(bus)
	return capabilities != ^nvme.Capabilities(0) && capabilities>>43&1 != 0
}

// describePlainNamespace replaces a reply to Identify Namespace. That lets the adapter open a controller whose first namespace it would refuse.
func describePlainNamespace(reply []byte) {
	const size, capacity, firstBlockShift = 0, 8, 130
	clear(reply)
	reply[size], reply[capacity], reply[firstBlockShift] = 1, 1, 9
}

// Survey resets the controller and sends it only admin commands, through a fence that passes no I/O.
func (d *Drive) Survey(below device.Bus, clock device.Clock, id nvme.Namespace, meter *fence.Meter) (found Survey, err error) {
	controller, err := adapter.Open(fence.New(d.wrap(below, true), meter), clock, adapter.Config{})
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, controller.Close()) }()
	found.Serial = controller.Geometry().Serial
	if found.Active, err = activeAfter(controller, 0); err != nil {
		return found, err
	}
	from := found.Active
	if len(from) == nvme.IdentifyBytes/4 && id > from[len(from)-1] {
		from, err = activeAfter(controller, id-1)
	}
	// Some older drives hang when asked for descriptors, so only a drive that may have other kinds is asked.
	if found.IsActive = slices.Contains(from, id); found.IsActive && HasOtherCommandSets(below) {
		found.CommandSet, err = commandSetOf(controller, id)
	}
	return found, err
}

func activeAfter(controller *adapter.Adapter, id nvme.Namespace) (active []nvme.Namespace, err error) {
	list, err := direct.Query(controller, nvme.AdminIdentify, id, cnsActiveList)
	for ; err == nil && len(list) > 0 && binary.LittleEndian.Uint32(list) != 0; list = list[4:] {
		active = append(active, nvme.Namespace(binary.LittleEndian.Uint32(list)))
	}
	return active, err
}

// commandSetOf walks the descriptors. Each has a type, a length and two spare bytes before its value.
func commandSetOf(controller *adapter.Adapter, id nvme.Namespace) (CommandSet, error) {
	const headBytes, commandSetType = 4, 4
	list, err := direct.Query(controller, nvme.AdminIdentify, id, cnsDescriptors)
	for ; err == nil && len(list) > headBytes && list[1] != 0; list = list[min(headBytes+int(list[1]), len(list)):] {
		if list[0] == commandSetType {
			return CommandSet(list[headBytes]), nil
		}
	}
	return Blocks, err
}
