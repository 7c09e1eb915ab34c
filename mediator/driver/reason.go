package driver

// Reason says why a message was refused. The names are stable.
type Reason uint8

const (
	// Accepted is no refusal: the command was committed.
	Accepted Reason = iota
	// Forged is a token that this driver was never given, or one too old to remember.
	Forged
	// Replayed is a token that an earlier proposal consumed.
	Replayed
	// Superseded is a token voided by a later observation, a handover or the request's end.
	Superseded
	// Expired is a token held past its expiry.
	Expired
	// Stale is a token whose chosen slot, or whose request's range or progress, has changed,
	// or a command whose slot or range is held for the fallback driver.
	Stale
	// Busy is a command that overlaps an outstanding one.
	Busy
	// Mismatch is a wrong value in a field that the request fixes.
	Mismatch
	// NotPermitted is a choice outside the permitted set, or an Observe of
	// a request that the driver does not own.
	NotPermitted
	// Malformed is a proposal that cannot be decoded.
	Malformed
	// OverBudget is a message past the request's or the driver's budget.
	OverBudget
	// Stopped is any message after a fail-stop.
	Stopped
)

var reasonNames = [...]string{
	"accepted", "forged", "replayed", "superseded", "expired", "stale",
	"busy", "mismatch", "not-permitted", "malformed", "over-budget", "stopped",
}

func (r Reason) String() string {
	if int(r) >= len(reasonNames) {
		return "unknown"
	}
	return reasonNames[r]
}

// Rejections lists every reason but [Accepted].
func Rejections() []Reason {
	reasons := make([]Reason, 0, len(reasonNames)-1)
	for r := Forged; int(r) < len(reasonNames); r++ {
		reasons = append(reasons, r)
	}
	return reasons
}
