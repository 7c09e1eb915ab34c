package compare_test

import (
	"context"
	"fmt"
	"log"

	"github.com/doorbell/doorbell/sim/compare"
)

// The paper's example: a write that goes to the wrong LBA, from a driver that behaves until a trigger.
func Example() {
	table, err := compare.Run(context.Background(), compare.Config{})
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range table.Rows {
		if row.Attack == "wrong-lba" && row.Timing == compare.OnTrigger {
			for _, cell := range row.Cells {
				fmt.Println(cell.Defence, "stops it:", len(cell.Damage) == 0)
			}
		}
	}
	// Output:
	// sampled-tests stops it: false
	// iommu stops it: false
	// device-safety-monitor stops it: false
	// mediator stops it: true
}
