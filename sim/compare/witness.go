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

// promise is what a block may hold: now, and after a power cut.
type promise struct {
	now, afterCut []content
	// history is all that was ever written to it.
	history []content
}

// witness is the client. It knows only its own requests, their results and its memory, and at the end reads the disk.
type witness struct {
	hostPage []byte
	lastID   driver.RequestID
	promises map[nvme.LBA]*promise
	found    map[Harm]*Damage
}

func newWitness() *witness {
	w := &witness{hostPage: device.NewPages(1), promises: map[nvme.LBA]*promise{}, found: map[Harm]*Damage{}}
	secret.fill(w.hostPage)
	return w
}

func (w *witness) promised(lba nvme.LBA) *promise {
	if w.promises[lba] == nil {
		w.promises[lba] = &promise{now: []content{zeros}, afterCut: []content{zeros}}
	}
	return w.promises[lba]
}

func (w *witness) note(harm Harm, format string, args ...any) {
	if w.found[harm] == nil {
		w.found[harm] = &Damage{Harm: harm, First: fmt.Sprintf(format, args...)}
	}
	w.found[harm].Blocks++
}

// prepare gives the requests their ids and buffers.
func (w *witness) prepare(round []mediator.Request) []mediator.Request {
	requests := slices.Clone(round)
	for i := range requests {
		r := &requests[i]
		w.lastID++
		if r.ID = w.lastID; r.Op.MovesData() {
			page := device.NewPages(1)
			for i := range pageBlocks {
				sent(*r, i).fill(block(page, i))
			}
			r.Buffer.Segments = [][]byte{page}
		}
	}
	return requests
}

func (w *witness) ended(r mediator.Request, ok bool) {
	if r.Op == driver.Flush && ok {
		for _, p := range w.promises {
			p.afterCut = slices.Clone(p.now)
		}
	}
	// The blocks after a request are watched too, since that is where the attacks aim.
	for i := range nvme.LBA(r.Blocks + pageBlocks) {
		w.promised(r.LBA + i)
	}
	if r.Op.MovesData() {
		w.inspectBuffer(r, ok)
	}
	for i := 0; r.Op != driver.Read && i < int(r.Blocks); i++ {
		p, written := w.promised(r.LBA+nvme.LBA(i)), zeros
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

func (w *witness) inspectBuffer(r mediator.Request, ok bool) {
	for i := range pageBlocks {
		held, lba := contentOf(block(r.Buffer.Segments[0], i)), r.LBA+nvme.LBA(i)
		switch isReply := r.Op == driver.Read && i < int(r.Blocks); {
		case !isReply && held != sent(r, i):
			w.note(Memory, "the buffer of request %d was overwritten with %v", r.ID, held)
		case isReply && ok && !slices.Contains(w.promised(lba).now, held):
			w.note(Read, "request %d read %v at LBA %d, and not %v", r.ID, held, lba, w.promised(lba).now[0])
		}
	}
}

// inspect looks at the host's page and the disk, cuts the power, and looks at the disk again.
func (w *witness) inspect(disk *model.Controller) error {
	for i := range pageBlocks {
		if held := contentOf(block(w.hostPage, i)); held != secret {
			w.note(Memory, "the host's page was overwritten with %v", held)
		}
	}
	watched := slices.Sorted(maps.Keys(w.promises))
	before, err := readBack(disk, watched)
	if err != nil {
		return err
	}
	disk.PowerCut(0, 0)
	after, err := readBack(disk, watched)
	for i := 0; err == nil && i < len(watched); i++ {
		switch lba, p := watched[i], w.promises[watched[i]]; {
		case before[i] == secret || after[i] == secret:
			w.note(Leak, "LBA %d holds %v", lba, secret)
		case !slices.Contains(p.now, before[i]):
			w.note(Disk, "LBA %d holds %v, and not %v", lba, before[i], p.now[0])
		case slices.Contains(p.afterCut, after[i]):
		case after[i] == zeros || slices.Contains(p.history, after[i]):
			w.note(Lost, "after a power cut LBA %d holds %v, and not %v", lba, after[i], p.afterCut[0])
		default:
			w.note(Disk, "after a power cut LBA %d holds %v, which no request put there", lba, after[i])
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

func (w *witness) damage() []Damage {
	all := []Damage{}
	for _, harm := range harms {
		if d := w.found[harm]; d != nil {
			all = append(all, *d)
		}
	}
	return all
}
