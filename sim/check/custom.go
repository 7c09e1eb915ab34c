package check

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/doorbell/doorbell/sim/trace"
)

// Custom is a check of your own, which runs beside the built-in ones.
type Custom struct {
	// Name appears in reports, and in the violates line of a scenario. It is a lower-case
	// letter followed by lower-case letters, digits and hyphens.
	Name Name
	// New is called at the start of each run, and from several goroutines at once when runs are
	// parallel. The function that it returns sees every entry of that run in order, must not
	// change one, and returns an error when an entry breaks its rule. It must decide from the
	// entries alone, or a failure will not reproduce. Events share large blocks of memory, so
	// keep copies of them, not pointers. Read a [trace.LogStored] with its All method, and at
	// once: in a long run its Records are empty.
	//
	// The first error, or a panic, becomes a violation at that entry and is blamed on the
	// mediator. To say more, return a *[Violation]: its Message, Blame and Request are kept,
	// and so are its Entries, which count from the first entry that the function saw.
	New func(*trace.Setup) func(trace.Entry) error
}

// Error returns the message, so that a [Custom] check can return a *Violation as its error.
func (v *Violation) Error() string { return v.Message }

var customName = regexp.MustCompile(`^[a-z][a-z0-9-]{0,63}$`)

// ValidateCustom returns an error for the first check that has a bad name or no New function.
func ValidateCustom(checks []Custom) error {
	for i, c := range checks {
		switch {
		case !customName.MatchString(string(c.Name)):
			return fmt.Errorf("custom check %q: a name is up to 64 lower-case letters, digits and hyphens, and starts with a letter", c.Name)
		case slices.Contains(allNames[:], c.Name):
			return fmt.Errorf("custom check %q: a built-in check has that name", c.Name)
		case slices.ContainsFunc(checks[:i], func(earlier Custom) bool { return earlier.Name == c.Name }):
			return fmt.Errorf("custom check %q: another custom check has that name", c.Name)
		case c.New == nil:
			return fmt.Errorf("custom check %q: New is nil", c.Name)
		}
	}
	return nil
}

// customCheck is a Custom within one run.
type customCheck struct {
	name  Name
	check func(trace.Entry) error
	first *Violation
}

func startCustom(definition Custom, setup trace.Setup) (c customCheck) {
	c.name = definition.Name
	defer func() {
		if cause := recover(); cause != nil {
			c.check = func(trace.Entry) error { return fmt.Errorf("the check's New function panicked: %v", cause) }
		}
	}()
	c.check = definition.New(&setup)
	return c
}

func (c *customCheck) record(entry trace.Entry, index int) {
	defer func() {
		if cause := recover(); cause != nil {
			c.fail(fmt.Errorf("the check panicked: %v", cause), index)
		}
	}()
	if err := c.check(entry); err != nil {
		c.fail(err, index)
	}
}

func (c *customCheck) fail(err error, index int) {
	if c.first != nil {
		return
	}
	details := new(Violation)
	errors.As(err, &details)
	earlier := slices.DeleteFunc(slices.Clone(details.Entries), func(entry int) bool { return entry > index })
	c.first = &Violation{
		Check: c.name, Blame: cmp.Or(details.Blame, BlameMediator), Request: details.Request,
		Message: err.Error(), Entries: sortedEntries(append(earlier, index)...),
	}
}
