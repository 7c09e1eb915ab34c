package blockdev

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/image"
	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/internal/testenv"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/commitlog"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/mediator/driver/reference"
)

const testBytes = 1 << 20

func newModel(t testing.TB) device.Bus {
	bus, err := model.New(model.Config{Capacity: testBytes / blockBytes, Reorder: 1})
	require.NoError(t, err)
	return bus
}

func newImage(t testing.TB) device.Bus {
	bus, err := image.Open(filepath.Join(t.TempDir(), "disk.img"), image.Config{SizeBytes: testBytes, BlockBytes: blockBytes})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bus.Close()) })
	return bus
}

// newPolledImage completes flushes later, and gives no sign of it, as a drive does.
func newPolledImage(t testing.TB) device.Bus { return struct{ device.Bus }{newImage(t)} }

var buses = map[string]func(testing.TB) device.Bus{"model": newModel, "image": newImage, "polled": newPolledImage}

func openFolder(t testing.TB, policy commitlog.SyncPolicy) (*commitlog.Folder, string) {
	path := t.TempDir()
	log, err := commitlog.OpenFolder(path, commitlog.FolderConfig{Policy: policy})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	return log, path
}

func open(t testing.TB, bus device.Bus, config Config) *Device {
	config.Bus = bus
	d, err := Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = d.Close() }) // the tests that care look at its error
	return d
}

func TestReadAtKeepsToTheContractOfReaderAt(t *testing.T) {
	d := open(t, newModel(t), Config{})
	_, err := d.WriteAt([]byte("abc"), testBytes-3)
	require.NoError(t, err)
	require.NoError(t, d.WriteZeroes(testBytes-2, 1))
	for offset, want := range map[int64]string{testBytes - 3: "a\x00c", testBytes: "", math.MaxInt64: ""} {
		got := make([]byte, 4)
		n, err := d.ReadAt(got, offset)
		require.Equal(t, io.EOF, err)
		require.Equal(t, want, string(got[:n]))
	}
	n, err := d.ReadAt(make([]byte, 3), testBytes-3)
	require.NoError(t, err)
	require.Equal(t, 3, n)
	for _, offset := range []int64{-1, math.MinInt64} {
		n, err = d.ReadAt(make([]byte, 1), offset)
		require.ErrorContains(t, err, "negative")
		require.Zero(t, n)
	}
	n, err = d.WriteAt([]byte("ab"), testBytes-1)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Zero(t, n)
}

func TestEachCallThatPromisesDurabilitySurvivesAPowerCut(t *testing.T) {
	for name, c := range map[string]struct {
		after func(*Device) error
		want  byte
	}{
		"nothing": {func(*Device) error { return nil }, 0},
		"sync":    {(*Device).Sync, 1},
		"close":   {(*Device).Close, 1},
		"durable": {func(d *Device) error { _, err := d.WriteDurableAt([]byte{2}, 0); return err }, 2},
		"discard": {func(d *Device) error { return errors.Join(d.Discard(0, blockBytes), d.Sync()) }, 0},
	} {
		bus := newModel(t).(*model.Controller)
		d := open(t, bus, Config{})
		_, err := d.WriteAt([]byte{1}, 0)
		require.NoError(t, err)
		require.NoError(t, c.after(d))
		require.NoError(t, d.mediator.Close()) // which does not flush
		bus.PowerCut(0, 0)
		got := make([]byte, blockBytes)
		bus.ReadMedia(0, got)
		require.Equal(t, c.want, got[0], name)
	}
}

