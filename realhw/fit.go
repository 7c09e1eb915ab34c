package realhw

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/realhw/internal/shim"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// whyNot says why a scenario cannot run on the drive at all, if it cannot.
func (b *bench) whyNot(script *scenario.Scenario) string {
	for _, step := range script.Steps {
		isUntellable := func(lie model.Lie) bool { return lie.String() == step.Name && !shim.CanTell(lie) }
		switch {
		case step.Verb == scenario.PowerCut:
			return "a power cut cannot be placed at a step"
		case step.Verb == scenario.Fault && slices.ContainsFunc(model.Lies(), isUntellable):
			return "a drive cannot be made to " + step.Name
		case step.Verb == scenario.WriteZeroes && b.profile.NoWriteZeroes, step.Verb == scenario.Discard && b.profile.NoDiscard:
			return fmt.Sprintf("the drive has no %v", step.Verb)
		}
	}
	return ""
}

// fit adapts a scenario to the drive and the window. With another block size, some
// scenarios are about counts of blocks and some about counts of pages, so the
// model tries both. If neither is whole there, the steps that have no counterpart
// on this geometry are left out, and returned.
func (r *runner) fit(script *scenario.Scenario) (fitted *scenario.Scenario, leftOut []string, err error) {
	// What cannot happen on the scenario's own geometry either is not the drive's to excuse.
	own, err := r.onModel.Run(script, sim.Options{Spec: r.Spec})
	if err != nil || own.Verdict == sim.Inconclusive {
		return r.convert(script, false), nil, err
	}
	var best *scenario.Scenario
	ownVerdict, bestAgrees := own.Verdict, false
	for _, sameBytes := range []bool{false, true} {
		candidate := r.convert(script, sameBytes)
		missing, verdict, err := r.trim(candidate)
		if err != nil {
			return nil, nil, err
		}
		// A scenario's own specification may speak of lengths, and have no answer for others.
		agrees := verdict == ownVerdict
		if best == nil || agrees && !bestAgrees || agrees == bestAgrees && len(missing) < len(leftOut) {
			best, leftOut, bestAgrees = candidate, missing, agrees
		}
		if bestAgrees && len(leftOut) == 0 {
			break
		}
	}
	return best, leftOut, nil
}

// trim takes out, one by one, the steps that cannot happen on the model of this drive.
func (r *runner) trim(script *scenario.Scenario) (leftOut []string, verdict sim.Verdict, err error) {
	for {
		result, err := r.onModel.Run(script, sim.Options{Spec: r.Spec})
		if err != nil {
			return nil, "", err
		}
		if result.Verdict != sim.Inconclusive || len(result.Skipped) == 0 {
			return leftOut, result.Verdict, nil
		}
		i := result.Skipped[0]
		leftOut = append(leftOut, script.Steps[i].String())
		script.Steps = slices.Delete(script.Steps, i, i+1)
	}
}

// maxPieces keeps a request that was one command on the model from being a million on a drive.
const maxPieces = 256

// convert gives a scenario the drive's geometry, but keeps limits that are lower than the drive's.
func (b *bench) convert(script *scenario.Scenario, sameBytes bool) *scenario.Scenario {
	from, to := script.Device.Filled(), b.profile.Device.Filled()
	scale := func(blocks uint64) uint64 { return blocks }
	pages := func(pages int) int { return max(pages*to.BlockBytes/from.BlockBytes, 2) }
	if sameBytes {
		pages = func(pages int) int { return pages }
		scale = func(blocks uint64) uint64 {
			return (blocks*uint64(from.BlockBytes) + uint64(to.BlockBytes) - 1) / uint64(to.BlockBytes)
		}
	}
	converted := *script
	converted.Device = to
	converted.Device.TransferPages = 1 << (bits.Len(uint(min(pages(from.TransferPages), to.TransferPages))) - 1)
	converted.Device.QueueEntries = min(from.QueueEntries, to.QueueEntries)
	converted.Device.Variant = from.Variant
	if from.ZeroesPages != 0 {
		converted.Device.ZeroesPages = min(pages(from.ZeroesPages), cmp.Or(to.ZeroesPages, math.MaxInt))
	}
	if from.DiscardBlocks != 0 {
		converted.Device.DiscardBlocks = min(scale(from.DiscardBlocks), to.Limit(scenario.Discard))
	}
	if from.Variant != "" {
		// A variant has its own. NVMe makes a drive's limits on these two commands a recommendation only.
		converted.Device.ZeroesPages, converted.Device.DiscardBlocks = 0, 0
	}
	converted.Mediator.DistrustFUA = script.Mediator.DistrustFUA || b.DistrustFUA
	converted.Steps = slices.Clone(script.Steps)

	// place moves a range into the window, folding what lies past its end.
	place := func(lba, blocks uint64) uint64 {
		room := uint64(b.field.Blocks) - blocks
		return uint64(b.field.First) + scale(lba)%(room+1)
	}
	for i := range converted.Steps {
		switch step := &converted.Steps[i]; {
		case step.Blocks > 0:
			step.Blocks = min(scale(step.Blocks), uint64(b.field.Blocks), maxPieces*converted.Device.Limit(step.Verb))
			if step.Verb == scenario.Read || step.Verb == scenario.Write {
				step.Blocks = min(step.Blocks, scenario.MaxBufferBytes/uint64(to.BlockBytes))
			}
			step.LBA = place(step.LBA, step.Blocks)
		case step.Verb == scenario.Move && step.Name == "set-lba" && step.Argument < from.Blocks:
			step.Argument = place(step.Argument, 1)
		case step.Verb == scenario.Expect && step.Name == scenario.ExpectShort:
			done, _ := strconv.ParseUint(step.Detail, 10, 64) // the parser has checked it
			step.Detail = fmt.Sprint(scale(done))
		case step.Verb == scenario.Expect && step.Field == "lba":
			for _, quoted := range []*string{&step.Want, &step.Got} {
				if lba, err := strconv.ParseUint(*quoted, 10, 64); err == nil && lba < from.Blocks {
					*quoted = fmt.Sprint(place(lba, 1))
				}
			}
		}
	}
	return &converted
}
