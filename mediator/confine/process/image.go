//go:build linux && (amd64 || arm64)

package process

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// checkImage says why an executable cannot run here. It only improves messages: the confinement
// does not depend on it. It reads the headers itself, since elf.NewFile is not meant for hostile
// input.
func checkImage(image []byte) error {
	if !bytes.HasPrefix(image, []byte(elf.ELFMAG)) {
		return errors.New("it is not an ELF executable")
	}
	truncated := fmt.Errorf("the executable is truncated: its headers describe more than its %d bytes", len(image))
	holds := func(offset, size uint64) bool {
		return offset <= uint64(len(image)) && size <= uint64(len(image))-offset
	}

	var header elf.Header64
	if _, err := binary.Decode(image, binary.LittleEndian, &header); err != nil {
		return truncated
	}
	if err := checkHeader(header); err != nil {
		return err
	}
	if !holds(header.Phoff, 0) || !holds(header.Shoff, uint64(header.Shnum)*uint64(header.Shentsize)) {
		return truncated
	}
	segments := make([]elf.Prog64, header.Phnum)
	if _, err := binary.Decode(image[header.Phoff:], binary.LittleEndian, segments); err != nil {
		return truncated
	}
	for _, segment := range segments {
		switch {
		case !holds(segment.Off, segment.Filesz):
			return truncated
		case elf.ProgType(segment.Type) == elf.PT_INTERP:
			return errors.New("the executable is dynamically linked, and a confined driver can open no library; " +
				"link it statically (Go: CGO_ENABLED=0; C: -static; Rust: -C target-feature=+crt-static)")
		}
	}
	return nil
}

func checkHeader(header elf.Header64) error {
	system, kind := elf.OSABI(header.Ident[elf.EI_OSABI]), elf.Type(header.Type)
	switch want := machines[runtime.GOARCH]; {
	case elf.Data(header.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB:
		return fmt.Errorf("the executable is for another architecture: it is big-endian, and this machine is %v", want)
	case elf.Machine(header.Machine) != want:
		return fmt.Errorf("the executable is for another architecture: it is for %v, and this machine is %v", elf.Machine(header.Machine), want)
	case elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64:
		return errors.New("the executable is for another architecture: it is not 64-bit")
	case system != elf.ELFOSABI_NONE && system != elf.ELFOSABI_LINUX:
		return fmt.Errorf("the executable is for another system: %v", system)
	case kind != elf.ET_EXEC && kind != elf.ET_DYN || header.Entry == 0:
		return errors.New("it is an object file, a shared library or a core file, and not an executable")
	}
	return nil
}

// seal returns a file that holds the image, has no path, and can never change.
func seal(image []byte) (*os.File, error) {
	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate("driver", flags|unix.MFD_EXEC)
	if err == unix.EINVAL { // Before Linux 6.3, every such file is executable.
		fd, err = unix.MemfdCreate("driver", flags)
	}
	if err != nil {
		return nil, unavailable("making an executable file in memory (see vm.memfd_noexec): %v", err)
	}
	file := os.NewFile(uintptr(fd), "driver")
	if _, err = file.Write(image); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		file.Close()
		return nil, unavailable("sealing the executable: %v", err)
	}
	return file, nil
}
