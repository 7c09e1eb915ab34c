package job

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/choice"
)

// version names what a block holds: the number of the write that it came from, from 1, or one of these.
type version int32

const (
	zeros version = 0
	// ones is what a discarded block may read as.
	ones version = -1
)

func (v version) String() string {
	switch v {
	case zeros:
		return "zeros"
	case ones:
		return "ones"
	}
	return fmt.Sprint("write ", int32(v))
}

// volume is what may be in a file, or in a stretch of the raw device, that only one worker changes.
type volume struct {
	Name       string
	ID         uint32
	BlockBytes int
	LastWrite  version
	Blocks     []block
}

// block has what a read may return now, and what it may return after a power cut.
type block struct{ Now, Kept []version }

func newVolume(name string, id uint32, blockBytes, sizeBytes int) *volume {
	v := &volume{Name: name, ID: id, BlockBytes: blockBytes, Blocks: make([]block, sizeBytes/blockBytes)}
	for i := range v.Blocks {
		v.Blocks[i] = block{[]version{zeros}, []version{zeros}}
	}
	return v
}

func with(set []version, more ...version) []version {
	for _, v := range more {
		if !slices.Contains(set, v) {
			set = append(slices.Clip(set), v)
		}
	}
	return set
}

// expect takes in an operation. One that is not confirmed may have had any part of its effect.
func (v *volume) expect(op operation, isConfirmed bool) {
	if op.kind == flush && isConfirmed {
		for i := range v.Blocks {
			v.Blocks[i].Kept = v.Blocks[i].Now
		}
	}
	written := []version{op.version}
	for i := op.first; i < op.first+op.blocks; i++ {
		switch b := &v.Blocks[i]; {
		case op.kind == discard:
			b.Now, b.Kept = with(b.Now, zeros, ones), with(b.Kept, zeros, ones)
		case !isConfirmed:
			b.Now, b.Kept = with(b.Now, op.version), with(b.Kept, op.version)
		case op.kind == durableWrite:
			b.Now, b.Kept = written, written
		default:
			b.Now, b.Kept = written, with(b.Kept, op.version)
		}
	}
}

// stamp opens each block that is written. Noise that depends on it fills the rest.
type stamp struct {
	volume, block uint32
	version       version
}

// unread fills a buffer before a read. One that moves nothing must not pass for one of zeros, or of what was just written.
var unread = stamp{version: -2}

var le = binary.LittleEndian

func (s stamp) fill(data []byte) {
	le.PutUint32(data, s.volume)
	le.PutUint32(data[4:], s.block)
	le.PutUint64(data[8:], uint64(s.version))
	noise := choice.Seed(uint64(s.volume)<<56 ^ uint64(s.block)<<32 ^ uint64(s.version))
	for i := 16; i < len(data); i += 8 {
		le.PutUint64(data[i:], noise.Uint64())
	}
}

func (v *volume) fill(data []byte, first int, written version) {
	for one := range slices.Chunk(data, v.BlockBytes) {
		stamp{v.ID, uint32(first), written}.fill(one)
		first++
	}
}

// identify returns the version that a block holds, or else describes what it holds.
func (v *volume) identify(data []byte, index int, scratch []byte) (held version, foreign string) {
	if isUniform := bytes.Equal(data[1:], data[:len(data)-1]); isUniform && data[0] == 0 {
		return zeros, ""
	} else if isUniform && data[0] == 0xff {
		return ones, ""
	}
	s := stamp{le.Uint32(data), le.Uint32(data[4:]), version(le.Uint32(data[8:]))}
	switch s.fill(scratch); {
	case !bytes.Equal(data, scratch):
		return 0, "data that no write had"
	case s == unread:
		return 0, "what its buffer held before the read"
	case s.volume != v.ID:
		return 0, "data that was written to another file or part of the disk"
	case int(s.block) != index:
		return 0, fmt.Sprintf("what %v had for block %d", s.version, s.block)
	}
	return s.version, ""
}

// verify checks data that was read from a block on. After a cut it judges by what had to be kept, learns
// what was, and counts the blocks that went back to older data as they were free to.
func (v *volume) verify(data []byte, first int, isAfterCut bool) (wentBack int, err error) {
	scratch := make([]byte, v.BlockBytes)
	for i := first; len(data) > 0; i, data = i+1, data[v.BlockBytes:] {
		b := &v.Blocks[i]
		allowed := b.Now
		if isAfterCut {
			allowed = b.Kept
		}
		held, foreign := v.identify(data[:v.BlockBytes], i, scratch)
		if foreign == "" && !slices.Contains(allowed, held) {
			foreign = held.String()
		}
		if foreign != "" {
			return wentBack, fmt.Errorf("block %d of %s holds %s, and should hold %s", i, v.Name, foreign, alternatives(allowed))
		}
		if isAfterCut {
			if !slices.Contains(b.Now, held) {
				wentBack++
			}
			b.Now, b.Kept = []version{held}, []version{held}
		}
	}
	return wentBack, nil
}

func alternatives(set []version) string {
	var names []string
	for _, v := range set {
		names = append(names, v.String())
	}
	return strings.Join(names, " or ")
}
