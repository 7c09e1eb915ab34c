package sim

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/internal/contents"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// BlocksRead counts the blocks that a session has read. Wrong ones are among the judged. A block
// is unjudged if it could have held anything, as after a failed write or on a used drive.
type BlocksRead struct{ Judged, Wrong, Unjudged uint64 }

// BlocksRead says what the check [Contents] has seen so far.
func (s *Session) BlocksRead() BlocksRead { return BlocksRead(s.contents.Counts) }

// checkContents adds to the result of a window. Requests that one mediator was given were pending
// together, and are over before the next mediator is given any.
func (s *Session) checkContents(calls []Call, result *Result) *Result {
	s.mediatorFailed = s.mediatorFailed || slices.ContainsFunc([]check.Name{check.Refinement, check.Silence, check.DMA, check.Results, check.Durability},
		func(name check.Name) bool { return result.Broke(name) != nil })
	var together []contents.Call
	follow := func() {
		if misread, message := s.contents.Follow(together); misread != nil && result.Broke(Contents) == nil {
			id := trace.RequestID(misread.Step.Request)
			submitted := slices.IndexFunc(result.Trace.Entries, func(entry trace.Entry) bool {
				submit, ok := entry.Event.(*trace.Submit)
				return ok && submit.Request == id
			})
			v := check.Violation{Check: Contents, Blame: check.BlameDevice, Request: id, Message: message, Entries: []int{submitted}}
			if s.mediatorFailed {
				v.Blame = check.BlameMediator
			}
			result.Verdict, result.Violations = Violation, append(result.Violations, v)
		}
		together = together[:0]
	}
	for _, entry := range result.Trace.Entries {
		switch e := entry.Event.(type) {
		case *trace.Submit:
			for trace.RequestID(calls[0].Step.Request) != e.Request {
				calls = calls[1:]
			}
			call := &calls[0]
			together = append(together, contents.Call{Step: &call.Step, Data: call.Data, Outcome: call.Outcome, Done: call.Done, Lost: call.Lost})
		case *trace.Crash:
			follow()
		case *trace.PowerCut:
			follow()
			s.contents.PowerCut()
		}
	}
	if follow(); s.firstViolations == nil {
		for _, v := range result.Violations {
			v.Entries = nil // they are of this window's trace
			s.firstViolations = append(s.firstViolations, v)
		}
	}
	return result
}

// readBackBlocks is how many blocks one request of a read-back asks for.
const readBackBlocks = 1024

// Touched yields the first LBA and the length of each stretch of blocks that [Session.ReadBack] would read.
// It is for Doorbell's own packages, not for users.
func (s *Session) Touched(yield func(lba, blocks uint64) bool) {
	for _, start := range s.contents.Touched(readBackBlocks) {
		if lba := max(start, s.first); !yield(lba, min(start+readBackBlocks, s.first+s.blocks)-lba) {
			return
		}
	}
}

// ReadBack has the first driver read the blocks in and around all that the session has changed, and gives
// the verdict of the whole session. Call it last, since a change that is never read is never checked.
// If any window had violations, its result has the first such window's, with no entries. It is inconclusive
// if a read fails, an armed crash has not struck, or the options' lie was never told.
func (s *Session) ReadBack() (*Result, error) {
	result := &Result{Coverage: &s.run.coverage}
	if step, armed := s.run.engine.View().ArmedCrash(); armed {
		result.Inconclusive = []string{fmt.Sprintf("%q has not struck, so the session did not test it", step)}
	} else if err := s.readBack(result); err != nil {
		return nil, err
	}
	if unexercised := result.Coverage.Unexercised(&Options{Lie: s.run.options.Lie}); unexercised != "" {
		result.Inconclusive = append(result.Inconclusive, unexercised)
	}
	return result.decide(check.Report{Violations: s.firstViolations}), nil
}

// readBack leaves the last window that it ran in result.
func (s *Session) readBack(result *Result) error {
	result.Inconclusive = []string{"no block has been changed, so there is nothing to read back"}
	data := make([]byte, readBackBlocks*s.geometry.BlockBytes)
	for lba, blocks := range s.Touched {
		calls := []Call{{Step: scenario.Step{Verb: scenario.Read, LBA: lba, Blocks: blocks}, Data: data[:int(blocks)*s.geometry.BlockBytes]}}
		if s.run.engine.View().Stopped() {
			calls = slices.Insert(calls, 0, Call{Step: scenario.Step{Verb: scenario.Crash}})
		}
		window, err := s.Do(calls)
		if err != nil {
			return err
		}
		if *result = *window; calls[len(calls)-1].Outcome != trace.OK {
			result.Inconclusive = append(result.Inconclusive, fmt.Sprintf("the read-back of LBA %d ended as %v", lba, calls[len(calls)-1].Outcome))
		}
		if len(result.Inconclusive) > 0 {
			break
		}
	}
	return nil
}
