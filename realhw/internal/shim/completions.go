package shim

import (
	"slices"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/internal/buswatch"
)

// queues is the state that a reset clears.
type queues struct {
	commands buswatch.Queue
	// These are the two completion queues.
	fromDrive, toAdapter buswatch.Queue
	adapterHead          uint32
	// sent are the commands whose completions are held back. released are the completions that wait for room in the adapter's queue.
	sent     []sentCommand
	released []nvme.Completion
	lie      plannedLie
}

type sentCommand struct {
	id nvme.CommandID
	// fenced commands never reached the drive.
	fenced, answered bool
	completion       nvme.Completion
}

func (s *Shim) ring(tail uint32) {
	for s.commands.Behind(tail) {
		entry := s.commands.Command(s.Mappings)
		s.commands.Advance()
		original := *entry
		lied := s.injectLie(entry)
		s.fence.WriteRegister(s.Doorbells.Tail, s.commands.Next)
		s.sent = append(s.sent, sentCommand{id: entry.ID(), fenced: s.fence.Shut()})
		if lied {
			s.awaitCompletion(entry.ID())
			*entry = original
		}
	}
}

// collectCompletions takes what the drive has posted. A completion for no outstanding command is passed on at once.
func (s *Shim) collectCompletions() {
	for entry := s.fromDrive.TakeCompletion(s.Mappings); entry != nil; entry = s.fromDrive.TakeCompletion(s.Mappings) {
		completion := *entry
		s.fence.WriteRegister(s.Doorbells.Head, s.fromDrive.Next)
		if i := slices.IndexFunc(s.sent, func(c sentCommand) bool { return c.id == completion.ID() && !c.answered }); i >= 0 {
			s.sent[i].answered, s.sent[i].completion = true, completion
		} else {
			s.release(completion)
		}
	}
}

// awaitCompletion waits until the drive has completed a command, and returns its index, or -1.
func (s *Shim) awaitCompletion(id nvme.CommandID) int {
	i := slices.IndexFunc(s.sent, func(c sentCommand) bool { return c.id == id })
	if i < 0 || s.sent[i].fenced {
		return -1
	}
	if !s.awaitAnswer(func() bool { s.collectCompletions(); return s.sent[i].answered }) {
		return -1
	}
	return i
}

func (s *Shim) Execute(id nvme.CommandID, how model.Execution) bool {
	if s.failed {
		return false
	}
	i := s.awaitCompletion(id)
	if i >= 0 && s.sent[i].completion.Status() == nvme.StatusSuccess {
		s.sent[i].completion.SetStatus(how.Status)
	}
	return i >= 0
}

func (s *Shim) Complete(id nvme.CommandID) bool {
	if s.failed {
		return false
	}
	i := s.awaitCompletion(id)
	if i >= 0 {
		s.release(s.sent[i].completion)
		s.sent = slices.Delete(s.sent, i, i+1)
	}
	return i >= 0
}

func (s *Shim) release(completion nvme.Completion) {
	s.released = append(s.released, completion)
	s.postReleased()
}

// postReleased posts to the adapter's queue, while that has room.
func (s *Shim) postReleased() {
	for len(s.released) > 0 && s.toAdapter.Entries != 0 && (s.toAdapter.Next+1)%s.toAdapter.Entries != s.adapterHead {
		completion := s.released[0]
		completion.SetPhase(s.toAdapter.Phase())
		copy(s.Mappings.From(s.toAdapter.NextAddress(nvme.CompletionBytes)), completion[:])
		s.toAdapter.Advance()
		s.released = s.released[1:]
	}
}
