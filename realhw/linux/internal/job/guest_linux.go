package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim/check"
)

// Serve returns at once unless this process was started for the job. If it was, Serve does the job and exits.
func Serve() {
	if !vm.InGuest() || len(os.Args) != 2 || os.Args[1] != Argument {
		return
	}
	// Each worker blocks in the kernel, and must not keep the others from starting theirs.
	runtime.GOMAXPROCS(2 * (rawWorkers + fileWorkers))
	if err := new(guest).run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

type guest struct {
	Plan
	disk    disk
	sending sync.Mutex
	log     *kernelLog
	// hasFailed says that a case has.
	hasFailed bool
}

func (g *guest) run() error {
	text, err := os.ReadFile(PlanFile)
	if err == nil {
		err = errors.Join(json.Unmarshal(text, &g.Plan), os.Setenv("PATH", vm.ProgramFolder))
	}
	if err == nil {
		g.log, err = openKernelLog()
	}
	if err != nil {
		return err
	}
	defer g.sendKernelLog()
	g.disk = awaitDisk(g.HasScript)
	g.send(Event{System: g.disk.system()})
	go g.sendSignsOfLife()
	if err := g.disk.setTimeout(g.Timeout); err != nil {
		return err
	}
	if g.HasScript {
		return g.runScript()
	}
	return g.runBuiltIn()
}

func (g *guest) send(event Event) {
	g.sending.Lock()
	defer g.sending.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(event); err != nil {
		panic(err) // the other end is process 1
	}
}

func (g *guest) sendKernelLog() { g.log.drain(func(r LogRecord) { g.send(Event{Kernel: &r}) }) }

// sendSignsOfLife lets the host tell a driver that hangs from a guest that gets no time on the processor.
func (g *guest) sendSignsOfLife() {
	for last := ""; ; {
		started := time.Now()
		time.Sleep(Tick)
		g.sendKernelLog()
		ended := g.disk.requestsEnded()
		g.send(Event{IsIdle: ended == last, WasPaused: time.Since(started) > 3*Tick})
		last = ended
	}
}

// requestCut returns before the cut.
func (g *guest) requestCut(expected json.RawMessage) {
	g.sendKernelLog()
	g.send(Event{Cut: expected})
}

// report sends a case that has ended with the error, and reports whether it passed.
func (g *guest) report(c Case, err error) bool {
	if err != nil {
		g.hasFailed, c.Check = true, check.Results
		if found, ok := errors.AsType[finding](err); ok {
			c.Check, err = found.check, found
		}
		c.Detail, _, _ = strings.Cut(err.Error(), "\n")
	}
	g.send(Event{Case: &c})
	return err == nil
}

// runProgram returns all that it printed.
func runProgram(name string, args ...string) (string, error) {
	output, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w", name, strings.Join(args, " "), err)
	}
	return string(output), err
}
