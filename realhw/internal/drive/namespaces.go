package drive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/realhw/internal/identify"
	"github.com/doorbell/doorbell/realhw/internal/pci"
)

// DescribeNamespace returns what is known of a namespace. It has a device node only if the kernel's nvme driver had the controller.
func (d *Drive) DescribeNamespace(id nvme.Namespace) pci.Namespace {
	described := pci.Namespace{ID: id}
	if i := slices.IndexFunc(d.namespaces, func(n pci.Namespace) bool { return n.ID == id }); i >= 0 {
		described = d.namespaces[i]
	}
	if id == d.Geometry.Namespace {
		described.SizeBytes = uint64(d.Geometry.Capacity) * uint64(d.Geometry.BlockBytes)
	}
	return described
}

// checkNamespaceKind is for a controller that may have namespaces of other kinds than plain blocks.
func (d *Drive) checkNamespaceKind() error {
	found, err := d.identity.Survey(d.bus, d.Clock, d.target.Namespace, &d.Meter)
	if err != nil {
		return UnavailableError{fmt.Errorf("cannot tell whether namespace %d is of plain blocks: %w; nothing was written", d.target.Namespace, err)}
	}
	return d.checkSurvey(found)
}

// explainOpenFailure looks for a more useful reason than the adapter's that the namespace did not open.
func (d *Drive) explainOpenFailure(cause error) error {
	// Only a drive that answered Identify is asked again. Any other would just time out a second time.
	if d.identity.IsIdentified {
		if found, err := d.identity.Survey(d.bus, d.Clock, d.target.Namespace, &d.Meter); err == nil {
			return cmp.Or[error](d.checkSurvey(found), UnavailableError{cause})
		}
	}
	return UnavailableError{cause}
}

func (d *Drive) checkSurvey(found identify.Survey) error {
	id := d.target.Namespace
	if err := d.checkSerial(found.Serial); err != nil || found.IsActive && found.CommandSet == identify.Blocks {
		return err
	}
	if found.IsActive {
		return UnavailableError{fmt.Errorf("%v is a %v namespace, and only those of plain blocks can be tested; give another with --namespace", d.DescribeNamespace(id), found.CommandSet)}
	}
	var active []string
	for _, other := range found.Active {
		active = append(active, d.DescribeNamespace(other).String())
	}
	if len(active) == 0 {
		return UnavailableError{fmt.Errorf("namespace %d is not active, and nor is any other; create one and attach it", id)}
	}
	return UnavailableError{fmt.Errorf("namespace %d is not active; give --namespace one of the active ones: %s", id, strings.Join(active, ", "))}
}