func TestCloseAnswersEveryRequestAndClosesEachDriverOnce(t *testing.T) {
	for name, newBus := range buses {
		var closes, succeeded atomic.Uint64
		closing := Driver{New: reference.New, Close: func() error { closes.Add(1); return nil }}
		d := open(t, newBus(t), Config{Driver: closing, Fallback: closing, Patience: time.Minute})
		var clients sync.WaitGroup
		underWay := make(chan struct{}, 1)
		for i := range int64(8) {
			clients.Go(func() {
				for {
					if _, err := d.WriteDurableAt([]byte{1}, i); err != nil {
						assert.ErrorIs(t, err, ErrClosed)
						return
					}
					succeeded.Add(1)
					signal(underWay)
				}
			})
		}
		<-underWay
		require.NoError(t, d.Close(), name)
		clients.Wait()
		<-d.Stopped()
		require.NoError(t, d.Close())
		require.ErrorIs(t, d.Swap(closing), mediator.ErrStopped)
		require.Equal(t, uint64(3), closes.Load())
		require.Equal(t, succeeded.Load(), d.Counters().BytesWritten)
	}
}

type panicsWhenClosed struct{ driver.Driver }

func (panicsWhenClosed) Close() error { panic("oops") }

func TestADriverMayPanicWhenItIsClosed(t *testing.T) {
	closed := false
	d := open(t, newModel(t), Config{Patience: time.Minute, Driver: Driver{
		New:   func() driver.Driver { return panicsWhenClosed{reference.New()} },
		Close: func() error { closed = true; return nil },
	}})
	require.NoError(t, d.Close())
	require.True(t, closed)
}

func TestOpenClosesTheDriversAfterAnError(t *testing.T) {
	closes := 0
	closing := Driver{Close: func() error { closes++; return nil }}
	_, err := Open(Config{Driver: closing, Fallback: closing})
	require.ErrorContains(t, err, "Bus is nil")
	_, err = Open(Config{Config: mediator.Config{Bus: newModel(t)}, Patience: -1})
	require.ErrorContains(t, err, "negative")
	require.Equal(t, 2, closes)
}

func TestAFailStopIsSignalledAndEveryLaterCallSaysWhy(t *testing.T) {
	d := open(t, newModel(t), Config{Config: mediator.Config{Log: &spyLog{failure: syscall.ENOSPC}}})
	require.ErrorIs(t, d.Sync(), syscall.ENOSPC)
	<-d.Stopped()
	require.ErrorIs(t, d.Err(), syscall.ENOSPC)
	require.ErrorIs(t, d.Sync(), mediator.ErrStopped)
	require.ErrorIs(t, d.Close(), syscall.ENOSPC)
}

func TestADriverThatHangsHoldsUpOnlyItsOwnRequests(t *testing.T) {
	hung, release, proceed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	defer close(release)
	// It loses one request to the fallback, which is kept waiting until the driver has hung on the next.
	hanging := faulty{onProposal: func(p *driver.Proposal) bool {
		if p.Command.LBA() == trigger {
			close(hung)
			<-release
		}
		p.Command.SetLBA(7)
		return true
	}}
	handedOver := make(chan struct{}, 1)
	waiting := faulty{onProposal: func(*driver.Proposal) bool {
		signal(handedOver)
		<-proceed
		return true
	}}
	d := open(t, newPolledImage(t), Config{Driver: hanging.driver(), Fallback: waiting.driver(), Patience: time.Hour})
	done := make(chan *Request, 2)
	others, own := writeAt(1), writeAt(trigger)
	others.Durable, others.Done, own.Done = true, func(r *Request) { done <- r }, func(r *Request) { done <- r }
	d.Start(&others)
	<-handedOver
	d.Start(&own)
	<-hung
	close(proceed)
	require.Same(t, &others, <-done)
	require.NoError(t, others.Err)

	require.NoError(t, d.Swap(Driver{}))
	require.Same(t, &own, <-done)
	require.NoError(t, own.Err)
	require.NoError(t, d.Sync())
}

