package blockdev_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/doorbell/doorbell/device/image"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/blockdev"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	bus, err := image.Open(filepath.Join(dir, "disk.img"), image.Config{SizeBytes: 1 << 20})
	if err != nil {
		log.Fatal(err)
	}
	defer bus.Close()
	commits, err := commitlog.OpenFolder(filepath.Join(dir, "log"), commitlog.FolderConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer commits.Close()

	// With no Driver, the reference driver serves. LoadDriver gives a confined one.
	disk, err := blockdev.Open(blockdev.Config{
		Config:     mediator.Config{Bus: bus, Log: commits},
		OnIncident: func(incident blockdev.Incident) { log.Print(incident.Detail) },
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := disk.WriteDurableAt([]byte("across two blocks"), 4090); err != nil {
		log.Fatal(err)
	}
	read := make([]byte, 10)
	if _, err := disk.ReadAt(read, 4097); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", read)
	if err := disk.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: two blocks
}
