// Command reference is the reference driver, as a module or an executable.
package main

import (
	"github.com/doorbell/doorbell/mediator/driver/guest"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

func main() { guest.Serve(reference.New) }
