//go:build linux && (amd64 || arm64)

package process

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/driver"
)

var errClosed = errors.New("the driver is closed")

type program struct {
	config Config

	mutex    sync.Mutex
	launcher *launcher // nil once closed
	live     map[*instance]struct{}
}

func load(image []byte, config Config) (confine.Program, error) {
	if err := checkImage(image); err != nil {
		return nil, err
	}
	if len(threads(os.Getpid())) == 0 {
		return nil, unavailable("/proc is not mounted")
	}
	launcher, err := newLauncher(image, config)
	if err != nil {
		return nil, err
	}
	p := &program{config: config, launcher: launcher, live: map[*instance]struct{}{}}
	first := p.start()
	first.Close()
	if first.failure == errClosed {
		return p, nil
	}
	p.Close()
	failure, failed := errors.AsType[*confine.Failure](first.failure)
	switch {
	case !failed:
		return nil, first.failure
	case failure.Stderr == "":
		return nil, fmt.Errorf("it did not greet as a driver does: %w", failure)
	}
	return nil, fmt.Errorf("it did not greet as a driver does: %w; it printed %.200q", failure, failure.Stderr)
}

func (p *program) New() driver.Driver { return p.start() }

func (p *program) start() *instance {
	d := &instance{program: p}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if err := d.start(); err != nil {
		d.fail(err)
	}
	time.AfterFunc(idleInterval, d.monitorIdle)
	return d
}

// fork gives an instance its process.
func (p *program) fork(d *instance, files [4]int) (err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.launcher == nil {
		return errClosed
	}
	if d.process, err = p.launcher.fork(files, p.config.MemoryBytes); err == nil {
		p.live[d] = struct{}{}
	}
	return err
}

func (p *program) forget(d *instance) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.live, d)
}

func (p *program) Close() error {
	p.mutex.Lock()
	launcher, live := p.launcher, p.live
	p.launcher, p.live = nil, nil
	p.mutex.Unlock()
	for d := range live {
		d.Close()
	}
	if launcher != nil {
		launcher.close()
	}
	return nil
}
