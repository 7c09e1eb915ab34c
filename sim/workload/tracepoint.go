package workload

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/sim/scenario"
)

// blockDetails is MAJOR,MINOR RWBS BYTES (COMMAND) SECTOR + SECTORS PRIORITY [TASK]. Which of
// the bytes, the command and the priority are there depends on the event and the kernel.
var blockDetails = regexp.MustCompile(`^(\d+,\d+) ([a-z]+) (?:(\d+) )?(?:\([^)]*\) )?(-?\d+) \+ (\d+)( (?:\w+,\d+,\d+ ?)?(?:\[|$)|$)`)

func parseBlockEvent(details string, _ *converter, _ int) (kernelRequest, error) {
	var device, rwbs, bytesText, sectorText, sectorsText string
	m := blockDetails.FindStringSubmatch(details)
	if m != nil {
		device, rwbs, bytesText, sectorText, sectorsText = m[1], m[2], m[3], m[4], m[5]
	} else if rwbs = namedField(details, "rwbs"); rwbs != "" {
		device, bytesText = deviceNumbers(cmp.Or(namedField(details, "dev"), "0")), namedField(details, "bytes")
		// perf trace leaves out the fields that are zero.
		sectorText, sectorsText = cmp.Or(namedField(details, "sector"), "0"), cmp.Or(namedField(details, "nr_sector"), "0")
	} else {
		return kernelRequest{}, errNotBlockEvent
	}
	sector, sectorErr := parseSector(sectorText)
	sectors, sectorsErr := parseNumber("the count of sectors", sectorsText)
	// Before Linux 4.11 the bytes are zero, unless the request is a pass-through command.
	bytes, bytesErr := parseNumber("the count of bytes", cmp.Or(bytesText, "0"))
	switch err := cmp.Or(sectorErr, sectorsErr, bytesErr); {
	case err != nil:
		return kernelRequest{}, err
	case m != nil && m[6] == "" && (bytes == 0 || bytes/SectorBytes != sectors):
		return kernelRequest{}, errNotBlockEvent // Nothing shows that the last number is whole.
	case sectors > maxEventSectors:
		return kernelRequest{}, fmt.Errorf("%d sectors are out of range: a request has less than 4 GiB", sectors)
	case bytes != 0 && sectors != 0 && bytes/SectorBytes != sectors:
		return kernelRequest{}, fmt.Errorf("the event has %d bytes but %d sectors, which contradict each other", bytes, sectors)
	}
	return newBlockRequest(device, rwbs, sector, sectors*SectorBytes)
}

var errNotBlockEvent = fmt.Errorf("%w: the form is MAJOR,MINOR RWBS BYTES () SECTOR + SECTORS [TASK]", errIncomplete)

// namedField returns the value in NAME=VALUE, or in NAME: VALUE as perf trace has it. It is empty if there is none.
func namedField(details, name string) string {
	for _, mark := range [...]string{"=", ": "} {
		if _, rest, found := strings.Cut(" "+details, " "+name+mark); found {
			value, _, _ := strings.Cut(rest, " ")
			return strings.Trim(value, `",)`)
		}
	}
	return ""
}

// deviceNumbers turns the kernel's dev_t into MAJOR,MINOR, and returns anything else as it is.
func deviceNumbers(text string) string {
	const minorBits = 20
	if dev, err := strconv.ParseUint(text, 0, 32); err == nil {
		return fmt.Sprintf("%d,%d", dev>>minorBits, dev&(1<<minorBits-1))
	}
	return text
}

// nvmeCommand is what an nvme_setup_cmd event says of a command.
type nvmeCommand struct {
	// name is the kernel's, without nvme_cmd_.
	name string
	// The count of blocks is zero-based, as in the command.
	firstBlock, blocksLessOne, control uint64
}

const nvmeForceUnitAccess = 1 << 14

var (
	nvmeTransfers = map[string]scenario.Verb{"read": scenario.Read, "write": scenario.Write, "write_zeroes": scenario.WriteZeroes}
	nvmeOpcodes   = map[uint64]string{0: "flush", 1: "write", 2: "read", 8: "write_zeroes", 9: "dsm", 0x79: "zone_mgmt_send", 0x7d: "zone_append"}

	nvmeDecoded = regexp.MustCompile(`^(\w+)[ )](?:slba=(\d+), len=(\d+), ctrl=0x([0-9a-f]{1,4})[,)])?`)
	// nvmePath is the name of one path to a namespace, such as nvme0c1n2 for nvme0n2.
	nvmePath = regexp.MustCompile(`^(nvme\d+)c\d+(n\d+)$`)

	errNotNVMeEvent = fmt.Errorf("%w: it needs cmd=(NAME slba=N, len=N, ctrl=0xN, ...), or opcode=N and cdw10=ARRAY[...]", errIncomplete)
)

