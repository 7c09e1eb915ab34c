//go:build linux

package vm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// baseArguments are all of QEMU's but those of the drives.
func baseArguments(config Config) []string {
	memoryMiB := cmp.Or(config.MemoryMiB, 512)
	// The timer check fails at random on a busy host. The kernel hands the
	// settings that it does not know to process 1, as its environment.
	settings := fmt.Sprintf("console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests %s=1 LD_LIBRARY_PATH=%s", guestVariable, libraryFolder)
	settings = strings.Join(append([]string{settings}, config.KernelArguments...), " ")
	// VFIO refuses an IOMMU that does not remap interrupts.
	machine := []string{"-machine", "q35", "-accel", "tcg", "-device", "intel-iommu,intremap=on", "-append", settings + " intel_iommu=on"}
	if config.Remote != nil {
		machine = remoteMachine(memoryMiB, settings)
	}
	arguments := slices.Concat(machine, []string{
		// Without SSE4.1 a wasm driver is interpreted, and without RDRAND the first token waits seconds for entropy.
		"-cpu", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand",
		"-smp", fmt.Sprint(cmp.Or(config.Processors, 1)), "-m", fmt.Sprint(memoryMiB),
		// SeaBIOS is slower, and sends commands of its own to the drives.
		"-bios", "qboot.rom",
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
		// The multiplexer is what takes in a nudge.
		"-chardev", "stdio,id=console,mux=on", "-serial", "chardev:console",
		"-device", "virtio-serial-pci,addr=0x2,max_ports=2",
		"-chardev", "socket,id=channel,fd=3", "-device", "virtserialport,chardev=channel",
		"-kernel", kernelFile, "-initrd", initramfsFile,
	})
	if config.Trace {
		arguments = append(arguments, "-D", traceFile)
		for _, event := range traceEvents {
			arguments = append(arguments, "-trace", event.name)
		}
	}
	return arguments
}

// remoteMachine keeps the guest's memory in a file, which QEMU passes to the remote device for DMA.
func remoteMachine(memoryMiB int, settings string) []string {
	return []string{
		// QEMU 10.0 crashes with this device on q35.
		"-machine", "microvm,pcie=on,acpi=on,rtc=on,memory-backend=ram", "-object", fmt.Sprintf("memory-backend-memfd,id=ram,size=%dM,share=on", memoryMiB),
		// The device gives up QEMU's big lock while it waits for an answer, so it is not safe from two threads.
		"-accel", "tcg,thread=single",
		"-device", fmt.Sprintf("x-pci-proxy-dev,id=remote,fd=4,addr=%#x", firstSlot),
		"-chardev", "socket,id=interrupts,fd=5", "-object", "qtest,id=qtest,chardev=interrupts,log=none",
		// This machine has no timer that a busy host lets the kernel measure its clock by. So it
		// is told a likely rate, and its seconds are too long or too short by as much as that is wrong.
		// Only a triple fault resets it, which is how a panic ends QEMU.
		"-append", settings + " reboot=triple tsc_early_khz=2500000 tsc=reliable lpj=1000000",
	}
}
