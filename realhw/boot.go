package realhw

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/scenario"
)

// guest is the boots of the rig for one drive.
type guest struct {
	*Rig
	luggage    []vm.File
	blockBytes int
	report     *Report
	err        error
	// record is what the last write phase sent out before its cut.
	record []byte
	// cacheDropped is of that cut, as in [vm.Result].
	cacheDropped bool
	// distrustsFUA is set once a cycle has shown that, so that a later one's profile does not forget it.
	distrustsFUA bool
}

const (
	// A guest gets so long for its suites, and so much more for each seed or scenario, before it counts as hung.
	bootPatience   = 5 * time.Minute
	patiencePerRun = 5 * time.Second
	// Each is so many times longer with a confined driver.
	artifactSlowdown = 6
)

func (g *guest) patience() time.Duration {
	patience := bootPatience + time.Duration(min(g.Seeds, 1<<24)+uint64(len(g.Scenarios)))*patiencePerRun
	if g.Artifact != nil {
		patience *= artifactSlowdown
	}
	return patience + g.Duration
}

// memoryMiB has room for the files, which are there twice during the boot, and for a driver to be compiled and run.
func (g *guest) memoryMiB() int {
	const baseMiB, artifactMiB = 512, 1024
	total := baseMiB
	for _, file := range g.luggage {
		total += 3 * len(file.Data) >> 20
	}
	if g.Artifact != nil {
		total += artifactMiB
	}
	return total
}

func (g *guest) serial() string { return fmt.Sprint("rig-", g.blockBytes) }
func (g *guest) outDir() string { return filepath.Join(g.OutDir, g.serial()) }

// run boots once for the suites and the first write phase, and again after each cut.
func (g *guest) run(ctx context.Context) error {
	image := filepath.Join(g.ImageDir, ImageName(g.blockBytes))
	if err := makeImage(image, g.blockBytes); err != nil {
		return err
	}
	for cycle := 0; cycle <= g.PowerCuts; cycle++ {
		var jobs []job
		if cycle > 0 {
			jobs = append(jobs, g.job(phaseVerify, cycle))
		} else if g.hasRuns() || g.PowerCuts == 0 {
			jobs = append(jobs, g.job(phaseSuites, 0))
		}
		if cycle < g.PowerCuts {
			jobs = append(jobs, g.job(phaseWrite, cycle+1))
		}
		if err := g.boot(ctx, image, jobs); err != nil {
			return err
		}
	}
	return nil
}

func (g *guest) job(p phase, cycle int) job {
	j := job{Phase: p, CacheDropped: g.cacheDropped, Record: filepath.ToSlash(recordName(cycle)), Config: Config{
		Target: Target{Device: vm.BDF(0), Serial: g.serial(), Bind: true}, Suites: g.Suites, OutDir: vm.OutputFolder,
	}}
	j.Config.PowerCuts = 0
	if p != phaseSuites {
		j.Config.FirstSeed += uint64(cycle - 1)
		return j
	}
	if g.Spec != nil {
		j.Spec = g.Spec.Source()
	}
	for _, script := range g.Scenarios {
		j.Scenarios = append(j.Scenarios, vm.File{Name: script.File, Data: []byte(script.String())})
	}
	return j
}

func (g *guest) boot(ctx context.Context, image string, jobs []job) error {
	config := vm.Config{
		Kernel: g.Kernel, AllowCut: g.PowerCuts > 0, Trace: g.OnTrace != nil, MemoryMiB: g.memoryMiB(),
		Timeout: g.patience(),
		Drives:  []vm.Drive{{Image: image, Serial: g.serial(), BlockBytes: g.blockBytes, TransferPages: g.TransferPages, Volatile: g.PowerCuts > 0, Errors: g.Errors}},
	}
	for _, j := range jobs {
		data, err := json.Marshal(j)
		if err != nil {
			return err
		}
		if config.Files = append(config.Files, vm.File{Name: string(j.Phase), Data: data}); j.Phase == phaseVerify {
			config.Files = append(config.Files, vm.File{Name: j.Record, Data: g.record})
		}
		if j.Phase == phaseSuites {
			config.Files = append(config.Files, g.luggage...)
		}
		config.Commands = append(config.Commands, vm.Command{Args: []string{jobArgument, string(j.Phase)}, Stderr: &progressLines{guest: g}})
	}
	result, err := vm.Run(ctx, config)
	if g.OnTrace != nil {
		g.OnTrace(g.blockBytes, result.Trace)
	}
	for i := 0; i < len(result.Outputs); i++ {
		err = errors.Join(err, g.take(jobs[i], result.Outputs[i], &result))
	}
	return errors.Join(err, g.keepFiles(result.Files))
}

// take reads what one job sent out.
func (g *guest) take(j job, output vm.Output, result *vm.Result) error {
	switch {
	case j.Phase == phaseWrite && result.Cut:
		g.record, g.cacheDropped = output.Stdout, result.CacheDropped
		result.Files = append(result.Files, vm.File{Name: j.Record, Data: g.record})
		return nil
	case output.ExitStatus == vm.Interrupted:
		return fmt.Errorf("the %s phase never ended", j.Phase)
	case output.ExitStatus != 0 || j.Phase == phaseWrite:
		return fmt.Errorf("the %s phase ended with status %d: %s", j.Phase, output.ExitStatus, bytes.TrimSpace(output.Stderr))
	}
	report := new(Report)
	if err := json.Unmarshal(output.Stdout, report); err != nil {
		return fmt.Errorf("the guest's report: %w", err)
	}
	g.bringHome(report)
	g.report.add(report)
	return nil
}

// bringHome turns the guest's paths into the host's.
func (g *guest) bringHome(report *Report) {
	move := func(paths ...*string) {
		for _, path := range paths {
			if *path == "" || g.OutDir == "" {
				*path = ""
			} else {
				*path = g.homePath(strings.TrimPrefix(*path, vm.OutputFolder+"/"))
			}
		}
	}
	for i := range report.Violations {
		move(&report.Violations[i].Scenario, &report.Violations[i].Trace)
	}
	for _, d := range report.Drives {
		d.Emulated = true
		move(&d.Profile)
		for i := range d.Scenarios {
			move(&d.Scenarios[i].Trace)
		}
		for i := range d.PowerCuts {
			move(&d.PowerCuts[i].Record)
		}
	}
}

func (g *guest) homePath(name string) string {
	return g.outputPath(g.outDir(), filepath.FromSlash(name))
}

func (g *guest) keepFiles(files []vm.File) (err error) {
	for i := 0; i < len(files) && err == nil && g.OutDir != ""; i++ {
		file := files[i]
		if file.Name == profileFile {
			if g.distrustsFUA {
				continue
			}
			profile, err := scenario.ParseProfile(file.Name, file.Data)
			g.distrustsFUA = err == nil && profile.DistrustFUA
		}
		err = atomicfile.WriteFile(g.homePath(file.Name), file.Data)
	}
	return err
}

// progressLines passes on what the guest says of its progress.
type progressLines struct {
	guest   *guest
	partial string
}

func (p *progressLines) Write(data []byte) (int, error) {
	lines := strings.Split(p.partial+string(data), "\n")
	lines, p.partial = lines[:len(lines)-1], lines[len(lines)-1]
	for i := 0; i < len(lines) && p.guest.OnProgress != nil; i++ {
		p.guest.OnProgress(p.guest.serial() + ": " + lines[i])
	}
	return len(data), nil
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
