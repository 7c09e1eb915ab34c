package compare

import (
	"math/rand/v2"
	"time"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/spec"
)

// mediated is the real mediator, with no fallback driver.
type mediated struct {
	*mediator.Mediator
	clock virtualClock
	port  *mediator.Port
	host  *mediator.Host
}

func openMediated(bus device.Bus, d driver.Driver, enforced *spec.Spec) (m *mediated, err error) {
	m = new(mediated)
	m.Mediator, err = mediator.Open(mediator.Config{Bus: bus, Clock: &m.clock, Random: rand.NewChaCha8([32]byte{}), Spec: enforced})
	if err == nil {
		m.port = m.Attach()
		m.host = mediator.NewHost(m.port, d)
	}
	return m, err
}

// do takes a fail-stop or a retired driver as it comes: the requests do not end ok.
func (m *mediated) do(requests []mediator.Request) (ok []driver.RequestID, _ error) {
	pending := 0
	for _, r := range requests {
		if m.Submit(r, m.port) == nil {
			pending++
		}
	}
	for pending > 0 {
		if worked, _ := m.host.Step(); !worked {
			m.clock.Sleep(time.Second)
		}
		_ = m.Poll()
		for result, more := m.Collect(); more; result, more = m.Collect() {
			if pending--; result.Outcome == mediator.OK {
				ok = append(ok, result.Request)
			}
		}
	}
	return ok, nil
}
