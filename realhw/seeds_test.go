package realhw

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/workload"
)

func parseWorkload(t *testing.T, lines string) *workload.Workload {
	w, err := workload.Read("mine.workload", strings.NewReader("doorbell-workload 1\n"+lines+"end\n"))
	require.NoError(t, err)
	return w
}

// goProgram is a Go value in a confined driver's place.
type goProgram driver.Factory

func (p goProgram) New() driver.Driver { return p() }
func (goProgram) Close() error         { return nil }

type crashing struct{ driver.Driver }

func (c crashing) Handle(event driver.Event, out driver.Sender) {
	if _, ok := event.(*driver.Observation); ok {
		panic("out of luck")
	}
	c.Driver.Handle(event, out)
}

func TestSeedsPlayTheWorkloadWithTheDriver(t *testing.T) {
	const folded = MinWindowBlocks * 100
	drive, instances := newFakeDrive(t, model.Config{}), 0
	config := drive.config(Suites{
		SkipConformance: true, FirstSeed: 1, Seeds: 3, Workload: parseWorkload(t, fmt.Sprintf("write 24 5\nread %d 8\n", folded)),
		Artifact: &artifact.Driver{SHA256: "abc", Program: goProgram(func() driver.Driver { instances++; return reference.New() })},
	})
	config.First, config.Blocks = 9000, MinWindowBlocks
	written := map[nvme.Blocks]bool{}
	drive.onCommand = func(c *nvme.Command) {
		if c.Opcode() == nvme.OpWrite && c.LBA() == 9000+guardBlocks+24 {
			written[c.Blocks()] = true
		}
	}
	report, d := mustRun(t, config)
	assert.Equal(t, sim.Pass, report.Verdict)
	assert.Empty(t, d.Differences)
	assert.Equal(t, map[nvme.Blocks]bool{5: true}, written)
	assert.GreaterOrEqual(t, instances, 2*3, "on the drive, and on the model")
	assert.Equal(t, Seeds{
		First: 1, Run: 3, Passed: 3, Driver: artifactName, DriverSHA256: "abc",
		Workload: &workload.Coverage{SHA256: config.Workload.SHA256(), Requests: 2, Stretches: 1, Covered: 2, Folded: 1},
	}, d.Seeds)
}

func TestADriversFailureOnADriveReplaysWithoutIt(t *testing.T) {
	config := newFakeDrive(t, model.Config{}).config(Suites{
		SkipConformance: true, FirstSeed: 1, Seeds: 3,
		Artifact: &artifact.Driver{Program: goProgram(func() driver.Driver { return crashing{reference.New()} })},
	})
	config.OutDir = t.TempDir()
	report, _ := mustRun(t, config)
	found := report.findViolation(check.Progress, check.BlameDriver)
	require.NotNil(t, found, report.Violations)
	assert.Contains(t, replay(t, *found).Message, "out of luck")
}

func TestSeedsThatCannotRunWriteNothing(t *testing.T) {
	for says, suites := range map[string]Suites{
		`no driver named "elevater"`: {Seeds: 1, Driver: "elevater"},
		"no seed is to run":          {Driver: "elevator"},
		"mine.workload:3":            {Seeds: 1, Workload: parseWorkload(t, "write 0 8\nwrite 1 8\n")},
	} {
		drive := newFakeDrive(t, model.Config{BlockBytes: 4096})
		report, err := Run(t.Context(), drive.config(suites))
		assert.ErrorContains(t, err, says)
		assert.NotErrorAs(t, err, new(*UnavailableError))
		assert.Nil(t, report)
		assert.Empty(t, drive.changed)
	}
}
