//go:build linux

package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
)

// A frame is a kind, a 32-bit length, a payload, and a CRC-32 of all frames so
// far, so that a lost frame shows too. Both ends are the same executable, and
// nothing is stored, so there is no version.
type frameKind byte

const (
	frameStart    frameKind = iota + 1 // the next command starts
	frameStdout                        // some of its standard output
	frameStderr                        // some of its standard error
	frameExit                          // one byte of exit status
	frameFile                          // a file's name
	frameFileData                      // more of that file
	frameCut                           // one byte or more, each askCut or askStall
	frameDone                          // everything was sent
	frameFileEnd                       // the file is whole
	frameProgress                      // a command is getting on
)

const askCut, askStall = 1, 2

const (
	frameHeaderBytes = 5
	// maxFrameBytes lets a whole frame go in one write to a virtio port.
	maxFrameBytes  = 32<<10 - frameHeaderBytes - crc32.Size
	maxResultBytes = 1 << 30
)

type frameWriter struct {
	to     io.Writer
	sum    uint32
	buffer []byte
}

func (w *frameWriter) send(kind frameKind, payload []byte) error {
	w.buffer = binary.LittleEndian.AppendUint32(append(w.buffer[:0], byte(kind)), uint32(len(payload)))
	w.buffer = append(w.buffer, payload...)
	w.sum = crc32.Update(w.sum, crc32.IEEETable, w.buffer)
	w.buffer = binary.LittleEndian.AppendUint32(w.buffer, w.sum)
	_, err := w.to.Write(w.buffer)
	return err
}

type frameReader struct {
	from   io.Reader
	sum    uint32
	buffer [frameHeaderBytes + maxFrameBytes + crc32.Size]byte
}

// next returns a payload that is good until the next call.
func (r *frameReader) next() (frameKind, []byte, error) {
	if _, err := io.ReadFull(r.from, r.buffer[:frameHeaderBytes]); err != nil {
		return 0, nil, err
	}
	length := binary.LittleEndian.Uint32(r.buffer[1:])
	if length > maxFrameBytes {
		return 0, nil, fmt.Errorf("a frame claims %d bytes", length)
	}
	end := frameHeaderBytes + length
	if _, err := io.ReadFull(r.from, r.buffer[frameHeaderBytes:end+crc32.Size]); err != nil {
		return 0, nil, err
	}
	if r.sum = crc32.Update(r.sum, crc32.IEEETable, r.buffer[:end]); r.sum != binary.LittleEndian.Uint32(r.buffer[end:]) {
		return 0, nil, errors.New("a frame has the wrong checksum")
	}
	return frameKind(r.buffer[0]), r.buffer[frameHeaderBytes:end], nil
}

// receiver builds a Result from a guest's frames.
type receiver struct {
	Result
	config Config
	// heard is called for each frame, started as each command starts, cut when the power must go, and stall when the drives must stop.
	heard, started, cut, stall func()
	// file is the one that is arriving, or nil.
	file *File
	// keptBytes is how much of what arrived is still in memory.
	keptBytes int
}

// receive returns nil after the final frame, or when the stream ends after a cut.
func (r *receiver) receive(stream io.Reader) error {
	frames := frameReader{from: stream}
	for r.keptBytes <= maxResultBytes {
		kind, payload, err := frames.next()
		if ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); ended && r.Cut {
			return nil
		} else if ended {
			return errors.New("it stopped before its final frame")
		} else if err != nil {
			return err
		}
		r.heard()
		r.keptBytes += len(payload)
		if err := r.apply(kind, payload); err != nil || kind == frameDone {
			return err
		}
	}
	return fmt.Errorf("it sent over %d bytes", maxResultBytes)
}

func (r *receiver) apply(kind frameKind, payload []byte) error {
	last := len(r.Outputs) - 1
	running := last >= 0 && r.Outputs[last].ExitStatus == Interrupted
	remaining := len(r.config.Commands) - len(r.Outputs)
	switch {
	case kind == frameStart && !running && remaining > 0:
		r.Outputs = append(r.Outputs, Output{ExitStatus: Interrupted})
		r.started()
	case kind == frameStdout && running:
		return appendOutput(payload, &r.Outputs[last].Stdout, r.config.Commands[last].Stdout)
	case kind == frameStderr && running:
		return appendOutput(payload, &r.Outputs[last].Stderr, r.config.Commands[last].Stderr)
	case kind == frameExit && running && len(payload) == 1:
		r.Outputs[last].ExitStatus = int(payload[0])
	case kind == frameFile && r.file == nil && fs.ValidPath(string(payload)):
		r.file = &File{Name: string(payload)}
	case kind == frameFileData && r.file != nil:
		return appendOutput(payload, &r.file.Data, nil)
	case kind == frameFileEnd && r.file != nil:
		return r.takeFile()
	case kind == frameCut && !r.config.AllowCut:
		return errors.New("it asked for a power cut, which this run does not allow")
	case kind == frameCut && slices.Equal(payload, []byte{askStall}):
		r.stall()
	case kind == frameCut:
		r.Cut = true
		r.cut()
	case kind == frameProgress:
		r.keptBytes -= len(payload)
	case kind == frameDone && !running && r.file == nil && remaining == 0:
	default:
		return fmt.Errorf("it sent a frame of kind %d out of turn", kind)
	}
	return nil
}

func (r *receiver) takeFile() error {
	file := *r.file
	if r.file = nil; r.config.OnFile != nil {
		r.keptBytes -= len(file.Name) + len(file.Data)
		return r.config.OnFile(file)
	}
	// A later file replaces an earlier one of the same name.
	r.Files = append(slices.DeleteFunc(r.Files, func(f File) bool { return f.Name == file.Name }), file)
	return nil
}

func appendOutput(payload []byte, kept *[]byte, live io.Writer) (err error) {
	*kept = append(*kept, payload...)
	if live != nil {
		_, err = live.Write(payload)
	}
	return err
}
