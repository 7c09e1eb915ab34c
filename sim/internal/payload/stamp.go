// Package payload makes the client's buffers, and reads them afterwards. Every
// written block names its request, its LBA and the execution, so that no other
// block, and no earlier run's data, can pass for it.
package payload

import (
	"bytes"
	"encoding/binary"

	"github.com/doorbell/doorbell/sim/trace"
)

// A block is one stamp repeated, so that a block mixed from two is neither.
const (
	stampBytes = 32
	stampMagic = 0x6c6c6562726f6f64 // "doorbell"

	shortCopyBytes = 512
)

// Stamper writes and recognizes the blocks of one execution.
type Stamper struct {
	Execution  uint64
	BlockBytes int
}

// Stamp fills data with what writer asks to have at lba and on.
func (s Stamper) Stamp(data []byte, writer trace.RequestID, lba trace.LBA) {
	for ; len(data) > 0; data, lba = data[s.BlockBytes:], lba+1 {
		block := data[:s.BlockBytes]
		// A short copy of what was just written costs more than writing it again.
		filled := min(len(block), shortCopyBytes)
		for rest := block[:filled]; len(rest) >= stampBytes; rest = rest[stampBytes:] {
			binary.LittleEndian.PutUint64(rest, stampMagic)
			binary.LittleEndian.PutUint64(rest[8:], s.Execution)
			binary.LittleEndian.PutUint64(rest[16:], uint64(writer))
			binary.LittleEndian.PutUint64(rest[24:], uint64(lba))
		}
		for ; filled < len(block); filled *= 2 {
			copy(block[filled:], block[:filled])
		}
	}
}

// AppendRuns appends what the blocks of data hold.
func (s Stamper) AppendRuns(runs []trace.Run, data []byte) []trace.Run {
	first := len(runs)
	for ; len(data) > 0; data = data[s.BlockBytes:] {
		block := s.recognize(data[:s.BlockBytes])
		if last := len(runs) - 1; last >= first && continues(runs[last], block) {
			runs[last].Blocks++
		} else {
			runs = append(runs, block)
		}
	}
	return runs
}

func continues(run, block trace.Run) bool {
	return run.Content == block.Content &&
		(run.Content != trace.Stamp || run.Writer == block.Writer && run.LBA+trace.LBA(run.Blocks) == block.LBA)
}

func (s Stamper) recognize(block []byte) trace.Run {
	run := trace.Run{Blocks: 1, Content: trace.Unknown}
	if !bytes.Equal(block[:len(block)-stampBytes], block[stampBytes:]) {
		return run
	}
	magic, execution := binary.LittleEndian.Uint64(block), binary.LittleEndian.Uint64(block[8:])
	writer, lba := binary.LittleEndian.Uint64(block[16:]), binary.LittleEndian.Uint64(block[24:])
	switch {
	case magic == stampMagic && execution == s.Execution:
		run.Content, run.Writer, run.LBA = trace.Stamp, trace.RequestID(writer), trace.LBA(lba)
	case magic|execution|writer|lba == 0:
		run.Content = trace.Zeros
	case ^(magic & execution & writer & lba) == 0:
		run.Content = trace.Ones
	}
	return run
}
