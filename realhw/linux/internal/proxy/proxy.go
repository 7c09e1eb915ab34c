// Package proxy is the far end of QEMU's x-pci-proxy-dev: it lets this process be a PCI device of a guest.
//
// QEMU sends each access to the device as a message, and waits for the answer. It also sends the files
// that hold the guest's memory, for DMA. The protocol's own interrupt needs KVM, so see [Interrupter].
package proxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/sys/unix"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/model"
)

// Device is a PCI function. An address is absolute, and an access is 1, 2, 4 or 8 bytes.
type Device interface {
	ReadConfig(offset, sizeBytes int) uint32
	WriteConfig(offset, sizeBytes int, value uint32)
	ReadMemory(address uint64, sizeBytes int) uint64
	WriteMemory(address uint64, sizeBytes int, value uint64)
	// SetGuestMemory must not return while the earlier regions are in use.
	SetGuestMemory([]model.Region)
}

type command uint32

const (
	syncMemory command = iota
	answer
	writeConfig
	readConfig
	writeBAR
	readBAR
	setInterruptFiles
	reset
)

const (
	headerBytes = 16
	maxRegions  = 8
)

// bodyBytes has the size of the body of each message that QEMU sends.
var bodyBytes = map[command]uint64{
	syncMemory: 3 * 8 * maxRegions, writeConfig: 12, readConfig: 12, writeBAR: 24, readBAR: 24, setInterruptFiles: 0, reset: 0,
}

var le = binary.LittleEndian

type server struct {
	qemu   *net.UnixConn
	device Device
	// mapped is the guest's memory in this process.
	mapped [][]byte
}

// Serve answers QEMU until it goes away, which is no error.
func Serve(qemu *net.UnixConn, d Device) (err error) {
	s := &server{qemu: qemu, device: d}
	defer s.replaceMemory(nil, nil)
	for err == nil {
		err = s.serveOne()
	}
	if isGone(err) {
		return nil
	}
	return fmt.Errorf("QEMU's PCI proxy: %w", err)
}

func isGone(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, net.ErrClosed)
}

func (s *server) serveOne() error {
	header, files, err := s.readHeader()
	for _, file := range files {
		defer unix.Close(file)
	}
	if err != nil {
		return err
	}
	kind, size := command(le.Uint32(header)), le.Uint64(header[8:])
	if want, known := bodyBytes[kind]; !known || size != want {
		return fmt.Errorf("message %d with %d bytes is unknown", kind, size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(s.qemu, body); err != nil {
		return err
	}
	var value uint64
	switch kind {
	case syncMemory:
		return s.mapMemory(body, files)
	case setInterruptFiles:
		return nil
	case writeConfig:
		s.device.WriteConfig(int(le.Uint32(body)), int(le.Uint32(body[8:])), le.Uint32(body[4:]))
	case readConfig:
		value = uint64(s.device.ReadConfig(int(le.Uint32(body)), int(le.Uint32(body[8:]))))
	case writeBAR:
		s.device.WriteMemory(le.Uint64(body), int(le.Uint32(body[16:])), le.Uint64(body[8:]))
	case readBAR:
		value = s.device.ReadMemory(le.Uint64(body), int(le.Uint32(body[16:])))
	case reset:
		// It comes only before the boot, since a guest that reboots ends QEMU.
	}
	_, err = s.qemu.Write(le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, uint64(answer)), 8), value))
	return err
}

func (s *server) readHeader() (header []byte, files []int, err error) {
	header, control := make([]byte, headerBytes), make([]byte, unix.CmsgSpace(4*maxRegions))
	n, controlBytes, _, _, err := s.qemu.ReadMsgUnix(header, control)
	if err != nil {
		return nil, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	if err == nil && len(messages) > 0 {
		files, err = unix.ParseUnixRights(&messages[0])
	}
	if err == nil {
		_, err = io.ReadFull(s.qemu, header[n:])
	}
	return header, files, err
}

// mapMemory takes a list of addresses, then one of sizes, then one of offsets into the files.
func (s *server) mapMemory(body []byte, files []int) (err error) {
	var mapped [][]byte
	var regions []model.Region
	for i, file := range files {
		field := func(list int) uint64 { return le.Uint64(body[8*(list*maxRegions+i):]) }
		var memory []byte
		if memory, err = unix.Mmap(file, int64(field(2)), int(field(1)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
			break
		}
		region := model.Region{Address: device.IOVA(field(0)), Memory: memory[:len(memory)&^(device.PageBytes-1)]}
		// Linux never hands out the first page, so DMA to it comes from an address that was left at zero.
		if region.Address == 0 && len(region.Memory) > 0 {
			region.Address, region.Memory = device.PageBytes, region.Memory[device.PageBytes:]
		}
		mapped, regions = append(mapped, memory), append(regions, region)
	}
	s.replaceMemory(mapped, regions)
	return err
}

func (s *server) replaceMemory(mapped [][]byte, regions []model.Region) {
	s.device.SetGuestMemory(regions)
	for _, old := range s.mapped {
		_ = unix.Munmap(old) // it fails only for what is not mapped
	}
	s.mapped = mapped
}
