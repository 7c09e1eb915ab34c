// Package user_test is a module of its own when .ci/release runs it.
package user_test

import (
	"testing"

	"github.com/doorbell/doorbell/mediator/driver/elevator"
	"github.com/doorbell/doorbell/sim/simtest"
)

func TestDriver(t *testing.T) { simtest.Check(t, simtest.Driver(elevator.New)) }
func FuzzDriver(f *testing.F) { simtest.Fuzz(f, simtest.Driver(elevator.New)) }
func TestFound(t *testing.T)  { simtest.Replay(t, "testdata", simtest.Driver(elevator.New)) }
