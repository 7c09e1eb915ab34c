package wasm_test

import (
	"context"
	"fmt"

	"github.com/doorbell/doorbell/mediator/confine/wasm"
)

// A program's New is a driver.Factory. A file that is not a driver gets no further than Open.
func ExampleOpen() {
	program, err := wasm.Open(context.Background(), []byte("\x00asm\x01\x00\x00\x00\x01\x05\x01"), wasm.Config{})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer program.Close()
	// Output: the module is truncated: 5 bytes are due and 1 are left (type section, at byte 10)
}
