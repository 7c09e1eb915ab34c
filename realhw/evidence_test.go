package realhw

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/corpustest"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/spec"
)

func decodeEntries(t *testing.T, e Entries) (nvme.Command, nvme.Completion) {
	t.Helper()
	both, err := hex.DecodeString(e.CommandBytes + e.CompletionBytes)
	require.NoError(t, err)
	require.Len(t, both, nvme.CommandBytes+nvme.CompletionBytes)
	return nvme.Command(both), nvme.Completion(both[nvme.CommandBytes:])
}

var oneCase = Suites{Cases: []string{"flush"}}

func TestTheReportSaysWhenAndWithWhatItWasMade(t *testing.T) {
	for _, given := range []*spec.Spec{nil, corpustest.Spec(t, "iommu-only")} {
		config, source := newFakeDrive(t, model.Config{}).config(oneCase), spec.NVMe().Source()
		if config.Spec = given; given != nil {
			source = given.Source()
		}
		before := time.Now().Truncate(time.Second)
		report, _ := mustRun(t, config)
		assert.WithinRange(t, report.Date, before, time.Now())
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(source))), report.SpecSHA256)
		assert.Equal(t, given == nil, report.SpecIsBuiltIn)
		assert.Regexp(t, `(?i)^`+runtime.GOOS+` .*`+runtime.GOARCH+`$`, report.HostKernel)
		for _, text := range [][]byte{printed(t, WriteText, report), printed(t, WriteJSON, report)} {
			for _, fact := range []string{report.Date.Format(time.RFC3339), report.DoorbellVersion, report.HostKernel, report.SpecSHA256} {
				assert.Contains(t, string(text), fact)
			}
			assert.NotContains(t, string(text), "guest")
		}
	}
}

func TestIdentifyIsReportedAsTheDriveGaveIt(t *testing.T) {
	drive, gave := newFakeDrive(t, model.Config{}), map[uint32]string{}
	drive.onAdmin = func(c *nvme.Command, reply []byte) nvme.Status {
		if structure := c.Dword(10); c.Opcode() == nvme.AdminIdentify && gave[structure] == "" {
			binary.BigEndian.PutUint32(reply[4092:], 0xfeed0000+structure)
			gave[structure] = hex.EncodeToString(reply)
		}
		return nvme.StatusSuccess
	}
	config := drive.config(oneCase)
	config.NoWriteZeroes = true // which changes what the rest of Doorbell is told
	report, d := mustRun(t, config)
	assert.Equal(t, Identify{gave[nvme.CNSController], gave[nvme.CNSNamespace], gave[nvme.CNSLimits]}, d.Identify)
	assert.Regexp(t, `(?s)CNS 01h.* 4064  (0{8} ){7}feed0001\n.*CNS 00h.*feed0000\n.*CNS 06h.*feed0006\n`, string(printed(t, WriteText, report)))

	old := newFakeDrive(t, model.Config{})
	old.version = 0x10100
	_, d = mustRun(t, old.config(oneCase))
	assert.Equal(t, "1.1.0", d.NVMeVersion)
	assert.Empty(t, d.Identify.Limits)
}

func TestTheWriteCacheIsReportedAsTheDriveStatesIt(t *testing.T) {
	isAboutTheCache := func(c nvme.Command) bool {
		return c.Opcode() == nvme.AdminGetFeatures && c.Dword(10) == nvme.FeatureWriteCache
	}
	for _, want := range []WriteCache{CacheAbsent, CacheEnabled, CacheDisabled, CacheUnknown} {
		drive := newFakeDrive(t, model.Config{NoCache: want == CacheAbsent})
		drive.onAdmin = func(c *nvme.Command, _ []byte) nvme.Status {
			if queue := drive.bus.AdminCompletions; isAboutTheCache(*c) && want == CacheDisabled {
				queue.Next--
				clear(drive.bus.Mappings.Bytes(queue.NextAddress(nvme.CompletionBytes), 4))
			} else if isAboutTheCache(*c) && want == CacheUnknown {
				return nvme.StatusInvalidField
			}
			return nvme.StatusSuccess
		}
		report, d := mustRun(t, drive.config(oneCase))
		assert.Equal(t, sim.Pass, report.Verdict, want)
		assert.Equal(t, want, d.WriteCache)
		assert.Equal(t, want != CacheAbsent, slices.ContainsFunc(drive.adminCommands, isAboutTheCache), want)
	}
}

// zeroesOneMore returns a drive whose Write Zeroes goes a block too far.
func zeroesOneMore(t *testing.T) *fakeDrive {
	drive := newFakeDrive(t, model.Config{})
	drive.onOpcode(nvme.OpWriteZeroes, func(c *nvme.Command) { c.SetBlocks(c.Blocks() + 1) })
	return drive
}

