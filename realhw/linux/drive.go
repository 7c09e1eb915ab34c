package linux

import (
	"fmt"
	"sync"
	"time"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/linux/internal/function"
	"github.com/doorbell/doorbell/realhw/linux/internal/hostile"
)

// drive is the model as a PCI device. Its media last over all the boots. It implements proxy.Device.
type drive struct {
	// The lock covers all the rest, and the parts of the report that the watcher fills in.
	sync.Mutex
	controller *model.Controller
	hostile    *hostile.Device
	report     *Report
	recent     commandLog
	msiOnly    bool
	// firstIllegal describes a command that the model had to refuse.
	firstIllegal string

	// These are of the current boot.
	function *function.Function
	memory   []model.Region
	hasPower bool
	// work and interrupts wake the goroutines that execute commands and send interrupts.
	work, interrupts chan struct{}
}

func newDrive(config *Config, report *Report) (*drive, error) {
	controller, err := model.New(config.model())
	if err != nil {
		return nil, err
	}
	d := &drive{
		controller: controller, hostile: hostile.New(controller, config.hostile()), report: report, msiOnly: config.MSIOnly,
		recent: commandLog{started: time.Now()},
		work:   make(chan struct{}, 1), interrupts: make(chan struct{}, 1),
	}
	blockBytes := config.model().BlockBytes
	controller.Watch(model.Watcher{
		Fetched: func(j model.Job) {
			d.hostile.Fetched(j)
			report.addCommand(j.Queue, j.Command.Opcode())
			report.addExtremes(&j, d.hostile.InFlight(), blockBytes)
			wake(d.work)
		},
		Completed: d.completed,
		Dropped:   func(j model.Job) { d.ended(j, "dropped") },
		Interrupt: func(vector uint16) {
			d.function.Raise(vector)
			wake(d.interrupts)
		},
		Reset: func() {
			report.Resets++
			d.recent.mark("reset")
			d.hostile.Reset()
		},
		Breach: func(b model.Breach) {
			if b.Kind == model.NoMemory && !d.function.MastersBus() {
				b.Detail += " while bus mastering is off"
			}
			report.addBreach(b)
			d.recent.mark("breach: " + b.Detail)
		},
	})
	return d, nil
}

func (d *drive) completed(j model.Job, status nvme.Status) {
	if d.report.addStatus(status); d.firstIllegal == "" && isIllegal(&j, status) {
		d.firstIllegal = fmt.Sprintf("%s: %v", describe(&j), status)
	}
	d.ended(j, status.String())
}

func (d *drive) ended(j model.Job, outcome string) {
	d.recent.add(j, outcome)
	d.hostile.Ended(j)
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (d *drive) powerOn() {
	d.recent.mark("boot")
	d.function, d.hasPower = function.New(d.controller, 1+maxProcessors, d.msiOnly), true
}

// cutPower first lets the driver fill its queues, and returns how many commands were in flight.
func (d *drive) cutPower() int {
	const fillTime, idleTime = 100 * time.Millisecond, time.Second
	d.Lock()
	defer d.Unlock()
	d.hostile.Hold()
	for waited := time.Duration(0); waited == 0 || waited < idleTime && d.hostile.InFlight() == 0; waited += fillTime {
		d.Unlock()
		time.Sleep(fillTime)
		d.Lock()
	}
	inFlight := d.hostile.InFlight()
	d.recent.mark("power cut")
	d.hostile.CutPower()
	d.hasPower = false
	return inFlight
}

func (d *drive) failFlushes() {
	d.Lock()
	defer d.Unlock()
	d.hostile.FailFlushes()
}

// hasShutDown reports whether a shutdown was asked for and waited for. It is for when the guest has gone.
func (d *drive) hasShutDown() bool {
	const shutdownStatus, complete = 3 << 2, 2 << 2
	return d.controller.ReadRegister(nvme.RegCSTS)&shutdownStatus == complete
}

func (d *drive) step(now time.Duration) (isBusy bool) {
	d.Lock()
	defer d.Unlock()
	return d.hostile.Step(now)
}

func (d *drive) takeMessage() (message function.Message, ok bool) {
	d.Lock()
	defer d.Unlock()
	if message, ok = d.function.TakeMessage(); ok {
		d.report.Interrupts++
		d.report.InterruptMode = d.function.Mode()
	}
	return message, ok
}

func (d *drive) ReadConfig(offset, sizeBytes int) uint32 {
	d.Lock()
	defer d.Unlock()
	return d.function.ReadConfig(offset, sizeBytes)
}

func (d *drive) WriteConfig(offset, sizeBytes int, value uint32) {
	d.Lock()
	defer d.Unlock()
	d.function.WriteConfig(offset, sizeBytes, value)
	d.allowDMA()
	wake(d.interrupts) // it may have unmasked one
}

func (d *drive) ReadMemory(address uint64, sizeBytes int) uint64 {
	d.Lock()
	defer d.Unlock()
	if !d.hasPower {
		return ^uint64(0)
	}
	return d.function.ReadMemory(address, sizeBytes)
}

func (d *drive) WriteMemory(address uint64, sizeBytes int, value uint64) {
	d.Lock()
	defer d.Unlock()
	if d.hasPower {
		d.function.WriteMemory(address, sizeBytes, value)
		wake(d.interrupts)
	}
}

func (d *drive) SetGuestMemory(regions []model.Region) {
	d.Lock()
	defer d.Unlock()
	d.memory = regions
	d.allowDMA()
}

func (d *drive) allowDMA() {
	if d.function.MastersBus() {
		d.controller.SetMemory(d.memory)
	} else {
		d.controller.SetMemory(nil)
	}
}
