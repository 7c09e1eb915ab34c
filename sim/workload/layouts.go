package workload

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// role is what a column of a table means.
type role uint8

const (
	timeColumn role = iota
	latencyColumn
	hostColumn
	deviceColumn
	operationColumn
	offsetColumn
	sizeColumn
	roleCount
)

type column struct {
	role role
	// names are those that a header may give it, separated by spaces. The first is that of the format's
	// document. The others are common, and suggest no other unit.
	names string
}

// unit is what an offset or a size counts.
type unit uint8

const (
	byteUnit unit = iota
	sectorUnit
	// blockUnit is a block of the traced device, whose size the table does not give.
	blockUnit
)

// tableLayout is a published format with a row for each read or write.
type tableLayout struct {
	name, title string
	columns     []column
	// unit is that of the offset, and of the size too unless sizeInBytes is set.
	unit        unit
	sizeInBytes bool
	parseVerb   func(cell string) (scenario.Verb, error)
	// allowsMore says that a row may have further columns, and allNumbers that no column is a word.
	allowsMore, allNumbers bool
}

var (
	msrTable = tableLayout{
		name: "msr", title: "MSR Cambridge",
		columns: []column{{timeColumn, "Timestamp"}, {hostColumn, "Hostname host"}, {deviceColumn, "DiskNumber disk diskno disknum diskid"},
			{operationColumn, "Type iotype op operation"}, {offsetColumn, "Offset"}, {sizeColumn, "Size length"}, {latencyColumn, "ResponseTime"}},
		parseVerb: verbsSpelled("Read", "Write"),
	}
	spcTable = tableLayout{
		name: "spc", title: "SPC",
		columns: []column{{deviceColumn, "ASU asuid"}, {offsetColumn, "LBA"}, {sizeColumn, "Size bytes"},
			{operationColumn, "Opcode op operation type"}, {timeColumn, "Timestamp"}},
		unit: blockUnit, sizeInBytes: true, parseVerb: verbsSpelled("R", "W"), allowsMore: true,
	}
	alibabaTable = tableLayout{
		name: "alibaba", title: "Alibaba",
		columns: []column{{deviceColumn, "device_id device"}, {operationColumn, "opcode op"}, {offsetColumn, "offset"},
			{sizeColumn, "length size"}, {timeColumn, "timestamp"}},
		parseVerb: verbsSpelled("R", "W"),
	}
	disksimTable = tableLayout{
		name: "disksim", title: "DiskSim",
		columns: []column{{timeColumn, "time"}, {deviceColumn, "devno device devicenumber"}, {offsetColumn, "blkno block blocknumber"},
			{sizeColumn, "bcount size requestsize"}, {operationColumn, "flags flag requestflags"}},
		unit: blockUnit, parseVerb: parseDiskSimFlags, allNumbers: true,
	}
	// tencentTable is five numbers too, but its 1 is a write where DiskSim's is a read.
	tencentTable = tableLayout{
		name: "tencent", title: "Tencent CBS",
		columns: []column{{timeColumn, "Timestamp"}, {offsetColumn, "Offset"}, {sizeColumn, "Size"},
			{operationColumn, "IOType"}, {deviceColumn, "VolumeID"}},
		unit: sectorUnit, parseVerb: verbsSpelled("0", "1"), allNumbers: true,
	}
)

func verbsSpelled(read, write string) func(string) (scenario.Verb, error) {
	return func(cell string) (scenario.Verb, error) {
		switch {
		case strings.EqualFold(cell, read):
			return scenario.Read, nil
		case strings.EqualFold(cell, write):
			return scenario.Write, nil
		}
		return 0, fmt.Errorf("the operation is %.40q: want %s or %s", cell, read, write)
	}
}

// parseDiskSimFlags reads a hexadecimal bit field, whose lowest bit is set for a read. The other bits are about timing.
func parseDiskSimFlags(cell string) (scenario.Verb, error) {
	switch flags, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(cell), "0x"), 16, 32); {
	case err != nil:
		return 0, fmt.Errorf("the flags are %.40q: want hexadecimal digits, with the lowest bit set for a read", cell)
	case flags&1 != 0:
		return scenario.Read, nil
	}
	return scenario.Write, nil
}

// String gives the format with its columns, for messages.
func (t *tableLayout) String() string {
	var names []string
	for _, c := range t.columns {
		names = append(names, strings.Fields(c.names)[0])
	}
	return fmt.Sprintf("%s's table (%s)", t.title, strings.Join(names, ", "))
}
