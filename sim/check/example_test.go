package check_test

import (
	"fmt"

	"github.com/doorbell/doorbell/sim/check"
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
