// Package job is the guest's side of package linux: what runs under the driver that is being tested.
//
// The host writes a [Plan] for each boot, and the guest answers with [Event]s, as lines of JSON on standard
// output. Both are the same executable and nothing is stored, so there is no version.
//
// The built-in test splits the disk into an ext4 file system and a raw part. Each of several workers has
// one [volume] there, and knows what each of its blocks may hold, now and after a power cut. For a cut, the
// guest sends that knowledge to the host, which cuts the power and hands it to the next boot.
package job

import (
	"encoding/json"
	"time"

	"github.com/doorbell/doorbell/sim/check"
)

const (
	// Argument is the command line of the job. PlanFile and ScriptFile are among the guest's input files.
	Argument, PlanFile, ScriptFile = "linux-job", "doorbell-plan.json", "doorbell-script.sh"

	// FileSystemBytes lie at the start of the disk, and RawBytes at its end.
	FileSystemBytes = 64 << 20
	RawBytes        = rawWorkers*volumeBytes + edgeWorkers*edgeVolumeBytes

	// Shutdown names the last case of the built-in test, in which the driver is unbound.
	Shutdown = "shutdown"

	// Cuts is how many power cuts the built-in test has, if it has any.
	Cuts = 2

	rawWorkers, fileWorkers, edgeWorkers = 4, 3, 2
	volumeBytes, edgeVolumeBytes         = 1 << 20, 4<<20 + 512<<10
)

// The checks that only the guest makes.
const (
	CheckIntegrity check.Name = "integrity"
	CheckFsck      check.Name = "e2fsck"
	CheckScript    check.Name = "script"
)

// Plan is one boot.
type Plan struct {
	Seed uint64
	// Boot counts from 1.
	Boot int
	// HasScript runs [ScriptFile] instead of the built-in test.
	HasScript, HasNVMeCLI bool
	// EndsInCut is for the built-in test. A script asks for its own.
	EndsInCut bool
	// HasFinalErrors allows the reads and writes of the raw part to fail.
	HasFinalErrors bool
	// Timeout, unless 0, replaces the driver's timeout for a command.
	Timeout time.Duration
	// SizeBytes and BlockBytes are those of the namespace.
	SizeBytes  uint64
	BlockBytes int
	// Expected is from the last boot's [Event.Cut].
	Expected json.RawMessage `json:",omitempty"`
}

// Tick is how often the guest says whether the disk is at work.
const Tick = 500 * time.Millisecond

// Event is one piece of news. The zero Event says only that the disk is at work.
type Event struct {
	// IsIdle says that the guest runs, and that no request has ended for a tick. WasPaused says that it has not been running.
	IsIdle    bool       `json:",omitempty"`
	WasPaused bool       `json:",omitempty"`
	System    *System    `json:",omitempty"`
	Case      *Case      `json:",omitempty"`
	Kernel    *LogRecord `json:",omitempty"`
	// FailFlushes says that nothing is mounted until the next cut, so that a flush may fail for good.
	FailFlushes bool `json:",omitempty"`
	// Cut asks for a power cut, and holds what must survive it.
	Cut json.RawMessage `json:",omitempty"`
}

// System is what the guest made of the device. Driver, its Module and Disk are names, and may be empty.
type System struct{ Release, Driver, Module, Disk string }

// Case is a part of the test that has ended. It passed unless it has a Check, which it broke, or IsSkipped.
type Case struct {
	Name      string
	Check     check.Name
	IsSkipped bool
	Detail    string
	// Output is what a program printed.
	Output string
}

// LogRecord is one of the kernel's messages. A lower Level is graver.
type LogRecord struct {
	Level int
	At    time.Duration
	Text  string
}

// finding is an error that breaks a check of its own. Any other error of a case breaks [check.Results].
type finding struct {
	check check.Name
	error
}
