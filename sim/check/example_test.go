package check_test

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
)

// A mediator tells its client that a write is done, and never told the device.
func ExampleTrace() {
	var t trace.Trace
	t.Add(0, &trace.Submit{Request: 7, Op: trace.Write, LBA: 100, Blocks: 8})
	t.Add(0, &trace.Result{Request: 7, Outcome: trace.OK, Done: 8})
	t.Add(0, &trace.End{})

	for _, v := range check.Trace(&t, check.Options{}).Violations {
		fmt.Println(v.Check, v.Blame, v.Entries)
		fmt.Println(v.Message)
	}
	// Output:
	// results mediator [0 1]
	// request 7 ended ok with 8 blocks done, but what the device was told and answered implies not-started with 0 blocks done
}

// A rule of your own: the device is never told to discard.
func ExampleCustom() {
	noDiscards := check.Custom{Name: "no-discards", New: func(*trace.Setup) func(trace.Entry) error {
		return func(entry trace.Entry) error {
			const datasetManagement = 0x09
			if e, ok := entry.Event.(*trace.Doorbell); ok && e.Command[0] == datasetManagement {
				return errors.New("this drive must not be sent a discard")
			}
			return nil
		}
	}}

	script, _ := scenario.Parse("example", []byte("doorbell-scenario 1\ndiscard r1 0 8"))
	result, _ := sim.Run(script, sim.Options{})

	// The simulator does this for you if you put the check in sim.Options.CustomChecks.
	var checker check.Checker
	checker.Begin(&result.Trace.Setup, check.Options{}, noDiscards)
	for _, entry := range result.Trace.Entries {
		checker.Record(entry)
	}
	for _, v := range checker.Report().Violations {
		fmt.Printf("%s: %s\n", v.Check, v.Message)
	}
	// Output: no-discards: this drive must not be sent a discard
}
