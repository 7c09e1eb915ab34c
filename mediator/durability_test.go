package mediator_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/device/model"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator"
	"github.com/doorbell/doorbell/mediator/driver"
)

func TestADurableWriteIsAcknowledgedOnlyOnceItIsDurable(t *testing.T) {
	for _, c := range []struct {
		name        string
		distrustFUA bool
		fua         [2]bool
		needsFlush  bool
	}{
		{"FUA on every piece", false, [2]bool{true, true}, false},
		{"FUA on the first", false, [2]bool{true, false}, true},
		{"FUA on the last", false, [2]bool{false, true}, true},
		{"no FUA", false, [2]bool{}, true},
		{"distrusted FUA", true, [2]bool{true, true}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMediator(t, mediator.Config{DistrustFUA: c.distrustFUA})
			require.Equal(t, !c.distrustFUA, m.hello.TrustFUA)
			req := m.submit(durable(write(100, 2*pieceBlocks)))
			data := req.Buffer.Segments[0]
			rand.NewChaCha8([32]byte{3}).Read(data)

			for _, fua := range c.fua {
				m.refuse(m.draftFlush(req), driver.NotPermitted)
				p := m.draft(req)
				p.Command.SetFUA(fua)
				command := m.accept(p)
				m.refuse(m.draftFlush(req), driver.NotPermitted)
				if c.distrustFUA {
					m.bus.Execute(command.ID(), model.Execution{Lie: model.IgnoreFUA})
				}
				m.bus.Complete(command.ID())
				require.NoError(t, m.Poll())
			}
			if c.needsFlush {
				flush := m.accept(m.draftFlush(req))
				m.refuse(m.draftFlush(req), driver.NotPermitted)
				m.succeed(flush)
			}
			m.requireEnd(req, mediator.OK, req.Blocks)
			m.bus.PowerCut(0, 0)
			require.Equal(t, data, m.media(100, req.Blocks))
		})
	}
}

func TestAPlainWriteGetsNeitherFUANorAFlush(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	req := m.submit(write(100, 8))
	require.Equal(t, "fua", m.refuse(m.draft(req).withFUA(), driver.NotPermitted).Field)
	m.refuse(m.draftFlush(req), driver.NotPermitted)
	m.serve(req)
}

func TestOneRequestsFlushDoesNotServeAnother(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	earlier := m.submit(newRequest(driver.Flush, 0, 0))
	flush := m.start(earlier)
	zeroes, later := m.submit(durable(newRequest(driver.WriteZeroes, 100, 8))), m.submit(newRequest(driver.Flush, 0, 0))
	m.succeed(m.start(zeroes))
	m.succeed(flush)
	m.requireEnd(earlier, mediator.OK, 0)
	m.requireNoResult()
	m.serve(later)
	m.serve(zeroes)
}

func TestAFailedOrMissingFlushFailsTheWrite(t *testing.T) {
	m := newMediator(t, mediator.Config{})
	failed, missing := m.submit(durable(write(100, 8))), m.submit(durable(write(200, 8)))
	m.succeed(m.start(failed))
	m.succeed(m.start(missing))
	require.NoError(t, m.finish(m.start(failed), nvme.StatusInternal))
	m.requireEnd(failed, mediator.Failed, 0)
	require.NoError(t, m.pollAfter(defaults.Deadline))
	m.requireEnd(missing, mediator.Failed, 0)
}
