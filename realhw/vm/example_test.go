package vm_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/doorbell/doorbell/realhw/vm"
)

// This is the whole of a program's main function. It needs QEMU and a kernel.
func Example() {
	vm.Init()
	if vm.InGuest() {
		fmt.Println("the drive is at", os.Args[1])
		return
	}
	result, err := vm.Run(context.Background(), vm.Config{
		Drives:   []vm.Drive{{Image: "disk.img", Blocks: 1 << 20}},
		Commands: []vm.Command{{Args: []string{vm.BDF(0)}, Stdout: os.Stdout}},
	})
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(result.Outputs[0].ExitStatus)
}
