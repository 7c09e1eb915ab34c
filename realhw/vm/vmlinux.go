//go:build linux

package vm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/ulikunitz/xz/lzma"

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
	image, err := decodeKernelXZ(packed[min(start, len(packed)):])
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

// decodeKernelXZ reads xz as the kernel's build writes it: one block, the x86
// filter over LZMA2, and a CRC-32. The xz library lacks that filter.
func decodeKernelXZ(stream []byte) ([]byte, error) {
	const (
		streamHeader    = "\xfd7zXZ\x00\x00\x01"
		blockHeader     = "\x02\x01\x04\x00\x21\x01"
		headerBytes     = 12 // of each
		dictionaryBytes = 128 << 20
		maxImageBytes   = 512 << 20
	)
	if len(stream) < 2*headerBytes || !bytes.HasPrefix(stream, []byte(streamHeader)) || !bytes.HasPrefix(stream[headerBytes:], []byte(blockHeader)) {
		return nil, errors.New("the payload is not xz with the x86 filter")
	}
	rest := bytes.NewReader(stream[2*headerBytes:])
	decoder, err := lzma.Reader2Config{DictCap: dictionaryBytes}.NewReader2(rest)
	if err != nil {
		return nil, err
	}
	image, err := io.ReadAll(io.LimitReader(decoder, maxImageBytes))
	if err != nil {
		return nil, err
	}
	restoreBranches(image)
	sumAt := (len(stream) - rest.Len() + 3) &^ 3
	if sumAt+crc32.Size > len(stream) || binary.LittleEndian.Uint32(stream[sumAt:]) != crc32.ChecksumIEEE(image) {
		return nil, errors.New("the payload has the wrong checksum")
	}
	return image, nil
}

// restoreBranches undoes the x86 filter, which made the targets of near calls
// and jumps absolute so that they would repeat.
func restoreBranches(code []byte) {
	isNear := func(top byte) bool { return top == 0 || top == 0xff }
	// Opcodes that were passed over in the last three bytes bear on the decision.
	var passed []int
	for at := 0; at+4 < len(code); at++ {
		if code[at]&0xfe != 0xe8 {
			continue
		}
		for len(passed) > 0 && at-passed[0] > 3 {
			passed = passed[1:]
		}
		if !isNear(code[at+4]) || len(passed) > 1 || len(passed) == 1 && isNear(code[passed[0]+4]) {
			passed = append(passed, at)
			continue
		}
		next := uint32(at + 5)
		target := binary.LittleEndian.Uint32(code[at+1:]) - next
		if len(passed) == 1 {
			// The filter kept the earlier opcode's top byte from looking near.
			if shift := 24 - 8*(at-passed[0]); isNear(byte(target >> shift)) {
				target = (target ^ (1<<(shift+8) - 1)) - next
			}
		}
		binary.LittleEndian.PutUint32(code[at+1:], uint32(int32(target<<7)>>7))
		at += 4
	}
}
