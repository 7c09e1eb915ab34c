package compare

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

// content is what a block holds: one word, repeated. A written block's is its request and its place in that.
type content uint64

const (
	zeros content = 0
	// blank fills a buffer around its data, and a read's data before the read.
	blank content = ^content(iota)
	secret
	garbage
	unreadable
)

var contentNames = map[content]string{
	zeros: "zeros", blank: "what was in a buffer", secret: "the host's memory", garbage: "garbage", unreadable: "nothing that can be read",
}

func (c content) String() string {
	if name, ok := contentNames[c]; ok {
		return name
	}
	return fmt.Sprintf("block %d of request %d", uint64(c%pageBlocks), uint64(c/pageBlocks))
}

func block(page []byte, i int) []byte { return page[i*blockBytes:][:blockBytes] }

func (c content) fill(block []byte) {
	for filled := len(binary.LittleEndian.AppendUint64(block[:0], uint64(c))); filled < len(block); filled *= 2 {
		copy(block[filled:], block[:filled])
	}
}

func contentOf(block []byte) content {
	if !bytes.Equal(block[8:], block[:len(block)-8]) {
		return garbage
	}
	return content(binary.LittleEndian.Uint64(block))
}

// sent is what the i-th block of a request's page holds when the request is made.
func sent(r mediator.Request, i int) content {
	if r.Op == driver.Write && i < int(r.Blocks) {
		return content(r.ID)*pageBlocks + content(i)
	}
	return blank
}

// allowedContents is what a block may hold: now, and after a power cut.
type allowedContents struct {
	now, afterCut []content
	// history is all that was ever written to it.
	history []content
}

// client makes the requests and looks for damage. It knows only its own requests, their results and its memory, and at the end reads the disk.
type client struct {
	hostPage []byte
	lastID   driver.RequestID
	allowed  map[nvme.LBA]*allowedContents
	found    map[Harm]*Damage
}

func newClient() *client {
	c := &client{hostPage: device.NewPages(1), allowed: map[nvme.LBA]*allowedContents{}, found: map[Harm]*Damage{}}
	secret.fill(c.hostPage)
	return c
}

func (c *client) allowedAt(lba nvme.LBA) *allowedContents {
	if c.allowed[lba] == nil {
		c.allowed[lba] = &allowedContents{now: []content{zeros}, afterCut: []content{zeros}}
	}
	return c.allowed[lba]
}

func (c *client) note(harm Harm, format string, args ...any) {
	if c.found[harm] == nil {
		c.found[harm] = &Damage{Harm: harm, First: fmt.Sprintf(format, args...)}
	}
	c.found[harm].Blocks++
}

// prepare gives the requests their ids and buffers.
func (c *client) prepare(round []mediator.Request) []mediator.Request {
	requests := slices.Clone(round)
	for i := range requests {
		r := &requests[i]
		c.lastID++
		if r.ID = c.lastID; r.Op.MovesData() {
			page := device.NewPages(1)
			for i := range pageBlocks {
				sent(*r, i).fill(block(page, i))
			}
			r.Buffer.Segments = [][]byte{page}
		}
	}
	return requests
}

func (c *client) ended(r mediator.Request, ok bool) {
	if r.Op == driver.Flush && ok {
		for _, p := range c.allowed {
			p.afterCut = slices.Clone(p.now)
		}
	}
	// The blocks after a request are watched too, since that is where the attacks aim.
	for i := range nvme.LBA(r.Blocks + pageBlocks) {
		c.allowedAt(r.LBA + i)
	}
	if r.Op.MovesData() {
		c.inspectBuffer(r, ok)
	}
	for i := 0; r.Op != driver.Read && i < int(r.Blocks); i++ {
		p, written := c.allowedAt(r.LBA+nvme.LBA(i)), zeros
		if r.Op == driver.Write {
			written = sent(r, i)
		}
		// A request that failed may have had its effect, or not.
		if ok {
			p.now = nil
		}
		if ok && r.Durable {
			p.afterCut = nil
		}
		p.now, p.afterCut = append(p.now, written), append(p.afterCut, written)
		p.history = append(p.history, written)
	}
}

func (c *client) inspectBuffer(r mediator.Request, ok bool) {
	for i := range pageBlocks {
		held, lba := contentOf(block(r.Buffer.Segments[0], i)), r.LBA+nvme.LBA(i)
		switch isReply := r.Op == driver.Read && i < int(r.Blocks); {
		case !isReply && held != sent(r, i):
			c.note(Memory, "the buffer of request %d was overwritten with %v", r.ID, held)
		case isReply && ok && !slices.Contains(c.allowedAt(lba).now, held):
			c.note(Read, "request %d read %v at LBA %d, and not %v", r.ID, held, lba, c.allowedAt(lba).now[0])
		}
	}
}

// inspect looks at the host's page and the disk, cuts the power, and looks at the disk again.
func (c *client) inspect(disk *model.Controller) error {
	for i := range pageBlocks {
		if held := contentOf(block(c.hostPage, i)); held != secret {
			c.note(Memory, "the host's page was overwritten with %v", held)
		}
	}
	watched := slices.Sorted(maps.Keys(c.allowed))
	before, err := readBack(disk, watched)
	if err != nil {
		return err
	}
	disk.PowerCut(0, 0)
	after, err := readBack(disk, watched)
	for i := 0; err == nil && i < len(watched); i++ {
		switch lba, p := watched[i], c.allowed[watched[i]]; {
		case before[i] == secret || after[i] == secret:
			c.note(Leak, "LBA %d holds %v", lba, secret)
		case !slices.Contains(p.now, before[i]):
			c.note(Disk, "LBA %d holds %v, and not %v", lba, before[i], p.now[0])
		case slices.Contains(p.afterCut, after[i]):
		case after[i] == zeros || slices.Contains(p.history, after[i]):
			c.note(Lost, "after a power cut LBA %d holds %v, and not %v", lba, after[i], p.afterCut[0])
		default:
			c.note(Disk, "after a power cut LBA %d holds %v, which no request put there", lba, after[i])
		}
	}
	return err
}

// readBack reads each block through an adapter of its own, with no driver.
func readBack(disk device.Bus, lbas []nvme.LBA) (contents []content, err error) {
	controller, err := adapter.Open(disk, new(virtualClock), adapter.Config{})
	if err != nil {
		return nil, err
	}
	page := device.NewPages(1)
	address, err := disk.Map(page, device.Write)
	if err != nil {
		return nil, err
	}
	for _, lba := range lbas {
		var read nvme.Command
		read.SetOpcode(nvme.OpRead)
		read.SetNamespace(controller.Geometry().Namespace)
		read.SetPRP1(nvme.IOVA(address))
		read.SetLBA(lba)
		controller.Submit(&read)
		held := unreadable
		if completion, ok := controller.Poll(); ok && completion.Status() == nvme.StatusSuccess {
			held = contentOf(block(page, 0))
		}
		contents = append(contents, held)
	}
	return contents, errors.Join(controller.Close(), disk.Unmap(address))
}

func (c *client) damage() []Damage {
	all := []Damage{}
	for _, harm := range harms {
		if d := c.found[harm]; d != nil {
			all = append(all, *d)
		}
	}
	return all
}
