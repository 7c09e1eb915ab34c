//go:build linux

package vm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/doorbell/doorbell/device/nvme"
)

const maxErrorsAfter = 256

var serialPattern = regexp.MustCompile(`^[ -~]{1,20}$`)

// prepare fills in the defaults, checks the drive, and makes its image.
func (d *Drive) prepare(index int) (err error) {
	d.Serial = cmp.Or(d.Serial, fmt.Sprint("rig", index))
	d.BlockBytes = cmp.Or(d.BlockBytes, 512)
	d.Namespace = cmp.Or(d.Namespace, 1)
	if err := d.checkOptions(); err != nil {
		return err
	}
	switch {
	case (d.Image == "") == (d.Socket == ""):
		return errors.New("give either an image or a socket")
	case d.Volatile && d.Image == "":
		return errors.New("only a drive with an image can be volatile")
	case d.BlockBytes != 512 && d.BlockBytes != 4096:
		return fmt.Errorf("blocks are 512 or 4096 bytes, not %d", d.BlockBytes)
	case !serialPattern.MatchString(d.Serial):
		return fmt.Errorf("the serial %q is not up to 20 printable ASCII characters", d.Serial)
	case d.MetadataBytes < 0 || d.MetadataBytes > math.MaxUint16 || d.Blocks > 1<<45:
		return fmt.Errorf("%d blocks with %d bytes of metadata are out of range", d.Blocks, d.MetadataBytes)
	case d.Socket != "":
		d.Socket, err = absolute(d.Socket)
		return err
	}
	if d.Image, err = absolute(d.Image); err != nil {
		return err
	}
	return ensureImage(d.Image, int64(d.Blocks)*int64(d.BlockBytes+d.MetadataBytes))
}

func absolute(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil && !utf8.ValidString(path) {
		err = fmt.Errorf("QEMU cannot be given %q, which is not UTF-8", path)
	}
	return path, err
}

// ensureImage never resizes a file, and never accepts a device.
func ensureImage(path string, sizeBytes int64) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && sizeBytes > 0:
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Truncate(sizeBytes), file.Close()); err != nil {
			return errors.Join(err, os.Remove(path))
		}
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case sizeBytes != 0 && info.Size() != sizeBytes:
		return fmt.Errorf("%s has %d bytes, not the %d asked for", path, info.Size(), sizeBytes)
	}
	return nil
}

// blockNode is QEMU's -blockdev in its JSON form, where a path is only ever text.
type blockNode struct {
	Driver   string            `json:"driver"`
	Name     string            `json:"node-name,omitempty"`
	Discard  string            `json:"discard"`
	Filename string            `json:"filename,omitempty"`
	Server   map[string]string `json:"server,omitempty"`
	File     *blockNode        `json:"file,omitempty"`
	Image    *blockNode        `json:"image,omitempty"`
	Errors   []debugRule       `json:"inject-error,omitempty"`
	Steps    []debugRule       `json:"set-state,omitempty"`
}

type debugRule struct {
	Event    string  `json:"event"`
	Kind     string  `json:"iotype,omitempty"`
	Sector   *uint64 `json:"sector,omitempty"`
	Once     bool    `json:"once,omitempty"`
	State    int     `json:"state,omitempty"`
	NewState int     `json:"new_state,omitempty"`
}

// controllerArguments returns QEMU's options for the controllers of a prepared drive.
func (d Drive) controllerArguments(index int) (arguments []string) {
	options := fmt.Sprintf("mdts=%d,serial=%s", bits.TrailingZeros(uint(cmp.Or(d.TransferPages, 128))), strings.ReplaceAll(d.Serial, ",", ",,"))
	if d.CriticalWarning != 0 {
		options = fmt.Sprintf("smart_critical_warning=%d,%s", d.CriticalWarning, options)
	}
	if d.SecondPort {
		arguments = []string{"-device", fmt.Sprintf("nvme-subsys,id=subsystem%d", index)}
		options = fmt.Sprintf("subsys=subsystem%d,%s", index, options)
	}
	for port, slot := range d.ports(index) {
		arguments = append(arguments, "-device", fmt.Sprintf("nvme,id=nvme%d,addr=%#x,%s", index+port*maxDrives, slot, withOptions(options, d.ControllerOptions)))
	}
	return arguments
}

// namespaceArguments returns those for a prepared namespace of Config.Drives[index]. No other may have its name.
func (d Drive) namespaceArguments(index int, name string) ([]string, error) {
	// Without "unmap" at every level, a discard changes nothing.
	node := &blockNode{Driver: "file", Discard: "unmap", Filename: d.Image}
	if d.Socket != "" {
		node = &blockNode{Driver: "nbd", Discard: "unmap", Server: map[string]string{"type": "unix", "path": d.Socket}}
	}
	if len(d.Errors) > 0 {
		debug := &blockNode{Driver: "blkdebug", Discard: "unmap", Image: node}
		for _, injected := range d.Errors {
			if err := debug.inject(injected, d.BlockBytes); err != nil {
				return nil, err
			}
		}
		// It is the raw driver that raises blkdebug's events.
		node = &blockNode{Driver: "raw", Discard: "unmap", File: debug}
	}
	node.Name = "disk" + name
	text, err := json.Marshal(node)
	options := fmt.Sprintf("nvme-ns,bus=nvme%d,drive=%s,nsid=%d,ms=%d,pi=%d,logical_block_size=%d,physical_block_size=%[6]d",
		index, node.Name, d.Namespace, d.MetadataBytes, d.Protection, d.BlockBytes)
	if d.Zoned {
		options += ",zoned=on,zoned.zone_size=1M"
	}
	return []string{"-blockdev", string(text), "-device", withOptions(options, d.NamespaceOptions)}, err
}

func (n *blockNode) inject(e InjectedError, blockBytes int) error {
	rule := debugRule{Once: e.Once}
	switch e.Opcode {
	case nvme.OpRead:
		rule.Event, rule.Kind = "read_aio", "read"
	case nvme.OpWrite:
		rule.Event, rule.Kind = "write_aio", "write"
	case nvme.OpFlush:
		rule.Event, rule.Kind = "flush_to_disk", "flush"
	default:
		return fmt.Errorf("an error can be injected into read, write or flush, not %v", e.Opcode)
	}
	if e.LBA != nil && e.Opcode != nvme.OpFlush {
		rule.Sector = new(uint64(*e.LBA) * uint64(blockBytes/512))
	}
	if e.After < 0 || e.After > maxErrorsAfter || e.After > 0 && len(n.Steps) > 0 {
		return fmt.Errorf("only one injected error can wait, and for at most %d commands", maxErrorsAfter)
	}
	// blkdebug has one state, which starts at 1. It serves as the count.
	for state := 1; state <= e.After; state++ {
		n.Steps = append(n.Steps, debugRule{Event: rule.Event, State: state, NewState: state + 1})
		rule.State = state + 1
	}
	n.Errors = append(n.Errors, rule)
	return nil
}
