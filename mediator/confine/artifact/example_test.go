package artifact_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/mediator/confine/artifact"
)

// This folder is a Go package, but no driver.
func ExampleOpen() {
	opened, err := artifact.Open(context.Background(), "../internal/regular", artifact.Options{})
	if failed, ok := errors.AsType[*artifact.BuildError](err); ok {
		fmt.Println(failed.Output)
	} else if err == nil {
		defer opened.Close()
		fmt.Println(opened.Kind, opened.SHA256)
	}
	// Output: the package must be main and call guest.Serve, or else have func New() driver.Driver
}
