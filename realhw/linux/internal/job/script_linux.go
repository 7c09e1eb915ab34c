package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/doorbell/doorbell/realhw/vm"
)

// runScript gives the user's script a shell, BusyBox's tools and the command cut-power.
func (g *guest) runScript() error {
	cuts := make(chan os.Signal, 1)
	signal.Notify(cuts, syscall.SIGUSR1)
	cutPower := fmt.Appendf(nil, "#!/bin/sh\nkill -USR1 %d\nwhile :; do sleep 1000; done\n", os.Getpid())
	err := errors.Join(
		os.WriteFile(filepath.Join(vm.ProgramFolder, "cut-power"), cutPower, 0o755), os.Mkdir(mountPoint, 0o755),
		// Scripts name their programs by any of the usual folders.
		os.Symlink("/", "/usr"), os.Symlink(vm.ProgramFolder, "/sbin"))
	if err != nil {
		return err
	}
	if output, err := runProgram("busybox", "--install", "-s", vm.ProgramFolder); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}

	script := exec.Command("sh", ScriptFile)
	script.Stdout, script.Stderr = os.Stderr, os.Stderr
	script.Env = append(os.Environ(), "DOORBELL_DISK="+g.disk.node(), "DOORBELL_DEVICE="+vm.BDF(0),
		fmt.Sprint("DOORBELL_BOOT=", g.Boot), fmt.Sprint("DOORBELL_SEED=", g.Seed))
	ended, interrupts := make(chan error, 1), interruptCounts()
	go func() { ended <- script.Run() }()
	select {
	case <-cuts:
		if err := vm.SendFiles(); err != nil {
			return err
		}
		g.requestCut(json.RawMessage("{}"))
		awaitCut()
	case err = <-ended:
	}
	if err != nil {
		err = finding{CheckScript, fmt.Errorf("the script ended with %w", err)}
	}
	isIdle := err == nil && g.Boot == 1 && interrupts != "" && interrupts == interruptCounts()
	g.report(Case{Name: "script", IsSkipped: isIdle}, err)
	return nil
}
