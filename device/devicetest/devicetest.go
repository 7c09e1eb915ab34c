// Package devicetest checks that a [device.Bus] behaves as NVMe says, through the
// same adapter that the mediator uses. It needs no test framework, so the one
// suite serves the model, an emulator and a real drive.
//
// It resets the controller, and overwrites blocks inside the window it is given.
//
// # Cases
//
// The cases cover registers and queues, 14 shapes of PRP, each kind of command, illegal
// commands, and resets. A case is skipped if the window is too small for it, if the
// device lacks the command, or if it needs [Options.PowerCut] and there is none.
//
// A case is a plain sequence of steps on a harness. The first step that goes wrong sets the
// case's outcome, and every later step then does nothing. TestFlawsAreFound has a flawed
// device for each kind of breach; add one there with each new case. Each case names the
// [Clause] of NVMe that it tests, and a breach comes with its [Evidence].
package devicetest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/adapter"
	"github.com/doorbell/doorbell/device/nvme"
)

const (
	// MinWindowBlocks is the smallest window. Cases that need more are skipped.
	MinWindowBlocks nvme.Blocks = 64

	// depth makes rings whose size is not a power of two.
	depth          = 30
	defaultTimeout = 30 * time.Second
)

// Window is the blocks that the suite may read and overwrite.
type Window struct {
	First  nvme.LBA
	Blocks nvme.Blocks
}

func (w Window) end() nvme.LBA { return w.First + nvme.LBA(w.Blocks) }

// Options says where and how to run. Only Window is required.
type Options struct {
	// Window's contents are lost. With 5 MiB no transfer is too long for it.
	Window Window
	// Namespace 0 means 1.
	Namespace nvme.Namespace
	// SkipIllegal leaves out the cases that send illegal commands on purpose.
	SkipIllegal bool
	// Cases names those to run, which keep the suite's order. With none, all run.
	Cases []string
	// OnCase, if set, is called before each case that runs.
	OnCase func(name string)
	// Timeout is how long to wait for a completion. 0 means 30 seconds.
	Timeout time.Duration
	// PowerCut cuts the device's power and restores it, with mappings intact.
	// Without it the cases on durability are skipped.
	PowerCut func()
}

type testCase struct {
	name    string
	illegal bool
	clause  Clause
	run     func(*harness)
}

func allCases() []testCase {
	return slices.Concat(queueCases, transferCases(), mediaCases, statusCases, resetCases)
}

// ValidateCases returns an error, which lists the cases, if a name is not that of one.
func ValidateCases(names []string) error {
	var known []string
	for _, c := range allCases() {
		known = append(known, c.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("devicetest has no case named %q; it has: %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// Check runs the suite, and returns an error that lists every breach, or says
// why the suite could not run.
func Check(bus device.Bus, clock device.Clock, options Options) error {
	report, err := Run(bus, clock, options)
	return errors.Join(report.Err(), err)
}

// Run runs the suite, and leaves the controller disabled. What the device gets
// wrong is in the report. The error says that the suite could not start, go on
// or clean up; the report then holds what was found until then.
func Run(bus device.Bus, clock device.Clock, options Options) (Report, error) {
	if options.Window.Blocks < MinWindowBlocks {
		return Report{}, fmt.Errorf("devicetest: the window has %d blocks; it needs at least %d", options.Window.Blocks, MinWindowBlocks)
	}
	if err := ValidateCases(options.Cases); err != nil {
		return Report{}, err
	}
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	admin := new(adminTap)
	host, err := adapter.Open(admin.wrap(bus), clock, adapter.Config{Namespace: options.Namespace, Depth: depth})
	if err != nil {
		return Report{}, fmt.Errorf("devicetest: bring-up: %w", err)
	}
	h := &harness{bus: bus, clock: clock, options: options, host: host, admin: admin, geometry: host.Geometry()}
	report := Report{Geometry: h.geometry}
	if err = h.checkWindow(); err == nil {
		err = h.mapMemory()
	}
	if err == nil {
		report.Results, err = h.runCases(slices.DeleteFunc(allCases(), func(c testCase) bool {
			return len(options.Cases) > 0 && !slices.Contains(options.Cases, c.name)
		}))
	}
	return report, errors.Join(err, h.close())
}

func (h *harness) checkWindow() error {
	if w, capacity := h.options.Window, h.geometry.Capacity; w.Blocks > capacity || nvme.Blocks(w.First) > capacity-w.Blocks {
		return fmt.Errorf("devicetest: a window of %d blocks at LBA %d does not fit a namespace of %d", w.Blocks, w.First, capacity)
	}
	return nil
}

func (h *harness) runCases(cases []testCase) (results []Result, err error) {
	for _, c := range cases {
		h.result, h.clause, h.sent = Result{Case: c.name, Illegal: c.illegal, Verdict: Conforms}, c.clause, nil
		switch {
		case err != nil:
			h.skip("the controller did not come back from a reset")
		case c.illegal && h.options.SkipIllegal:
			h.skip("illegal commands are turned off")
		default:
			if h.options.OnCase != nil {
				h.options.OnCase(c.name)
			}
			c.run(h)
			h.expectNoCompletion()
		}
		results = append(results, h.result)
		// A breach may leave commands running, in memory that the next case uses.
		if h.result.Verdict == Breach {
			if err = h.reset(); err != nil {
				err = fmt.Errorf("devicetest: reset after %s: %w", c.name, err)
			}
		}
	}
	return results, err
}
