package linux

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/realhw/vm"
)

// checkOutDir comes first, since the logs of a run that does not replay must not be lost.
func (r *run) checkOutDir() error {
	if r.OutDir == "" {
		return nil
	}
	var probe string
	err := os.MkdirAll(r.OutDir, 0o777)
	if err == nil {
		probe, err = os.MkdirTemp(r.OutDir, ".probe")
	}
	if err != nil {
		return fmt.Errorf("the output folder cannot be written to: %w", err)
	}
	return os.Remove(probe)
}

// saveGuestFile keeps an error for the end, since the run is worth more than the file.
func (r *run) saveGuestFile(file vm.File) error {
	name := filepath.Join("guest", filepath.FromSlash(file.Name))
	if r.save(name, file.Data); r.OutDir != "" && !slices.Contains(r.report.Files, name) {
		r.report.Files = append(r.report.Files, name)
	}
	return nil
}

func (r *run) save(name string, data []byte) {
	if r.OutDir != "" && r.saveErr == nil {
		r.saveErr = atomicfile.WriteFile(filepath.Join(r.OutDir, name), data)
	}
}

// saveLogs writes the empty ones too, so that none is left from an earlier run.
func (r *run) saveLogs() error {
	var report, commands strings.Builder
	if r.drive != nil {
		r.drive.recent.write(&commands)
	}
	err := WriteJSON(&report, r.report)
	r.save("report.json", []byte(report.String()))
	r.save("commands.log", []byte(commands.String()))
	r.save("kernel.log", []byte(r.kernelLog.String()))
	r.save("script.log", []byte(r.scriptLog.String()))
	return errors.Join(err, r.saveErr)
}
