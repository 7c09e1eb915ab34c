package spec_test

import (
	"fmt"

	"github.com/doorbell/doorbell/spec"
)

// A write is asked for at LBA 100 and proposed at 200.
func ExampleSpec_Validate() {
	facts := spec.Facts{Operation: spec.Write, LBA: 100, Len: 8, FreeSlots: 1, Namespace: 1, Limit: 256}
	var command spec.Command
	command.Fields[spec.FieldOp] = 0x01
	command.Fields[spec.FieldNSID] = 1
	command.Fields[spec.FieldLBA] = 200
	command.Fields[spec.FieldLen] = 8

	j := spec.NVMe().Validate(&facts, &command)
	fmt.Printf("%v: %s: want %d, got %d\n", j.Ruling, j.Clause, j.Want, j.Got)
	// Output: mismatch: WRITE: lba = req.lba + req.progress: want 100, got 200
}

func ExampleCompile() {
	_, err := spec.Compile("my.spec", []byte(`operation WRITE(lba, len, buf)
  permit op = WRITE
         lba = req.lab`))
	fmt.Println(err)
	// Output: my.spec:3:16: unknown name "req.lab"; did you mean "req.lba"?
}

func ExampleCheck() {
	envelope, err := spec.Check("my.spec", []byte(`operation WRITE(lba, len, buf)
  observe queue.free, dma.grant[buf]
  permit op = WRITE  lba = req.lba  len = req.len  dma = req.buf  slot in queue.free
  outcome ok -> req.done  EIO -> req.failed`))
	if err != nil {
		panic(err)
	}
	for _, c := range envelope.Conditions {
		fmt.Println(c.Title, c.Holds)
	}
	// Output:
	// legibility true
	// spec-input observability true
	// correlatability true
	// completeness true
	// outcome enumerability true
	// explicit durability false
}