func TestAHangIsAnIncidentWhoseHandlerMaySwapTheDriver(t *testing.T) {
	release, swapped := make(chan struct{}), make(chan Incident, incidentBurst)
	defer close(release)
	var d *Device
	opened := make(chan struct{})
	d = open(t, newModel(t), Config{Driver: atTrigger(func() { <-release }), Patience: 50 * time.Millisecond, OnIncident: func(incident Incident) {
		<-opened
		if !incident.IsFallback && assert.NoError(t, d.Swap(Driver{})) {
			swapped <- incident
		}
	}})
	close(opened)
	// On a busy machine so little patience may run out for the fallback too, and a request may fail.
	for len(swapped) == 0 {
		_, _ = d.WriteAt(make([]byte, blockBytes), int64(trigger)*blockBytes)
	}
	require.Equal(t, Stall, (<-swapped).Kind)
	require.NoError(t, d.Close(), "it must not wait for the driver")
}

func TestNoRequestWaitsForTheHandlerOfIncidents(t *testing.T) {
	release, delivered := make(chan struct{}), 0
	d := open(t, newModel(t), Config{Patience: time.Minute, OnIncident: func(Incident) { <-release; delivered++ }})
	const swaps = 2 * incidentBurst // each lets the same incident through again
	for range swaps {
		require.NoError(t, d.Swap(misdirected))
		_, err := d.WriteAt(make([]byte, blockBytes), int64(trigger)*blockBytes)
		require.NoError(t, err)
	}
	close(release)
	require.NoError(t, d.Close())
	counts := d.Counters()
	require.Equal(t, uint64(swaps), counts.Incidents)
	require.Equal(t, uint64(swaps-delivered), counts.Suppressed)
	require.InDelta(t, incidentBurst, delivered, 1)
}

// countingClock shows whether any of the device's goroutines is running, since each turn reads it.
type countingClock struct {
	device.Clock
	reads atomic.Uint64
}

func (c *countingClock) Now() time.Duration {
	c.reads.Add(1)
	return c.Clock.Now()
}

func TestAnIdleDeviceDoesNothing(t *testing.T) {
	for name, newBus := range buses {
		clock := &countingClock{Clock: device.SystemClock()}
		d := open(t, newBus(t), Config{Patience: time.Minute, Config: mediator.Config{Clock: clock, Limits: mediator.Limits{TickInterval: time.Millisecond}}})
		for range 2 {
			require.NoError(t, d.Sync())
			require.Eventually(t, func() bool {
				before := clock.reads.Load()
				time.Sleep(30 * time.Millisecond)
				return d.watcher.parked.Load() && clock.reads.Load() == before
			}, time.Minute, time.Millisecond, name)
		}
	}
}

func TestARequestDoesNotAllocate(t *testing.T) {
	log, _ := openFolder(t, commitlog.SyncNever)
	d, data := open(t, newImage(t), Config{Patience: time.Hour, Config: mediator.Config{Log: log}}), make([]byte, 4096)
	read := Request{Op: driver.Read, Data: data}
	done := make(chan struct{}, 1)
	read.Done = func(*Request) { signal(done) }
	require.Zero(t, testing.AllocsPerRun(5000, func() {
		d.Start(&read)
		<-done
	}))
}

func TestAConfinedDriverServesAndItsIncidentHasItsHash(t *testing.T) {
	testenv.NeedLong(t)
	confined, err := LoadDriver(context.Background(), "../../corpus/drivers/faulty/list-for-two-pages")
	require.NoError(t, err)
	incidents := make(chan Incident, incidentBurst)
	d := open(t, newImage(t), Config{Driver: confined, Patience: time.Minute, OnIncident: func(incident Incident) { incidents <- incident }})
	_, err = d.WriteAt(make([]byte, 4096), 0)
	require.NoError(t, err)
	require.Zero(t, d.Counters().Handovers)
	_, err = d.WriteAt(make([]byte, 8192), 0)
	require.NoError(t, err)
	incident := <-incidents
	require.Len(t, incident.SHA256, 64)
	require.Equal(t, "dma", incident.Verdict.Field)

	_, err = LoadDriver(context.Background(), "blockdev.go")
	require.ErrorContains(t, err, "not a driver")
}
