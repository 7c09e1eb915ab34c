//go:build linux

package vm

import (
	"bytes"
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzQEMUTrace(f *testing.F) {
	f.Add(`pci_nvme_mmio_start_success setting controller enable bit succeeded
pci_nvme_io_cmd cid 1 nsid 0x1 sqid 1 opc 0x1 opname 'NVME_NVM_CMD_WRITE'
pci_nvme_write cid 1 opname 'NVME_NVM_CMD_WRITE' nsid 1 nlb 8 count 4096 lba 0x64
pci_nvme_io_cmd cid 2 nsid 0x1 sqid 1 opc 0x9 opname 'NVME_NVM_CMD_DSM'
pci_nvme_dsm nr 1 attr 0x4
7@1.5:pci_nvme_dsm_deallocate slba 3 nlb 4
pci_nvme_enqueue_req_completion cid 1 cqid 1 dw0 0x0 dw1 0x0 status 0x4006
vtd_dmar_fault sid 0x18 fault 5 addr 0x1000 write 1
`)
	f.Fuzz(func(t *testing.T, log string) {
		trace, err := parseTrace(strings.NewReader(log))
		if err != nil {
			require.ErrorContains(t, err, "line ")
		}
		require.LessOrEqual(t, len(trace.Commands), strings.Count(log, "pci_nvme_io_cmd"))
		require.LessOrEqual(t, len(trace.Faults), strings.Count(log, "vtd_dmar_fault"))
	})
}

// FuzzFrames sends each line as a frame whose kind is its first byte, so that
// the checksums are right, and then any bytes at all.
func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01\n\x02out\n\x03err\n\x04\x00\n\x05a/b\n\x06data\n\x09\n\x08"), []byte{})
	f.Add([]byte("\x01\n\x05../x"), []byte("\x02\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, lines, rest []byte) {
		encoded := append(stream(strings.FieldsFunc(string(lines), func(r rune) bool { return r == '\n' })...), rest...)
		r := receiver{config: Config{Commands: make([]Command, 1)}, heard: func() {}, started: func() {}, cut: func() { t.Fatal("the power was cut without leave") }}
		if err := r.receive(bytes.NewReader(encoded)); err == nil {
			require.Len(t, r.Outputs, 1)
			require.NotEqual(t, Interrupted, r.Outputs[0].ExitStatus)
		}
		for _, file := range r.Files {
			require.True(t, fs.ValidPath(file.Name), "%q", file.Name)
		}
	})
}
