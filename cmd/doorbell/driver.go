package main

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/mediator/confine/wasm"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim"
)

// foreignName is what traces and scenarios call a driver from a file.
const foreignName = "foreign"

var driverUsage = "use the driver `NAME|FILE`: " + strings.Join(sim.Drivers(), ", ") + ", a wasm module, a static executable or a Go package folder"

func artifactOptions() artifact.Options {
	return artifact.Options{Wasm: wasm.Config{CacheDir: wasm.DefaultCacheDir()}}
}

// loadedDriver is what --driver stands for. Its file is nil for a built-in one, and for none.
type loadedDriver struct{ file *artifact.Driver }

// loadDriver makes a built-in driver, or else the one at that path, the options' driver.
func loadDriver(cmd *cobra.Command, nameOrPath string, options *sim.Options) (loadedDriver, error) {
	if options.Driver = nameOrPath; nameOrPath == "" || slices.Contains(sim.Drivers(), nameOrPath) {
		return loadedDriver{}, nil
	}
	ctx, stop := catchInterrupt(cmd)
	defer stop()
	file, err := artifact.Open(ctx, nameOrPath, artifactOptions())
	switch {
	case errors.Is(err, confine.ErrUnavailable), err != nil && ctx.Err() != nil:
		return loadedDriver{}, exitWith(exitInconclusive, err)
	case errors.Is(err, fs.ErrNotExist):
		return loadedDriver{}, fmt.Errorf("there is no driver named %q; there are: %s; nor is there such a file", nameOrPath, strings.Join(sim.Drivers(), ", "))
	case err != nil:
		return loadedDriver{}, err
	}
	options.Driver, options.Drivers = foreignName, map[string]driver.Factory{foreignName: file.New}
	options.Unavailable = confine.ErrUnavailable
	return loadedDriver{file}, nil
}

func (d loadedDriver) sha256() string {
	if d.file == nil {
		return ""
	}
	return d.file.SHA256
}

func (d loadedDriver) close() {
	if d.file != nil {
		_ = d.file.Close() // the command is over, and nothing of the driver outlives the process
	}
}
