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
			r := newRig(t, mediator.Config{DistrustFUA: c.distrustFUA})
			require.Equal(t, !c.distrustFUA, r.hello.TrustFUA)
			j := r.submit(durable(write(100, 2*pieceBlocks)))
			data := j.Buffer.Segments[0]
			rand.NewChaCha8([32]byte{3}).Read(data)

			for _, fua := range c.fua {
				r.refuse(r.planFlush(j), driver.NotPermitted)
				p := r.plan(j)
				p.Command.SetFUA(fua)
				command := r.accept(p)
				r.refuse(r.planFlush(j), driver.NotPermitted)
				if c.distrustFUA {
					r.bus.Execute(command.ID(), model.Execution{Lie: model.IgnoreFUA})
				}
				r.bus.Complete(command.ID())
				require.NoError(t, r.Poll())
			}
			if c.needsFlush {
				flush := r.accept(r.planFlush(j))
				r.refuse(r.planFlush(j), driver.NotPermitted)
				r.succeed(flush)
			}
			r.requireEnd(j, mediator.OK, j.Blocks)
			r.bus.PowerCut(0, 0)
			require.Equal(t, data, r.media(100, j.Blocks))
		})
	}
}

func TestAPlainWriteGetsNeitherFUANorAFlush(t *testing.T) {
	r := newRig(t, mediator.Config{})
	j := r.submit(write(100, 8))
	require.Equal(t, "fua", r.refuse(r.plan(j).withFUA(), driver.NotPermitted).Field)
	r.refuse(r.planFlush(j), driver.NotPermitted)
	r.serve(j)
}

func TestOneRequestsFlushDoesNotServeAnother(t *testing.T) {
	r := newRig(t, mediator.Config{})
	earlier := r.submit(ask(driver.Flush, 0, 0))
	flush := r.start(earlier)
	zeroes, later := r.submit(durable(ask(driver.WriteZeroes, 100, 8))), r.submit(ask(driver.Flush, 0, 0))
	r.succeed(r.start(zeroes))
	r.succeed(flush)
	r.requireEnd(earlier, mediator.OK, 0)
	r.requireNoResult()
	r.serve(later)
	r.serve(zeroes)
}

func TestAFailedOrMissingFlushFailsTheWrite(t *testing.T) {
	r := newRig(t, mediator.Config{})
	failed, missing := r.submit(durable(write(100, 8))), r.submit(durable(write(200, 8)))
	r.succeed(r.start(failed))
	r.succeed(r.start(missing))
	require.NoError(t, r.finish(r.start(failed), nvme.StatusInternal))
	r.requireEnd(failed, mediator.Failed, 0)
	require.NoError(t, r.pollAfter(defaults.Deadline))
	r.requireEnd(missing, mediator.Failed, 0)
}
