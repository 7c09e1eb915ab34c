package devicetest_test

import (
	"fmt"
	"log"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/devicetest"
	"github.com/doorbell/doorbell/device/model"
)

func ExampleCheck() {
	bus, err := model.New(model.Config{})
	if err != nil {
		log.Fatal(err)
	}
	options := devicetest.Options{Window: devicetest.Window{First: 2048, Blocks: 16384}}
	fmt.Println(devicetest.Check(bus, device.SystemClock(), options))
	// Output: <nil>
}
