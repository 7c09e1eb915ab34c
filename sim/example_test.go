package sim_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"github.com/doorbell/doorbell/adversary"
	"github.com/doorbell/doorbell/corpus"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/trace"
	"github.com/doorbell/doorbell/spec"
)

func Example() {
	result, err := sim.RunSeed(1, sim.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Verdict)
	// Output: pass
}

// A check of one's own sees each entry of the trace in turn, and returns an error when its rule is broken.
func Example_customCheck() {
	shallow := check.Custom{Name: "shallow-queue", New: func(*trace.Setup) func(trace.Entry) error {
		outstanding := 0
		return func(entry trace.Entry) error {
			switch entry.Event.(type) {
			case *trace.Doorbell:
				if outstanding++; outstanding > 2 {
					return errors.New("more than two commands are in the device")
				}
			case *trace.Completion:
				outstanding--
			case *trace.Halted, *trace.PowerCut:
				outstanding = 0
			}
			return nil
		}
	}}
	summary, err := campaign.Run(context.Background(), campaign.Config{Seeds: 20, Sim: sim.Options{CustomChecks: []check.Custom{shallow}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s: %s\n", summary.Failures[0].Check, summary.Failures[0].Message)
	// Output: shallow-queue: more than two commands are in the device
}

// toBlockZero aims a write at the start of the device. A move is defined once for the whole program.
var toBlockZero, errDefining = adversary.Define(adversary.Definition{
	Name:    "to-block-zero",
	Summary: "Aims a write at block 0.",
	Applies: func(_ *driver.Hello, request *driver.Dispatch) bool {
		return request.Op == driver.Write && request.LBA > 0
	},
	Rewrite: func(a *adversary.Attack) { a.Proposal.Command.SetLBA(0) },
})

// Seeds draw a move of one's own, scenarios name it, and the shrinker keeps it.
func Example_customMove() {
	if errDefining != nil {
		log.Fatal(errDefining)
	}
	options := sim.Options{Moves: []adversary.Move{toBlockZero}}
	summary, err := campaign.Run(context.Background(), campaign.Config{Seeds: 300, Sim: options})
	if err != nil {
		log.Fatal(err)
	}
	for _, count := range summary.Coverage.Moves() {
		if count.Move == toBlockZero {
			fmt.Printf("%s: made: %t, accepted: %d\n", summary.Verdict, count.Strikes > 0, count.Accepted)
		}
	}

	// A specification that does not look at the LBA lets the move through.
	loose, err := fs.ReadFile(corpus.FS(), "specs/iommu-only.spec")
	if err == nil {
		options.Spec, err = spec.Compile("iommu-only.spec", loose)
	}
	if err != nil {
		log.Fatal(err)
	}
	steps, err := scenario.Parse("example", []byte("doorbell-scenario 1\nread r1 0 8\nmove r2 to-block-zero\nwrite r2 64 8\nflush r3\n"))
	if err != nil {
		log.Fatal(err)
	}
	result, err := sim.Run(steps, options)
	if err != nil {
		log.Fatal(err)
	}
	failure, err := campaign.Explain(steps, result, options, check.Refinement)
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range failure.Scenario.Steps {
		fmt.Println(step)
	}
	// Output:
	// pass: made: true, accepted: 0
	// move r1 to-block-zero
	// write r1 1 1
}

// A session checks the contents of what is read, through crashes and power cuts.
func ExampleSession() {
	session, err := sim.OpenSession(scenario.Scenario{}, sim.Options{}, [32]byte{})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	do := func(call sim.Call) {
		window, err := session.Do([]sim.Call{call})
		if err != nil {
			log.Fatal(err)
		}
		for _, violation := range window.Violations {
			fmt.Printf("%s, blamed on the %s\n", violation.Check, violation.Blame)
		}
	}
	write := func(lba uint64, text string, durable bool, faults ...scenario.Step) {
		data := make([]byte, 512)
		copy(data, text)
		do(sim.Call{Step: scenario.Step{Verb: scenario.Write, LBA: lba, Blocks: 1, Durable: durable}, Data: data, Ambushes: faults})
	}
	read := func(lba uint64) {
		data := make([]byte, 512)
		do(sim.Call{Step: scenario.Step{Verb: scenario.Read, LBA: lba, Blocks: 1}, Data: data})
		fmt.Printf("block %d holds %q\n", lba, bytes.TrimRight(data, "\x00"))
	}

	write(1, "durable", true)
	write(2, "only cached", false)
	write(3, "dropped", true, scenario.Step{Verb: scenario.Fault, Name: "drop-write"})
	do(sim.Call{Step: scenario.Step{Verb: scenario.PowerCut}})
	read(1)
	read(2) // A power cut may lose this one.
	read(3)
	// Output:
	// block 1 holds "durable"
	// block 2 holds ""
	// contents, blamed on the device
	// block 3 holds ""
}
