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
	// The drive posts to drive, and the shim to host.
	drive, host buswatch.Queue
	hostHead    uint32
	// rung are the commands whose completions are yet to be passed on, and released those that wait for room.
	rung     []command
	released []nvme.Completion
	lie      foretold
}

type command struct {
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
		lied := s.tellLie(entry)
		s.fence.WriteRegister(s.Doorbells.Tail, s.commands.Next)
		s.rung = append(s.rung, command{id: entry.ID(), fenced: s.fence.Shut()})
		if lied {
			s.answer(entry.ID())
			*entry = original
		}
	}
}

// reap takes what the drive has posted. A completion that answers nothing goes on at once.
func (s *Shim) reap() {
	for entry := s.drive.TakeCompletion(s.Mappings); entry != nil; entry = s.drive.TakeCompletion(s.Mappings) {
		completion := *entry
		s.fence.WriteRegister(s.Doorbells.Head, s.drive.Next)
		if i := slices.IndexFunc(s.rung, func(c command) bool { return c.id == completion.ID() && !c.answered }); i >= 0 {
			s.rung[i].answered, s.rung[i].completion = true, completion
		} else {
			s.release(completion)
		}
	}
}

// answer waits until the drive has completed a command, and returns its index, or -1.
func (s *Shim) answer(id nvme.CommandID) int {
	i := slices.IndexFunc(s.rung, func(c command) bool { return c.id == id })
	if i < 0 || s.rung[i].fenced {
		return -1
	}
	if !s.awaitAnswer(func() bool { s.reap(); return s.rung[i].answered }) {
		return -1
	}
	return i
}

func (s *Shim) Execute(id nvme.CommandID, how model.Execution) bool {
	if s.failed {
		return false
	}
	i := s.answer(id)
	if i >= 0 && s.rung[i].completion.Status() == nvme.StatusSuccess {
		s.rung[i].completion.SetStatus(how.Status)
	}
	return i >= 0
}

func (s *Shim) Complete(id nvme.CommandID) bool {
	if s.failed {
		return false
	}
	i := s.answer(id)
	if i >= 0 {
		s.release(s.rung[i].completion)
		s.rung = slices.Delete(s.rung, i, i+1)
	}
	return i >= 0
}

func (s *Shim) release(completion nvme.Completion) {
	s.released = append(s.released, completion)
	s.passOn()
}

// passOn posts to the adapter's queue, while that has room.
func (s *Shim) passOn() {
	for len(s.released) > 0 && s.host.Entries != 0 && (s.host.Next+1)%s.host.Entries != s.hostHead {
		completion := s.released[0]
		completion.SetPhase(s.host.Phase())
		copy(s.Mappings.From(s.host.NextAddress(nvme.CompletionBytes)), completion[:])
		s.host.Advance()
		s.released = s.released[1:]
	}
}
