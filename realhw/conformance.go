package realhw

import (
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/sim/check"
)

var conformanceStatuses = map[devicetest.Verdict]Status{
	devicetest.Conforms: Passed, devicetest.Differs: Differs, devicetest.Breach: Failed, devicetest.Skipped: Skipped,
}

// runConformance runs the one suite on the drive and on its model, and sets them side by side.
func (b *bench) runConformance() error {
	if b.SkipConformance {
		return nil
	}
	b.progress("devicetest")
	// The fence would refuse the illegal commands.
	options := devicetest.Options{Window: devicetest.Window(b.field), Namespace: b.Namespace, SkipIllegal: true, Timeout: conformanceTimeout}
	onDrive, err := devicetest.Run(&stoppable{Fence: b.fence, bench: b}, b.clock, options)
	if b.silent {
		err = fmt.Errorf("given up after the drive left %d cases unanswered for %v each", maxSilences, conformanceTimeout)
	} else if !b.goesOn() {
		return nil // what we stopped is no breach by the drive
	}
	onModel, modelErr := b.conformanceOfModel(options)
	if modelErr != nil {
		return fmt.Errorf("devicetest on the model: %w", modelErr)
	}
	for _, result := range onDrive.Results {
		b.judgeConformance(result, onModel)
	}
	if len(b.drive.Breaches) > 0 {
		b.listFailures() // the breaches stand for them
	}
	if err != nil {
		return fmt.Errorf("devicetest: %w", err)
	}
	return b.timeCommands()
}

const (
	conformanceTimeout = 30 * time.Second
	maxSilences        = 3
)

// stoppable ends devicetest when the bench does not go on, by showing it a failed
// controller. It would otherwise wait out a timeout in every case that is left.
type stoppable struct {
	*fence.Fence
	bench *bench
	// awaitsAnswer says that the last write was a doorbell, at rungAt. A long wait after any other is a slow reset.
	awaitsAnswer bool
	rungAt       time.Duration
	silences     int
}

func (s *stoppable) WriteRegister(register device.Register, value uint32) {
	now := s.bench.clock.Now()
	if register == nvme.RegCC && s.awaitsAnswer && now-s.rungAt >= conformanceTimeout {
		s.silences++
		s.bench.silent = s.silences >= maxSilences
	}
	s.awaitsAnswer, s.rungAt = register >= nvme.RegDoorbells, now
	s.Fence.WriteRegister(register, value)
}

func (s *stoppable) ReadRegister(register device.Register) uint32 {
	value := s.Fence.ReadRegister(register)
	// Not while it starts, or the reset that follows would come at a moment that NVMe leaves undefined.
	if register == nvme.RegCSTS && value&nvme.CSTSReady != 0 && !s.bench.goesOn() {
		value |= nvme.CSTSFatal
	}
	return value
}

func (b *bench) conformanceOfModel(options devicetest.Options) (devicetest.Report, error) {
	g, d := b.geometry, b.profile.Device
	twin, err := model.New(model.Config{
		BlockBytes: g.BlockBytes, Capacity: nvme.Blocks(d.Blocks), MaxTransferPages: d.TransferPages, QueueEntries: d.QueueEntries,
		DoorbellStride: d.DoorbellStride, AtomicBlocks: g.AtomicBlocks, NoCache: d.NoCache, Deallocated: g.Deallocated,
		MaxZeroesPages: d.ZeroesPages, MaxDiscard: nvme.Blocks(d.DiscardBlocks),
	})
	if err != nil {
		return devicetest.Report{}, err
	}
	options.Namespace = 1
	lacking := identify.Drive{Hidden: b.fence.Policy.Lacks}
	return devicetest.Run(lacking.Wrap(twin), b.clock, options)
}

func (b *bench) judgeConformance(result devicetest.Result, onModel devicetest.Report) {
	outcome := Case{Name: result.Case, Status: conformanceStatuses[result.Verdict], Detail: result.Detail}
	b.drive.Conformance = append(b.drive.Conformance, outcome)
	if outcome.Status == Failed {
		b.drive.Breaches = append(b.drive.Breaches, outcome)
		b.report.violate(Violation{Check: CheckConformance, Blame: check.BlameDevice, Message: result.Case + ": " + result.Detail})
		return
	}
	i := slices.IndexFunc(onModel.Results, func(other devicetest.Result) bool { return other.Case == result.Case })
	if i >= 0 && onModel.Results[i].Verdict != result.Verdict {
		b.drive.addDifference(Case{Name: "devicetest " + result.Case, Status: Differs, Detail: fmt.Sprintf(
			"the drive %s (%s); the model %s", result.Verdict, result.Detail, onModel.Results[i].Verdict)})
	}
}
