package gate_test

import (
	"context"
	"fmt"

	lba32bits "github.com/doorbell/doorbell/corpus/drivers/faulty/lba-32-bits"
	"github.com/doorbell/doorbell/sim/gate"
)

func Example() {
	result, err := gate.Run(context.Background(), lba32bits.New, gate.Config{})
	if err != nil {
		panic(err)
	}
	failure := result.Failures[0]
	fmt.Println(result.Verdict)
	fmt.Println(failure.Request)
	fmt.Println(failure.Message)
	// Output:
	// violation
	// r1: read of 1 block at LBA 4294967296
	// the driver proposed 0 for lba, which must be 4294967296
}
