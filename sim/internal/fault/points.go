package fault

import "slices"

// Point is a place where a crash can strike: a call that the mediator makes on
// its Bus or its log, or a moment between its calls.
type Point uint8

const (
	// Between has no name of its own, so only Anywhere strikes there.
	Between Point = iota
	Anywhere
	MidAppend
	BeforeReply
	// Each of these is followed by its After.
	BeforeIntent
	_
	BeforeDoorbell
	_
	BeforeCompletion
	_
	BeforeOutcome
	_
	BeforeMap
	_
	BeforeUnmap
	_
	// These four are passed only when a mediator starts or resets the controller.
	BeforeRegister
	_
	BeforeStart
	_
	// The rest are passed only if the log is a folder.
	BeforeFlush
	_
	MidRotation
	Points
)

// PointNames are what scenario files call the points.
var PointNames = [Points]string{
	"", "any", "mid-append", "before-reply",
	"before-intent", "after-intent", "before-doorbell", "after-doorbell",
	"before-completion", "after-completion", "before-outcome", "after-outcome",
	"before-map", "after-map", "before-unmap", "after-unmap",
	"before-register", "after-register", "before-start", "after-start",
	"before-flush", "after-flush", "mid-rotation",
}

// PointNamed takes one of PointNames.
func PointNamed(name string) Point { return Point(slices.Index(PointNames[:], name)) }

func (p Point) String() string { return PointNames[p] }

// After returns the point that follows the call which p comes before.
func (p Point) After() Point { return p + 1 }

// InRecovery reports whether a run needs an earlier crash to be sure of passing the point.
func (p Point) InRecovery() bool { return p >= BeforeRegister && !p.NeedsFolder() }

// NeedsFolder reports whether only a run whose log is a folder passes the point.
func (p Point) NeedsFolder() bool { return p >= BeforeFlush }
