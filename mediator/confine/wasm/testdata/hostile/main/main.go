package main

import (
	"github.com/doorbell/doorbell/mediator/confine/wasm/testdata/hostile"
	"github.com/doorbell/doorbell/mediator/driver/guest"
)

func main() { guest.Serve(hostile.New) }
