package faultybus

import (
	"cmp"
	"encoding/binary"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/sim/scenario"
)

// variant is a way for a controller to describe itself. The zero variant is the model's own.
type variant struct {
	version       uint32
	refusesLimits bool
	// Bytes of the controller's structure, the namespace's and the limits, by their offsets.
	controller, namespace, limits []patch
	// nonsense fills the page where the limits would have been.
	nonsense bool
	// overstatesTransfer doubles a transfer limit that is already the most that Doorbell uses.
	overstatesTransfer bool

	// What a host must conclude. It is written out, so that it owes nothing to the adapter. Zero is no limit.
	lacksOptional bool
	maxDiscard    uint64
	maxCommands   int
}

type patch struct {
	offset int
	value  uint8
}

// Offsets in the controller's structure, in the namespace's, and in the limits.
const (
	mdts, maxcmd, nn, oncs, awupf = 77, 514, 516, 520, 528
	nsfeat, nawupf, nabspf        = 24, 36, 44
	wzsl, dmrl, dmrsl, dmsl       = 1, 3, 4, 8
)

const (
	largestTransferShift = 10
	ownAtomicity         = 1 << 1 // NSFEAT.NSABP
)

// allNamespaces claims so many that the broadcast id is among them.
var allNamespaces = []patch{{nn, 0xff}, {nn + 1, 0xff}, {nn + 2, 0xff}, {nn + 3, 0xff}}

var variants = map[string]variant{
	"two-commands": {controller: []patch{{maxcmd, 2}}, maxCommands: 2},
	"short-ranges": {version: 0x00010200, limits: []patch{{wzsl, 62}, {dmrsl, 20}, {dmsl, 200}}, maxDiscard: 20},
	"two-ranges":   {limits: []patch{{dmrl, 2}}, maxDiscard: 2 * uint64(nvme.MaxRangeBlocks)},
	"no-optional":  {controller: []patch{{oncs, 0}, {oncs + 1, 0}}, lacksOptional: true},
	"no-limits":    {refusesLimits: true, nonsense: true, overstatesTransfer: true},
	"nvme-1-1":     {version: 0x00010100, nonsense: true},

	"own-atomicity":     {namespace: []patch{{nsfeat, ownAtomicity}, {nawupf, 7}, {nabspf, 0}}, controller: allNamespaces},
	"atomic-boundaries": {namespace: []patch{{nsfeat, ownAtomicity}, {nawupf, 7}, {nabspf, 15}}, controller: []patch{{awupf, 3}}},
}

// Limit is the device's limit for a verb, or its variant's if that is lower.
func Limit(d *scenario.Device, verb scenario.Verb) uint64 {
	if verb != scenario.Discard {
		return d.Limit(verb)
	}
	return cmp.Or(variants[d.Variant].maxDiscard, d.Limit(verb))
}

// Depth lowers a depth to the commands that the device takes at once.
func Depth(d *scenario.Device, wanted int) int {
	return min(wanted, d.QueueEntries-1, cmp.Or(variants[d.Variant].maxCommands, wanted))
}

// LacksOptionalCommands reports whether the device has neither Write Zeroes nor a discard.
func LacksOptionalCommands(d *scenario.Device) bool { return variants[d.Variant].lacksOptional }

func (v *variant) describe(structure uint32, reply []byte) {
	var patches []patch
	switch structure {
	case nvme.CNSController:
		patches = v.controller
		if v.overstatesTransfer && reply[mdts] == largestTransferShift {
			reply[mdts]++
		}
	case nvme.CNSNamespace:
		patches = v.namespace
	case nvme.CNSLimits:
		patches = v.limits
		if v.nonsense {
			binary.LittleEndian.PutUint64(reply, 0x0000_0001_0101_0101)
		}
	}
	for _, p := range patches {
		reply[p.offset] = p.value
	}
}
