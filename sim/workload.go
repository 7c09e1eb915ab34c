package sim

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/sim/internal/faultybus"
	"github.com/doorbell/doorbell/sim/internal/generate"
	"github.com/doorbell/doorbell/sim/scenario"
	"github.com/doorbell/doorbell/sim/workload"
	"github.com/doorbell/doorbell/spec"
)

// checkWorkload refuses a workload with a request that no run could make.
func (o *Options) checkWorkload() error {
	if o.Workload == nil {
		return nil
	}
	enforced := cmp.Or(o.Spec, spec.NVMe())
	defined, offered := generate.VocabularyOf(enforced, nil), generate.VocabularyOf(enforced, o.Profile)
	return o.Workload.CheckKinds(func(r workload.Request) error {
		switch {
		case !defined[r.Verb].Defined || r.Durable && !defined[r.Verb].Durable:
			return errors.New("the specification defines no such request")
		case o.Profile == nil:
			return nil
		}
		optional := r.Verb == scenario.WriteZeroes || r.Verb == scenario.Discard
		switch device := o.Profile.Device.Filled(); {
		case !offered[r.Verb].Defined || optional && faultybus.LacksOptionalCommands(&device):
			return errors.New("the device has no such command")
		case r.BlockBytes() < device.BlockBytes:
			return fmt.Errorf("it is not aligned to the device's blocks; import the trace with --block-bytes %d --widen", device.BlockBytes)
		}
		return nil
	})
}
