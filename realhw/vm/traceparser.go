//go:build linux

package vm

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
)

// traceEvent is a kind of line, and the numbers that it must carry.
type traceEvent struct {
	name   string
	fields []string
	apply  func(p *traceParser, values []uint64)
}

var traceEvents = []traceEvent{
	{"pci_nvme_mmio_start_success", nil, func(p *traceParser, _ []uint64) { p.epoch++ }},
	{"pci_nvme_io_cmd", []string{"cid", "nsid", "sqid", "opc"}, (*traceParser).command},
	{"pci_nvme_read", []string{"lba", "nlb"}, (*traceParser).extent},
	{"pci_nvme_write", []string{"lba", "nlb"}, (*traceParser).extent},
	{"pci_nvme_dsm", []string{"nr"}, (*traceParser).discard},
	{"pci_nvme_dsm_deallocate", []string{"slba", "nlb"}, (*traceParser).discardRange},
	{"pci_nvme_enqueue_req_completion", []string{"cid", "cqid", "status"}, (*traceParser).completion},
	{"vtd_dmar_fault", []string{"sid", "addr", "write"}, (*traceParser).fault},
}

type traceParser struct {
	Trace
	epoch int
	// open holds the commands that have not completed, oldest first.
	open []openCommand
	// incompleteDiscards are those that still lack a range. One that has completed stays
	// listed, because its range may have been given to another, whose own range is still to come.
	incompleteDiscards []openCommand
}

type openCommand struct{ index, ranges int }

// parseTrace skips lines of other kinds, and a last line that a kill cut short.
func parseTrace(log io.Reader) (Trace, error) {
	var p traceParser
	lines := bufio.NewReader(log)
	for number := 1; ; number++ {
		line, err := lines.ReadString('\n')
		if err == io.EOF {
			return p.Trace, nil
		}
		if err == nil {
			err = p.parse(strings.Fields(line))
		}
		if err != nil {
			return p.Trace, fmt.Errorf("QEMU's trace, line %d: %w", number, err)
		}
	}
}

func (p *traceParser) parse(words []string) error {
	if len(words) == 0 {
		return nil
	}
	// Some builds put "pid@time:" before the name.
	name := words[0][strings.LastIndexByte(words[0], ':')+1:]
	known := slices.IndexFunc(traceEvents, func(e traceEvent) bool { return e.name == name })
	if known < 0 {
		return nil
	}
	var values []uint64
	for _, field := range traceEvents[known].fields {
		at := slices.Index(words[:len(words)-1], field)
		value, err := strconv.ParseUint(words[at+1], 0, 64)
		if at < 0 || err != nil {
			return fmt.Errorf("%s has no number for %s", name, field)
		}
		values = append(values, value)
	}
	traceEvents[known].apply(p, values)
	return nil
}

func (p *traceParser) command(v []uint64) {
	p.open = append(p.open, openCommand{index: len(p.Commands)})
	p.Commands = append(p.Commands, TracedCommand{
		Epoch: p.epoch, ID: nvme.CommandID(v[0]), Namespace: nvme.Namespace(v[1]), Queue: uint16(v[2]), Opcode: nvme.Opcode(v[3]),
	})
}

// extent and discard describe the command on the line before.
func (p *traceParser) extent(v []uint64) {
	if len(p.open) > 0 {
		p.addExtent(p.open[len(p.open)-1], v)
	}
}

func (p *traceParser) discard(v []uint64) {
	if len(p.open) > 0 {
		p.incompleteDiscards = append(p.incompleteDiscards, openCommand{p.open[len(p.open)-1].index, int(v[0])})
	}
}

// discardRange goes to the newest discard that still lacks a range.
func (p *traceParser) discardRange(v []uint64) {
	if last := len(p.incompleteDiscards) - 1; last >= 0 {
		newest := p.incompleteDiscards[last]
		if p.addExtent(newest, v); len(p.Commands[newest.index].Extents) >= newest.ranges {
			p.incompleteDiscards = p.incompleteDiscards[:last]
		}
	}
}

func (p *traceParser) addExtent(to openCommand, v []uint64) {
	command := &p.Commands[to.index]
	command.Extents = append(command.Extents, Extent{nvme.LBA(v[0]), nvme.Blocks(v[1])})
}

// completion assumes that a queue completes into the one with its own number.
func (p *traceParser) completion(v []uint64) {
	const typeAndCode = 0x7ff
	for i, open := range slices.Backward(p.open) {
		if c := &p.Commands[open.index]; uint64(c.ID) == v[0] && uint64(c.Queue) == v[1] {
			c.Completed, c.Status = true, nvme.Status(v[2]&typeAndCode)
			p.open = slices.Delete(p.open, i, i+1)
			return
		}
	}
}

func (p *traceParser) fault(v []uint64) {
	bdf := fmt.Sprintf("0000:%02x:%02x.%d", v[0]>>8, v[0]>>3&0x1f, v[0]&7)
	p.Faults = append(p.Faults, DMAFault{BDF: bdf, Address: nvme.IOVA(v[1]), Write: v[2] != 0})
}
