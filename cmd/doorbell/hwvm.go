package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/realhw"
)

const defaultRigSeeds = 50

func newHardwareVMCommand() *cobra.Command {
	var (
		f          suiteFlags
		rig        realhw.Rig
		blockBytes int
	)
	cmd := newCommand("vm [SCENARIO|DIR ...]", "Run the hardware tests on QEMU's emulated drive, through real VFIO in a virtual machine", cobra.ArbitraryArgs, func(cmd *cobra.Command, paths []string) (err error) {
		if cmd.Flags().Changed("block-bytes") {
			if blockBytes != 512 && blockBytes != 4096 {
				return fmt.Errorf("--block-bytes is %d: want 512 or 4096", blockBytes)
			}
			rig.BlockSizes = []int{blockBytes}
		}
		if rig.Suites, err = f.load(cmd, paths); err != nil {
			return err
		}
		defer f.close()
		rig.OutDir, rig.OnProgress = f.outDir, notifier(cmd)
		ctx, stop := catchInterrupt(cmd)
		defer stop()
		report, err := realhw.RunInRig(ctx, rig)
		return finishHardware(cmd, report, err)
	})
	f.register(cmd, defaultRigSeeds)
	cmd.Flags().IntVar(&blockBytes, "block-bytes", 0, "use only the drive with blocks of `SIZE` bytes (default: both 512 and 4096)")
	cmd.Flags().Uint32Var((*uint32)(&rig.Namespace), "namespace", 1, "give the drive's namespace the id `ID`, up to 256")
	cmd.Flags().StringSliceVar(&rig.ControllerOptions, "controller-option", nil, "set `NAME=VALUE` on QEMU's nvme device, such as mdts=1")
	cmd.Flags().StringSliceVar(&rig.NamespaceOptions, "namespace-option", nil, "set `NAME=VALUE` on QEMU's nvme-ns device, such as write-cache=off")
	withGuestFlags(cmd, &rig.QEMU, &rig.Kernel, &rig.ProgressTimeout)
	requireAboveZero(cmd, "namespace")
	cmd.Flags().StringVar(&rig.ImageDir, "images", "", "keep the disk images in `DIR`, and use those that are there")
	return cmd
}

// withGuestFlags gives a command the flags of all that boot a guest.
func withGuestFlags(cmd *cobra.Command, qemu, kernel *string, progressTimeout *time.Duration) {
	cmd.Flags().StringVar(qemu, "qemu", "", "run the emulator `NAME|FILE` instead of qemu-system-x86_64")
	cmd.Flags().StringVar(kernel, "kernel", "", "boot the kernel package that is unpacked in `DIR`")
	cmd.Flags().DurationVar(progressTimeout, "progress-timeout", 2*time.Minute, "give a guest up when it has made no progress for the time `D`")
	requireAboveZero(cmd, "progress-timeout")
}
