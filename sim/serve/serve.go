// Package serve exports the mediated device over NBD, so that real programs can be the workload,
// and checks everything that happens for as long as it serves. Call [Listen] and then [Run].
//
// Memory does not grow with time, because the trace is checked in windows and then dropped. A
// window is the requests that one client has in flight together, up to the first that overlaps
// another. It runs in a [sim.Session] until all have ended, and is checked before any is answered.
//
// What carries over between windows is what the checks know of drivers, mappings, the log's
// sequence numbers and recent tokens, and a hash of what each block should hold.
package serve

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"

	"github.com/doorbell/doorbell/internal/choice"
	"github.com/doorbell/doorbell/internal/nbd"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

const (
	// DefaultSizeBytes is the size of an export, unless a drive has less room.
	DefaultSizeBytes = 1 << 30
	// MaxBlocks limits an export, since each block may come to need eight bytes for its hash.
	MaxBlocks = 1 << 28
	// DefaultOdds is the default of Config.Odds.
	DefaultOdds = 4

	defaultDepth    = 16
	referenceDriver = "reference"
)

// The ids of the session's drivers.
const (
	servingDriver scenario.DriverID = iota + 1
	readBackDriver
	fallbackDriver
)

// Config is one export. Its zero value is the model under the reference driver.
type Config struct {
	// Sim gives the Spec, the Driver among the Drivers, and the Profile of the
	// model or of the Drive. Its Lie and CustomChecks apply too, and its other fields do not.
	Sim sim.Options
	// SizeBytes is a whole number of blocks.
	SizeBytes uint64
	// BlockBytes is for the model without a profile. Zero means 512.
	BlockBytes int
	// Depth is the most commands in the device. Zero means 16.
	Depth int
	// MaxWrittenBytes, unless zero, is where writes and write-zeroes start to fail with ENOSPC.
	MaxWrittenBytes uint64

	// Moves make the driver Byzantine. Each is a move's name, NAME=ARGUMENT, a family's name or "all".
	// A move made with adversary.Define goes by its name or the family "user-defined"; "all" is the built-in ones.
	Moves []string
	// A move is armed for one request in Odds, on average. Seed decides which request and which move.
	Odds int
	Seed uint64
	// NoFallback makes a request fail if the driver does not finish it. Otherwise the reference driver
	// takes it over.
	NoFallback bool

	// OnProgress is told when serving begins, and of each kind of trouble as it is found.
	OnProgress func(string)
}

// Validate reports what is wrong with the configuration on any device.
func (c *Config) Validate() error {
	_, err := parseMoves(c.Moves)
	switch {
	case err != nil:
		return err
	case c.Odds < 0:
		return fmt.Errorf("the odds are %d: want 1 or more", c.Odds)
	case c.BlockBytes != 0 && c.Sim.Profile != nil:
		return errors.New("a profile has its own block size")
	}
	setting := scenario.Scenario{File: "serve", Device: scenario.Device{BlockBytes: c.BlockBytes}, Mediator: scenario.Mediator{Depth: c.Depth}}
	return errors.Join(setting.Validate(), c.Sim.Validate())
}

// Run answers the listener's clients until the context ends, closes the listener,
// and reads back what they changed. With no summary, nothing was served.
func Run(ctx context.Context, listener net.Listener, config Config) (*Summary, error) {
	defer listener.Close()
	d, err := open(config)
	if err != nil {
		return nil, err
	}
	defer d.session.Close()
	s, profile := d.summary, cmp.Or(config.Sim.Profile, new(scenario.Profile))
	d.progress("serving %s in blocks of %d at %s", words.Plural(s.SizeBytes, "byte"), s.BlockBytes, URI(listener))
	err = nbd.Serve(ctx, listener, nbd.Export{
		Do: d.do, SizeBytes: int64(s.SizeBytes), BlockBytes: s.BlockBytes, NoTrim: profile.NoDiscard, NoZero: profile.NoWriteZeroes,
		Connected: func() { s.Clients++ },
		Refused:   func(cause error) { d.notify(&s.Refused, "refused a request", cause) },
		Dropped:   func(cause error) { d.notify(&s.Dropped, "lost a client", cause) },
	})
	if err != nil {
		d.inconclusive("serving ended early: %v", err)
	}
	return d.finish(), err
}

func open(config Config) (*device, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	setting := scenario.Scenario{
		File:     "serve",
		Device:   scenario.Device{BlockBytes: config.BlockBytes},
		Mediator: scenario.Mediator{Depth: cmp.Or(config.Depth, defaultDepth), MaxPending: maxWindowCalls},
		Drivers: []scenario.Driver{
			{ID: servingDriver, Name: cmp.Or(config.Sim.Driver, referenceDriver)}, {ID: readBackDriver, Name: referenceDriver},
		},
	}
	if !config.NoFallback {
		setting.Drivers = append(setting.Drivers, scenario.Driver{ID: fallbackDriver, Name: referenceDriver, Fallback: true})
	}
	if profile := config.Sim.Profile; profile != nil {
		setting.Device, setting.Mediator.DistrustFUA = profile.Device, profile.DistrustFUA
	} else if config.Sim.Drive != nil {
		return nil, errors.New("serving a drive needs the drive's profile")
	}
	setting.Device = setting.Device.Filled()
	first, room := uint64(0), uint64(MaxBlocks)
	if drive := config.Sim.Drive; drive != nil {
		first, room = uint64(drive.Terms().First), uint64(drive.Terms().Blocks)
	}
	if err := config.Fit(setting.Device.BlockBytes, room); err != nil {
		return nil, err
	}
	blocks := min(cmp.Or(config.SizeBytes, DefaultSizeBytes)/uint64(setting.Device.BlockBytes), room)
	if config.Sim.Drive == nil {
		setting.Device.Blocks = blocks
	}

	var key [32]byte
	rand.Read(key[:]) // it cannot fail
	session, err := sim.OpenSession(setting, config.Sim, key)
	if err != nil {
		return nil, err
	}
	moves, _ := parseMoves(config.Moves)
	return &device{
		Config: config, session: session, geometry: setting.Device, first: first,
		movePicker: movePicker{moves: moves, odds: cmp.Or(config.Odds, DefaultOdds), source: choice.Seed(config.Seed)},
		summary:    newSummary(blocks*uint64(setting.Device.BlockBytes), setting.Device.BlockBytes),
	}, nil
}

// Fit checks that SizeBytes suits a device with that block size and that many blocks. It is for
// Doorbell's own packages, not for users.
func (c *Config) Fit(blockBytes int, roomBlocks uint64) error {
	if most := min(roomBlocks, MaxBlocks); c.SizeBytes%uint64(blockBytes) != 0 || c.SizeBytes/uint64(blockBytes) > most {
		return fmt.Errorf("the size is %d bytes: want whole blocks of %d, and at most %d bytes", c.SizeBytes, blockBytes, most*uint64(blockBytes))
	}
	return nil
}

func (c *Config) progress(format string, args ...any) {
	if c.OnProgress != nil {
		c.OnProgress(fmt.Sprintf(format, args...))
	}
}
