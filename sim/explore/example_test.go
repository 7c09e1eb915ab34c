package explore_test

import (
	"context"
	"fmt"
	"log"

	"github.com/doorbell/doorbell/sim/explore"
)

func ExampleRun() {
	bounds := explore.Bounds{Requests: 1, Slots: 1, Drivers: 1, Moves: 1}
	report, err := explore.Run(context.Background(), explore.Config{Bounds: bounds})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Verdict, report.Finished)
	// Output: pass true
}
