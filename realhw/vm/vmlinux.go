//go:build linux

package vm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/therootcompany/xz"

	"github.com/doorbell/doorbell/internal/atomicfile"
)

// bootImage returns the path of the kernel to boot. That is the uncompressed
// one, from the cache, where possible: an emulated processor takes seconds to
// do the unpacking. The compressed image always works.
func bootImage(vmlinuz string) (string, error) {
	packed, err := os.ReadFile(vmlinuz)
	if err != nil {
		return "", err
	}
	folder := cacheFolder()
	cached := filepath.Join(folder, fmt.Sprintf("vmlinux-%.12x", sha256.Sum256(packed)))
	unpack := func(file io.Writer) error {
		image, err := unpackKernel(packed)
		if err != nil {
			image = packed // so that the attempt is not made at every boot
		}
		_, err = file.Write(image)
		return err
	}
	if _, err := os.Stat(cached); folder != "" && (err == nil || atomicfile.Write(cached, unpack) == nil) {
		return cached, nil
	}
	return filepath.Abs(vmlinuz)
}

// unpackKernel takes the ELF file out of an x86 bzImage with an xz payload.
func unpackKernel(packed []byte) ([]byte, error) {
	const setupSectorsAt, magicAt, payloadAt = 0x1f1, 0x202, 0x248
	if len(packed) < payloadAt+4 || string(packed[magicAt:][:4]) != "HdrS" {
		return nil, errors.New("not a bzImage")
	}
	start := (int(packed[setupSectorsAt])+1)*512 + int(binary.LittleEndian.Uint32(packed[payloadAt:]))
	image, err := unpackXZ(packed[min(start, len(packed)):])
	if err != nil {
		return nil, err
	}
	// QEMU enters an ELF kernel at the address in this note.
	const pvhEntryNote = "\x12\x00\x00\x00Xen\x00"
	if notes, err := elfSection(image, ".notes"); err != nil || !bytes.Contains(notes, []byte(pvhEntryNote)) {
		return nil, errors.New("the kernel has no PVH entry point")
	}
	return image, nil
}

// unpackXZ reads one xz stream. In a kernel's payload, other bytes follow it.
func unpackXZ(packed []byte) ([]byte, error) {
	const maxImageBytes = 512 << 20
	reader, err := xz.NewReader(bytes.NewReader(packed), maxImageBytes)
	if err != nil {
		return nil, err
	}
	reader.Multistream(false)
	return io.ReadAll(io.LimitReader(reader, maxImageBytes))
}