func TestABreachHasItsBytesAndItsClauseAndCanBeRunAlone(t *testing.T) {
	report, d := mustRun(t, zeroesOneMore(t).config(Suites{}))
	require.Len(t, d.Breaches, 1)
	stage := report.findViolation(CheckConformance, check.BlameDevice).During
	require.Equal(t, Stage{Suite: InDevicetest, Name: "write-zeroes"}, stage)

	drive := zeroesOneMore(t)
	report, d = mustRun(t, drive.config(Suites{Cases: []string{stage.Name}}))
	require.Equal(t, []Status{Failed}, statusesOf(d.Conformance))
	assert.Empty(t, d.Latency)
	evidence := d.Breaches[0].Evidence
	assert.Equal(t, "Write Zeroes command", evidence.Clause.Title)
	require.Len(t, evidence.Commands, 3)
	assert.Equal(t, "write-zeroes (opcode 0x08) of 1 block at LBA 65, with status success (0x000)", evidence.Commands[1].Summary)
	d.Breaches[0].Rerun = "the rerun"
	for _, exchange := range evidence.Commands {
		command, completion := decodeEntries(t, exchange.Entries)
		assert.Contains(t, drive.ioCommands, command)
		assert.Equal(t, command.ID(), completion.ID())
		for _, text := range [][]byte{printed(t, WriteText, report), printed(t, WriteJUnit, report)} {
			for _, want := range []string{fmt.Sprintf("% x", command[:16]), fmt.Sprintf("32  % x", command[32:48]), fmt.Sprintf("% x", completion), "section 3.2.8", "the rerun"} {
				assert.Contains(t, string(text), want)
			}
		}
	}
}

func TestAFailedCommandSaysWhatToRunAgain(t *testing.T) {
	for want, test := range map[Stage]struct {
		suites Suites
		nth    int
		opcode nvme.Opcode
	}{
		{Suite: InDevicetest}:     {Suites{}, 50, nvme.OpFlush}, // only the timed commands have so many
		{Suite: InSeed, Seed: 12}: {Suites{SkipConformance: true, FirstSeed: 12, Seeds: 1}, 1, nvme.OpRead},
	} {
		drive := newFakeDrive(t, model.Config{})
		drive.failNth(test.nth, test.opcode, nvme.StatusInternal)
		config := drive.config(test.suites)
		config.Overwrite = true
		report, d := mustRun(t, config)
		require.Len(t, d.FailedCommands, 1)
		assert.Equal(t, want, d.FailedCommands[0].During)
		assert.Equal(t, want, report.findViolation(CheckCommands, check.BlameDevice).During)
	}
	drive := newFakeDrive(t, model.Config{})
	drive.failNth(1, nvme.OpDatasetManagement, nvme.StatusInternal)
	_, d := mustRun(t, drive.config(Suites{}))
	assert.Equal(t, Stage{Suite: InDevicetest, Name: "discard"}, d.FailedCommands[0].During)

	drive = newFakeDrive(t, model.Config{})
	config := drive.config(oneCase)
	config.OnProgress = func(string) { drive.failIf(nvme.OpRead, nvme.StatusInternal, isGuard) }
	report, _ := Run(t.Context(), config)
	assert.Zero(t, report.findViolation(CheckCommands, check.BlameDevice).During, "the guard blocks are no stage")
}

func TestCasesThatCannotRunAreNoPass(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	_, err := Run(t.Context(), drive.config(Suites{Cases: []string{"flsh"}}))
	assert.ErrorContains(t, err, `no case named "flsh"`)
	_, err = Run(t.Context(), drive.config(Suites{SkipConformance: true, StatusCases: true, Seeds: 1}))
	assert.ErrorContains(t, err, "devicetest is not to run")
	assert.Empty(t, drive.adminCommands)

	report, _ := mustRun(t, drive.config(Suites{Cases: []string{"flush", "lba-past-32-bits"}}))
	assert.Equal(t, sim.Inconclusive, report.Verdict)
	assert.Contains(t, report.Inconclusive[0], "lba-past-32-bits was skipped")
}

func statusCases(d *DriveReport) []Status {
	return statusesOf(slices.DeleteFunc(slices.Clone(d.Conformance), func(c Case) bool { return !strings.HasPrefix(c.Name, "status-") }))
}

func TestTheStatusCasesRunOnlyWhenAskedFor(t *testing.T) {
	const errorEntries = 176
	for _, blockBytes := range []int{512, 4096} {
		for isOn, want := range map[bool]Status{false: Skipped, true: Passed} {
			drive, readings := newFakeDrive(t, model.Config{BlockBytes: blockBytes}), byte(0)
			drive.onAdmin = onHealth(func(log []byte) { log[errorEntries], readings = 7*readings, readings+1 })
			report, d := mustRun(t, drive.config(Suites{StatusCases: isOn}))
			assert.Equal(t, slices.Repeat([]Status{want}, 7), statusCases(d))
			assert.Equal(t, sim.Pass, report.Verdict)
			assert.Zero(t, d.CommandErrors)
			assert.Zero(t, d.FenceRefusals)
			assert.Empty(t, d.Differences)
			assert.Equal(t, isOn, drive.got(func(c nvme.Command) bool { return c.Namespace() == 0 }))
		}
	}
}

func TestADriveThatObeysAnIllegalCommandIsBlamed(t *testing.T) {
	drive := newFakeDrive(t, model.Config{})
	drive.onCommand = func(c *nvme.Command) { c.SetNamespace(1) }
	report, d := mustRun(t, drive.config(Suites{StatusCases: true}))
	assert.Equal(t, sim.Violation, report.Verdict)
	require.Len(t, d.Breaches, 1)
	assert.Equal(t, "status-bad-namespace", d.Breaches[0].Name)
	assert.Equal(t, GuardsWhole, d.Guards)
}
