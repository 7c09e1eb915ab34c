//go:build linux

package vm

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxNamespace is the highest id that QEMU takes.
const maxNamespace = 256

var (
	optionPattern = regexp.MustCompile(`^([a-z][a-z0-9_.-]*)=[ -~]*$`)
	// ownOptions are those by which the rig finds a drive, and sizes its image.
	ownOptions = []string{"driver", "id", "bus", "addr", "drive", "serial", "nsid", "logical_block_size"}
)

func (d *Drive) checkOptions() error {
	if d.Namespace > maxNamespace {
		return &OptionError{fmt.Sprintf("QEMU's namespaces have ids from 1 to %d, not %d", maxNamespace, d.Namespace)}
	}
	for _, option := range slices.Concat(d.ControllerOptions, d.NamespaceOptions) {
		switch match := optionPattern.FindStringSubmatch(option); {
		case match == nil:
			return &OptionError{fmt.Sprintf("the option %q is not of the form name=value", option)}
		case slices.Contains(ownOptions, match[1]):
			return &OptionError{fmt.Sprintf("the option %q is one that the rig sets itself; those are %s", option, strings.Join(ownOptions, ", "))}
		}
	}
	return nil
}

// withOptions puts the user's options last, where they override. A doubled comma is text to QEMU.
func withOptions(ours string, theirs []string) string {
	for _, option := range theirs {
		ours += "," + strings.ReplaceAll(option, ",", ",,")
	}
	return ours
}

var refusalPattern = regexp.MustCompile(`(?m): -device (nvme|nvme-ns),\S*: (.+)$`)

// refusedOption returns what QEMU said, if it would not make one of the NVMe devices.
func refusedOption(console string) error {
	if match := refusalPattern.FindStringSubmatch(console); match != nil {
		return &OptionError{fmt.Sprintf("QEMU refuses the options of its %s device: %s", match[1], match[2])}
	}
	return nil
}
