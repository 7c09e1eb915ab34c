package blockdev

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
	"github.com/doorbell/doorbell/spec"
)

func TestAHangOnTheFirstRequestAfterARestIsNoticed(t *testing.T) {
	release := make(chan struct{})
	defer close(release)
	d := open(t, newImage(t), Config{Driver: atTrigger(func() { <-release }), Patience: 50 * time.Millisecond})
	require.Eventually(t, func() bool {
		time.Sleep(20 * time.Millisecond) // for the watcher to use up its nudges
		return d.watcher.parked.Load()
	}, time.Minute, time.Millisecond)
	_, _ = d.WriteAt(make([]byte, blockBytes), int64(trigger)*blockBytes) // on a busy machine the fallback may be too slow
	require.NotZero(t, d.Counters().Incidents)
}

type closingDriver struct {
	driver.Driver
	open *atomic.Int64
}

func (d closingDriver) Close() error {
	d.open.Add(-1)
	return nil
}

func TestEachInstanceOfADriverIsClosed(t *testing.T) {
	var instances atomic.Int64
	counted := Driver{New: func() driver.Driver {
		instances.Add(1)
		return closingDriver{reference.New(), &instances}
	}}
	d := open(t, newModel(t), Config{Driver: counted, Fallback: counted, Patience: time.Hour})
	require.NoError(t, d.Swap(counted))
	require.Positive(t, instances.Load())
	require.NoError(t, d.Close())
	require.Eventually(t, func() bool { return instances.Load() == 0 }, 10*time.Second, time.Millisecond)
}

func TestAWriteToPartOfABlockNeedsASpecificationThatReads(t *testing.T) {
	head, rest, _ := strings.Cut(spec.NVMe().Source(), "\noperation READ")
	writeOnly, err := spec.Compile("write-only.spec", []byte(head+rest[strings.Index(rest, "\noperation WRITE"):]))
	require.NoError(t, err)
	s := newStepper(t, model.Config{}, Config{Config: mediator.Config{Spec: writeOnly}})
	require.ErrorIs(t, s.serve(Request{Op: driver.Write, Data: []byte{1}}), errors.ErrUnsupported)
	require.NoError(t, s.serve(writeAt(0)))
}
