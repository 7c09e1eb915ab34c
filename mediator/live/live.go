// Package live serves a mediated block device over NBD, in real time, with no simulator and no checks.
// It is what `doorbell serve --live` runs. Call [Listen] and then [Run]:
//
//	NBD clients → live → blockdev → mediator → image file, or a drive
//
// Package blockdev runs the drivers and the mediator. This package adds what an operator needs:
// a log of events, incidents as files, counters, and a driver that can be reloaded.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/blockdev"
	"github.com/doorbell/doorbell/mediator/commitlog"
)

// linger is how long a client has to take its last replies, once the server is stopping.
const linger = 5 * time.Second

// Listen makes a Unix socket that only its owner may use, and that closing the listener removes.
// It replaces the socket of a server that was killed, but never a running server's, nor any other file.
func Listen(path string) (net.Listener, error) { return nbd.ListenAgain(path) }

// Server is a device that is being served. Its methods are safe for any goroutine, and after [Run] has returned.
type Server struct {
	config    Config
	log       *slog.Logger
	device    *blockdev.Device
	incidents *incidentFolder
	troubles  *throttle
	started   time.Time
	// The export is these bytes of the device.
	offsetBytes, sizeBytes int64

	reloading sync.Mutex
	driver    atomic.Pointer[blockdev.Driver]

	clients, dropped, refused, failedReloads atomic.Uint64
}

// Run answers the listener's clients until the context ends. It then answers the requests in
// flight, flushes the device, closes the listener and returns the last counters.
//
// With no counters, nothing was served. An error beside counters says that the mediator
// fail-stopped, or that the last flush failed. Run can then be called again, as after a kill.
func Run(ctx context.Context, listener net.Listener, config Config) (_ *Counters, err error) {
	defer listener.Close()
	if err := config.Validate(); err != nil {
		return nil, err
	}
	if config.Image == "" && config.Bus == nil {
		return nil, errors.New("a live server needs something to serve; give --image or --device")
	}
	log := cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	s := &Server{config: config, log: log, troubles: newThrottle(log), started: time.Now()}
	defer s.troubles.close()

	closeStorage, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	shut := func() error { return errors.Join(s.device.Close(), closeStorage()) }
	if err := s.prepare(); err != nil {
		return nil, errors.Join(err, shut())
	}
	err = s.serve(ctx, listener)
	// After a fail-stop, closing would only report it again.
	err = cmp.Or(err, shut())
	return new(s.Counters()), err
}

// open loads the drivers first, so that a bad one leaves no new file behind.
func (s *Server) open(ctx context.Context) (closeStorage func() error, err error) {
	c := &s.config
	config := blockdev.Config{
		Config:   mediator.Config{Bus: c.Bus, Spec: c.Spec, Namespace: c.Namespace, DistrustFUA: c.DistrustFUA, Limits: mediator.Limits{Depth: c.Depth}},
		Patience: c.Patience, OnIncident: s.report,
	}
	if config.Driver, err = loadDriver(ctx, c.Driver); err != nil {
		return nil, err
	}
	s.driver.Store(new(config.Driver))
	if config.Fallback, err = loadDriver(ctx, c.Fallback); err != nil {
		return nil, errors.Join(fmt.Errorf("the fallback: %w", err), closeDrivers(config.Driver))
	}
	if closeStorage, err = s.openStorage(&config.Config); err != nil {
		return nil, errors.Join(err, closeDrivers(config.Driver, config.Fallback))
	}
	if s.device, err = blockdev.Open(config); err != nil {
		return nil, errors.Join(err, closeStorage())
	}
	return closeStorage, nil
}

// openStorage gives the configuration its log, and its Bus if that is an image.
func (s *Server) openStorage(config *mediator.Config) (closeAll func() error, err error) {
	c := &s.config
	log, err := commitlog.OpenFolder(c.LogDir, c.Log)
	if err != nil {
		return nil, err
	}
	config.Log = log
	var isFirstUse bool
	if c.Image != "" {
		isFirstUse, err = c.checkImageNote()
	}
	if err == nil {
		s.incidents, err = openIncidentFolder(c.incidentDir())
	}
	if err == nil {
		err = s.reportInDoubt(log)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	if c.Image == "" {
		return log.Close, nil
	}
	file, err := s.openImage(isFirstUse)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	config.Bus = file
	return func() error { return errors.Join(file.Close(), log.Close()) }, nil
}

// prepare does what is left between opening the device and the first client.
func (s *Server) prepare() error {
	c, geometry := &s.config, s.device.Geometry()
	first, capacity := uint64(c.First), uint64(geometry.Capacity)
	if first >= capacity || uint64(c.Blocks) > capacity-first {
		return fmt.Errorf("the window of %d blocks at LBA %d does not lie within the device's %d", c.Blocks, c.First, capacity)
	}
	blockBytes := int64(geometry.BlockBytes)
	s.offsetBytes, s.sizeBytes = int64(first)*blockBytes, int64(cmp.Or(uint64(c.Blocks), capacity-first))*blockBytes
	if c.OnReady == nil {
		return nil
	}
	return c.OnReady(s)
}

// serve returns when the context has ended or the mediator has stopped, and every request has its answer.
func (s *Server) serve(ctx context.Context, listener net.Listener) error {
	serving, stop := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-ctx.Done():
			stop()
			s.log.Info("stopping")
		case <-s.device.Stopped():
			stop()
		case <-serving.Done():
		}
	})
	driver := s.driver.Load()
	s.log.Info("serving", "uri", nbd.URI(listener), "size_bytes", s.sizeBytes, "block_bytes", s.device.Geometry().BlockBytes,
		"driver", driver.Name, "sha256", driver.SHA256, "log", s.config.LogDir, "log_policy", s.config.Log.Policy.String())
	err := nbd.Serve(serving, listener, s.export())
	stop()
	watcher.Wait()
	return errors.Join(s.device.Err(), err)
}
