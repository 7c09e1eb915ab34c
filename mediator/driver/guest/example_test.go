package guest_test

import (
	"github.com/doorbell/doorbell/mediator/driver/guest"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

// This is the whole of a driver's main function.
func ExampleServe() {
	guest.Serve(reference.New)
}
