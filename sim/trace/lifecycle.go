package trace

// Start says that a mediator is up. Its reset, mappings and start record come before.
type Start struct {
	// ListPages are the list pages of each slot, as drivers are told.
	ListPages [][]IOVA
	// InDoubt are the sequence numbers of the intents that recovery reported, ascending.
	InDoubt []uint64
}

// StartFailed says that a mediator could not come up.
type StartFailed struct{ Cause string }

// Stop says that the mediator has fail-stopped. It is recorded when the call that
// stopped it returns, before that call's Verdict or Results. Nothing may reach the
// doorbell until the next Start, and before that comes a Crash or a PowerCut.
type Stop struct{ Cause string }

// Crash ends the mediator, its drivers and its clients' pending requests, which
// get no result. The device goes on with what is outstanding.
type Crash struct{ Point string }

// PowerCut is a Crash that takes the device too: nothing is outstanding after it,
// and what was not durable may be lost.
type PowerCut struct{ Point string }

// FaultClass says which part of the system a fault strikes.
type FaultClass uint8

const (
	// CommandFault is a command that completes with an error status.
	CommandFault FaultClass = iota + 1
	// ControllerFault is a lost, late, doubled or stray completion, a fatal status or a jammed reset.
	ControllerFault
	// LogFault is a failing write or sync.
	LogFault
	// DeviceLie is a breach of NVMe. No check may use it to reach its verdict or its blame.
	DeviceLie
	// BringUpFault is a controller that does not come up, or that no host may use.
	BringUpFault
	// OtherDrive is a controller that comes back from a reset as another.
	OtherDrive
	// Removal is a controller whose registers read as all ones, so that no reset of it can be confirmed.
	Removal
	// MapFault and UnmapFault are a call on the bus that fails.
	MapFault
	UnmapFault
	// RandomFault is a failure of the source of tokens.
	RandomFault
	// Misuse is an invalid request or, with none, an invalid configuration.
	Misuse
	// Closing is the host closing the mediator.
	Closing
)

// Fault says that the harness injected a fault.
type Fault struct {
	Name    string
	Class   FaultClass
	Request RequestID
}

// Idle says that no message is on its way, no command is outstanding, and the
// harness is about to sleep until the mediator's next timer. Drivers get a tick
// between one Idle and the next but one.
type Idle struct{}

// Panic says that trusted code panicked. The run ends here.
type Panic struct{ Message string }

// Livelock says that the run used up its step budget. It ends here.
type Livelock struct{ Steps int }

// End says that no more faults were injected, and the run went on until nothing was left to happen.
type End struct{}

func (*Start) event()       {}
func (*StartFailed) event() {}
func (*Stop) event()        {}
func (*Crash) event()       {}
func (*PowerCut) event()    {}
func (*Fault) event()       {}
func (*Idle) event()        {}
func (*Panic) event()       {}
func (*Livelock) event()    {}
func (*End) event()         {}
