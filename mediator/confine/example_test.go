package confine_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
)

// spinner is a module whose one function, under both names, loops for ever.
const spinner = "\x00asm\x01\x00\x00\x00\x01\x05\x01\x60\x00\x01\x7f\x03\x02\x01\x00\x05\x03\x01\x00\x01" +
	"\x07\x23\x02\x0ddoorbell_open\x00\x00\x0fdoorbell_handle\x00\x00" +
	"\x0a\x0a\x01\x08\x00\x03\x40\x0c\x00\x0b\x00\x0b"

func ExampleFailure() {
	_, err := wasm.Open(context.Background(), []byte(spinner), wasm.Config{Fuel: 1000, FuelPerEvent: 10})
	if failure, ok := errors.AsType[*confine.Failure](err); ok {
		fmt.Println(failure)
	}
	// Output: hang: it ran out of fuel: it can hold 1000 units, and an event adds 10
}
