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

// fitting is a scenario on the drive's geometry.
type fitting struct {
	script *scenario.Scenario
	// leftOut are the steps that have no counterpart there.
	leftOut []string
	onModel gist
	// status and detail say whether on the model it does what it says it is for.
	status Status
	detail string
}

// fit adapts a scenario to the drive and the window. With another block size, some
// scenarios are about counts of blocks and some about counts of pages, so the
// model tries both. If neither is whole there, steps are left out.
// The error says why even that does not help.
func (r *runner) fit(script *scenario.Scenario) (fitting, error) {
	plain, _, err := r.try(r.convert(script, false))
	if err != nil || plain.status == Passed {
		return plain, err
	}
	// What cannot happen on the scenario's own geometry either is not the drive's to excuse.
	own, _, err := r.try(script)
	if err != nil || own.status == Inconclusive {
		return plain, err
	}
	asBlocks, err := r.trim(r.convert(script, false))
	if err != nil {
		return plain, err
	}
	asBytes, err := r.trim(r.convert(script, true))
	if err != nil {
		return plain, err
	}
	// A scenario's own specification may speak of lengths, and have no answer for others.
	agrees := func(f fitting) bool { return f.status == own.status && f.onModel.verdict == own.onModel.verdict }
	best := asBlocks
	if agrees(asBytes) && !agrees(asBlocks) || agrees(asBytes) == agrees(asBlocks) && len(asBytes.leftOut) < len(asBlocks.leftOut) {
		best = asBytes
	}
	// Such a specification was written for one geometry. Any other is meant for all, and what it breaks on this one is a finding.
	hasOwnSpec := script.Spec != "" && r.Spec == nil
	if own.status == Passed && (best.status == Inconclusive || best.status == Failed && hasOwnSpec) {
		return best, fmt.Errorf("on a model with the same limits, %s", best.detail)
	}
	return best, nil
}

// try plays a scenario on the model, and returns the steps that could not happen.
func (r *runner) try(script *scenario.Scenario) (tried fitting, skipped []int, err error) {
	result, err := r.onModel.Run(script, sim.Options{Spec: r.Spec})
	if err != nil {
		return tried, nil, err
	}
	tried = fitting{script: script, onModel: gistOf(result)}
	tried.status, tried.detail = statusOf(script, result)
	return tried, result.Skipped, nil
}

// trim takes out, one by one, the steps that cannot happen on the model of this drive.
func (r *runner) trim(script *scenario.Scenario) (fitting, error) {
	var leftOut []string
	for {
		tried, skipped, err := r.try(script)
		if err != nil || tried.status != Inconclusive || len(skipped) == 0 {
			tried.leftOut = leftOut
			return tried, err
		}
		leftOut = append(leftOut, script.Steps[skipped[0]].String())
		script.Steps = slices.Delete(script.Steps, skipped[0], skipped[0]+1)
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
		// A variant has its own. NVMe makes a drive's limit on a discard a recommendation only.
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
			if step.Verb == scenario.WriteZeroes && from.Variant != "" {
				// A variant states no limit, so the request must be within the drive's.
				step.Blocks = min(step.Blocks, to.Limit(step.Verb))
			}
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
