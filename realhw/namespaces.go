package realhw

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device"
	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/fence"
	"github.com/doorbell/doorbell/realhw/internal/identify"
)

// describeNamespace has the node that the nvme driver gave it, if that driver had the controller.
func (b *bench) describeNamespace(id nvme.Namespace) Namespace {
	described := Namespace{ID: id}
	if i := slices.IndexFunc(b.connection.namespaces, func(n Namespace) bool { return n.ID == id }); i >= 0 {
		described = b.connection.namespaces[i]
	}
	if id == b.geometry.Namespace {
		described.SizeBytes = uint64(b.geometry.Capacity) * uint64(b.geometry.BlockBytes)
	}
	return described
}

// announce comes after the last refusal, and before the first write.
func (b *bench) announce() {
	b.progress("destroying the data in blocks %d to %d of %v, on the drive with serial number %s",
		b.window.First, b.window.End()-1, b.describeNamespace(b.Namespace), b.geometry.Serial)
}

func (b *bench) survey() (identify.Survey, error) {
	return b.identity.Survey(b.connection.bus, b.clock, b.Namespace, func(bus device.Bus) device.Bus { return fence.New(bus, &b.meter) })
}

// checkNamespace is for a controller that may have namespaces of other kinds than plain blocks.
func (b *bench) checkNamespace() error {
	found, err := b.survey()
	if err != nil {
		return unavailable(fmt.Errorf("finding out what kind namespace %d is of: %w", b.Namespace, err))
	}
	return b.refuseNamespace(found)
}

// explainNamespace looks for a better reason than the adapter's that the namespace did not open.
func (b *bench) explainNamespace(cause error) error {
	// Only a drive that got as far as speaking of namespaces is asked again. Another would be waited for twice.
	if b.identity.IsIdentified {
		if found, err := b.survey(); err == nil {
			return cmp.Or(b.refuseNamespace(found), unavailable(cause))
		}
	}
	return unavailable(cause)
}

func (b *bench) refuseNamespace(found identify.Survey) error {
	if err := b.connection.checkSerial(found.Serial); err != nil {
		return err
	}
	if found.IsActive && found.CommandSet == identify.Blocks {
		return nil
	}
	if found.IsActive {
		return unavailable(fmt.Errorf("%v is a %v namespace, and only those of plain blocks can be tested; nothing was written", b.describeNamespace(b.Namespace), found.CommandSet))
	}
	var active []string
	for _, id := range found.Active {
		active = append(active, b.describeNamespace(id).String())
	}
	if len(active) == 0 {
		return unavailable(fmt.Errorf("namespace %d is not active, and nor is any other; create one and attach it", b.Namespace))
	}
	return unavailable(fmt.Errorf("namespace %d is not active; give --namespace one of the active ones: %s", b.Namespace, strings.Join(active, ", ")))
}
