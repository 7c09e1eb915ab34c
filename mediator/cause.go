package mediator

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/device/nvme"
)

// Why a request did not end OK. The other causes are a *[CommandError], and an error that wraps [ErrStopped].
var (
	ErrDeadline   = errors.New("mediator: the request passed its deadline")
	ErrOverBudget = errors.New("mediator: the driver spent its budget for the request")
	ErrRetired    = errors.New("mediator: the driver is retired: detached, replaced or past its budget")
	ErrReset      = errors.New("mediator: the controller timed out or failed, and was reset")
)

// CommandError is a command that the device failed.
type CommandError struct{ Status nvme.Status }

func (e *CommandError) Error() string {
	return fmt.Sprintf("mediator: the device failed a command with the status %v", e.Status)
}

// whyLetDown explains a request for which letDown holds.
func (r *request) whyLetDown() error {
	cause := ErrDeadline
	if r.overBudget {
		cause = ErrOverBudget
	} else if r.owner.retired {
		cause = ErrRetired
	}
	if v := &r.owner.lastWrong; r.wrongProposals > 0 {
		return fmt.Errorf("%w, after %d wrong proposals; the driver's latest was refused as %v, by the clause %q and the field %q",
			cause, r.wrongProposals, v.Reason, v.Clause, v.Field)
	}
	return cause
}