func parseNVMeEvent(details string, c *converter, line int) (kernelRequest, error) {
	command, err := parseNVMeCommand(details)
	if err != nil {
		return kernelRequest{}, err
	}
	r := kernelRequest{access: access{source: nvmeNamespace(details, c.options.Source)}}
	switch verb := nvmeTransfers[command.name]; {
	case verb != 0:
		blockBytes := c.lbaBytes(line)
		r.verb, r.lengthBytes = verb, (command.blocksLessOne+1)*blockBytes
		r.durable = verb != scenario.Read && command.control&nvmeForceUnitAccess != 0
		r.offsetBytes, err = inBytes("slba", command.firstBlock, blockBytes)
	case command.name == "flush":
		r.flushesFirst = true
	case command.name == "dsm":
		r.note = "a discard is left out, since nvme_setup_cmd does not show its ranges; block_rq_issue does"
	case command.name == "zone_append" || command.name == "zone_mgmt_send":
		err = fmt.Errorf("the command %s is none of read, write, flush, discard and write-zeroes", command.name)
	default:
		r.note = "an admin command, or another that a workload cannot hold, is left out"
	}
	return r, err
}

func parseNVMeCommand(details string) (command nvmeCommand, err error) {
	_, decoded, isDecoded := strings.Cut(details, "cmd=(")
	if !isDecoded {
		return parseRawNVMeCommand(details)
	}
	m := nvmeDecoded.FindStringSubmatch(decoded)
	if m == nil {
		return command, errNotNVMeEvent
	}
	if command.name = strings.TrimPrefix(m[1], "nvme_cmd_"); nvmeTransfers[command.name] == 0 {
		return command, nil
	}
	if m[2] == "" {
		return command, errNotNVMeEvent
	}
	if command.blocksLessOne, err = strconv.ParseUint(m[3], 10, 16); err != nil {
		return command, fmt.Errorf("len is %.40s: a command has at most 65535", m[3])
	}
	command.control, _ = strconv.ParseUint(m[4], 16, 16) // The pattern allows only what fits.
	command.firstBlock, err = parseNumber("slba", m[2])
	return command, err
}

// parseRawNVMeCommand reads the event's bare fields. trace-cmd and perf print those, after
// [FAILED TO PARSE], since the functions that decode a command exist only in the kernel.
func parseRawNVMeCommand(details string) (command nvmeCommand, err error) {
	if strings.Contains(details, "cdw10: ") {
		return command, errors.New("perf trace does not show an NVMe command's blocks; use perf script, or the event block_rq_issue")
	}
	opcode, err := strconv.ParseUint(namedField(details, "opcode"), 0, 8)
	_, array, _ := strings.Cut(details, "cdw10=")
	array, _, closed := strings.Cut(strings.TrimPrefix(array, "array["), "]")
	if err != nil || !strings.Contains(details, "cdw10=") {
		return command, errNotNVMeEvent
	}
	if namedField(details, "qid") != "0" { // The admin queue gives the opcodes other meanings.
		command.name = nvmeOpcodes[opcode]
	}
	if nvmeTransfers[command.name] == 0 {
		return command, nil
	}
	words, err := hex.DecodeString(strings.ReplaceAll(array, ", ", ""))
	if err != nil || !closed || len(words) < 12 {
		return command, errNotNVMeEvent
	}
	command.firstBlock = binary.LittleEndian.Uint64(words)
	command.blocksLessOne, command.control = uint64(binary.LittleEndian.Uint16(words[8:])), uint64(binary.LittleEndian.Uint16(words[10:]))
	return command, nil
}

// nvmeNamespace names the command's namespace. All paths to it are one device, unless --source asks for one path.
func nvmeNamespace(details, wanted string) string {
	if disk := namedField(details, "disk"); disk != "" {
		if disk == wanted {
			return disk
		}
		return nvmePath.ReplaceAllString(disk, "$1$2")
	}
	controller, _, _ := strings.Cut(details, ": ")
	if !strings.HasPrefix(controller, "nvme") {
		controller = "nvme" + namedField(details, "ctrl_id")
	}
	return controller + "n" + namedField(details, "nsid")
}
