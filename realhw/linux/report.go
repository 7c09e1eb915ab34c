package linux

import (
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/release"
	"github.com/doorbell/doorbell/realhw"
	"github.com/doorbell/doorbell/realhw/linux/internal/job"
	"github.com/doorbell/doorbell/realhw/vm"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

// The checks that apply only here. The others are durability, results, progress, panic and [realhw.CheckConformance].
const (
	CheckIntegrity            = job.CheckIntegrity
	CheckFsck                 = job.CheckFsck
	CheckScript               = job.CheckScript
	CheckKernelLog check.Name = "kernel-log"
)

// Report is what a run found. Its JSON form is versioned.
type Report struct {
	Version         int         `json:"version"`
	Verdict         sim.Verdict `json:"verdict"`
	Date            time.Time   `json:"date"`
	DoorbellVersion string      `json:"doorbell_version"`
	CommandLine     string      `json:"command_line"`
	Seed            uint64      `json:"seed"`
	// Controller is "model" or "qemu". Of QEMU's, only the I/O commands and their statuses are known.
	Controller string `json:"controller"`
	// Kernel is the guest's release. Driver and Disk are its names for them, and may be empty.
	Kernel     string `json:"kernel"`
	Driver     string `json:"driver"`
	Disk       string `json:"disk"`
	Processors int    `json:"processors"`
	Boots      int    `json:"boots"`

	// Commands counts all that the controller fetched, admin commands too.
	Commands       uint64            `json:"commands"`
	CommandsByName map[string]uint64 `json:"commands_by_name"`
	// Statuses counts the completions that were not a success.
	Statuses map[string]uint64 `json:"statuses"`
	// IOQueues are the ids of those that carried a command.
	IOQueues      []uint16 `json:"io_queues"`
	Interrupts    uint64   `json:"interrupts"`
	InterruptMode string   `json:"interrupt_mode"`
	Resets        uint64   `json:"resets"`
	// These say how far the driver went. They are known only of the model.
	MostInFlight int `json:"most_in_flight"`
	LongestBytes int `json:"longest_bytes"`
	MostRanges   int `json:"most_ranges"`

	// Faults counts the strikes of each that was asked for.
	Faults    map[string]uint64 `json:"faults"`
	Lie       string            `json:"lie,omitempty"`
	LiesTold  uint64            `json:"lies_told"`
	PowerCuts []Cut             `json:"power_cuts"`

	Cases []Case `json:"cases"`
	// Files are those that the script left, as paths below the output folder. An earlier run's may lie beside them.
	Files []string `json:"files"`
	// Breaches has the first hundred of BreachCount.
	Breaches    []Breach `json:"breaches"`
	BreachCount uint64   `json:"breach_count"`
	// KernelComplaints has the first hundred warnings and errors about the controller, its disk or its file system, but for those of final errors.
	KernelComplaints []string      `json:"kernel_complaints"`
	Violations       []Violation   `json:"violations"`
	Inconclusive     []string      `json:"inconclusive"`
	Elapsed          time.Duration `json:"-"`

	// hasEnded says that the last boot ran to its end.
	hasEnded bool
}

// Cut is one power cut.
type Cut struct {
	InFlight int `json:"in_flight"`
}

// Case is one part of the built-in test, or the script.
type Case struct {
	Name   string        `json:"name"`
	Status realhw.Status `json:"status"`
	Detail string        `json:"detail,omitempty"`
	// Output is what its program printed. Of a script's, it is the end.
	Output string `json:"output,omitempty"`
}

// Breach is something that the driver did and NVMe forbids.
type Breach struct {
	Kind   model.BreachKind `json:"kind"`
	Detail string           `json:"detail"`
	// Command is the 64 bytes in hexadecimal, if a command is at fault.
	Command string `json:"command,omitempty"`
}

// Violation is the first failure of a check. The blame is the device's if it had lied, and otherwise the driver's or its kernel's.
type Violation struct {
	Check   check.Name  `json:"check"`
	Blame   check.Blame `json:"blame"`
	Message string      `json:"message"`
}

const maxListed = 100

func newReport(config *Config) *Report {
	r := &Report{
		Version: 1, Date: time.Now().UTC().Truncate(time.Second), DoorbellVersion: release.OwnVersion(), CommandLine: config.CommandLine,
		Seed: config.Seed, Controller: "model", Processors: config.Processors,
		CommandsByName: map[string]uint64{}, Statuses: map[string]uint64{}, IOQueues: []uint16{}, Faults: map[string]uint64{}, PowerCuts: []Cut{},
		Cases: []Case{}, Files: []string{}, Breaches: []Breach{}, KernelComplaints: []string{}, Violations: []Violation{}, Inconclusive: []string{},
	}
	if config.QEMUController {
		r.Controller = "qemu"
	}
	if config.Lie != 0 {
		r.Lie = config.Lie.String()
	}
	return r
}

func (r *Report) addCommand(queue uint16, opcode nvme.Opcode) {
	r.Commands++
	r.CommandsByName[commandName(queue, opcode)]++
	if i, isListed := slices.BinarySearch(r.IOQueues, queue); !isListed && queue != 0 {
		r.IOQueues = slices.Insert(r.IOQueues, i, queue)
	}
}

func (r *Report) addExtremes(j *model.Job, inFlight, blockBytes int) {
	r.MostInFlight = max(r.MostInFlight, inFlight)
	switch opcode := j.Command.Opcode(); {
	case j.Queue == 0:
	case opcode == nvme.OpRead || opcode == nvme.OpWrite:
		r.LongestBytes = max(r.LongestBytes, int(j.Command.Blocks())*blockBytes)
	case opcode == nvme.OpDatasetManagement:
		r.MostRanges = max(r.MostRanges, j.Command.Ranges())
	}
}

func (r *Report) addStatus(status nvme.Status) {
	if status != nvme.StatusSuccess {
		r.Statuses[status.String()]++
	}
}

func (r *Report) addTrace(trace vm.Trace) {
	for _, c := range trace.Commands {
		r.addCommand(c.Queue, c.Opcode)
		r.addStatus(c.Status)
	}
}

func (r *Report) addBreach(b model.Breach) {
	if r.BreachCount++; len(r.Breaches) == maxListed {
		return
	}
	listed := Breach{Kind: b.Kind, Detail: b.Detail}
	if b.Job != nil {
		listed.Command = hex.EncodeToString(b.Job.Command[:])
		listed.Detail = fmt.Sprintf("%s: %s", describe(b.Job), b.Detail)
	}
	r.Breaches = append(r.Breaches, listed)
}

func (r *Report) addInconclusive(format string, args ...any) {
	r.Inconclusive = append(r.Inconclusive, fmt.Sprintf(format, args...))
}
