package realhw

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/release"
	"github.com/doorbell/doorbell/realhw/internal/drive"
	"github.com/doorbell/doorbell/spec"
)

// Provenance says when, where and with what a report was made.
type Provenance struct {
	// Date is when the run began, in UTC.
	Date            time.Time `json:"date"`
	DoorbellVersion string    `json:"doorbell_version"`
	// CommandLine is quoted for a shell. It is for the caller to set, as the doorbell command does.
	CommandLine string `json:"command_line"`
	// HostKernel is that of this machine. In the rig it only runs QEMU, and GuestKernel has the drive.
	HostKernel  string `json:"host_kernel"`
	GuestKernel string `json:"guest_kernel,omitempty"`
	// SpecSHA256 is of the text of [Suites.Spec], or else of the built-in specification, which a scenario may replace with its own.
	SpecSHA256    string `json:"spec_sha256"`
	SpecIsBuiltIn bool   `json:"spec_is_built_in"`
}

func (s *Suites) provenance(started time.Time) Provenance {
	source := cmp.Or(s.Spec, spec.NVMe()).Source()
	return Provenance{
		Date: started.UTC().Truncate(time.Second), DoorbellVersion: release.OwnVersion(), HostKernel: runningKernel(),
		SpecSHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(source))), SpecIsBuiltIn: source == spec.NVMe().Source(),
	}
}

// runningKernel has what uname -srv prints, and the architecture. Off Linux it has only the system's name.
func runningKernel() string {
	read := func(name string) string {
		text, _ := os.ReadFile("/proc/sys/kernel/" + name)
		return string(text)
	}
	return strings.Join(strings.Fields(cmp.Or(read("ostype"), runtime.GOOS)+" "+read("osrelease")+read("version")+runtime.GOARCH), " ")
}

// PCIIDs are in hexadecimal, as lspci -n prints them.
type PCIIDs struct {
	Vendor          string `json:"vendor"`
	Device          string `json:"device"`
	SubsystemVendor string `json:"subsystem_vendor"`
	SubsystemDevice string `json:"subsystem_device"`
	Revision        string `json:"revision"`
}

func (p PCIIDs) String() string {
	return fmt.Sprintf("%s:%s, subsystem %s:%s, revision %s", p.Vendor, p.Device, p.SubsystemVendor, p.SubsystemDevice, p.Revision)
}

// Identify has the drive's answers to the Identify command before the run, each as 4,096 bytes in hexadecimal.
type Identify struct {
	Controller string `json:"controller"`
	Namespace  string `json:"namespace"`
	// Limits is CNS 06h. It is empty if the drive has none.
	Limits string `json:"limits"`
}

// WriteCache is the state of a drive's volatile write cache. Doorbell does not change it.
type WriteCache string

const (
	CacheAbsent   WriteCache = "absent"
	CacheEnabled  WriteCache = "enabled"
	CacheDisabled WriteCache = "disabled"
	// CacheUnknown is present, but the drive refused Get Features.
	CacheUnknown WriteCache = "unknown"
)

func (d *DriveReport) addFacts(facts drive.Facts, hasCache bool) {
	raw := facts.Identify
	d.PCI, d.Identify = (*PCIIDs)(facts.PCI), Identify{hex.EncodeToString(raw.Controller), hex.EncodeToString(raw.Namespace), hex.EncodeToString(raw.Limits)}
	d.NVMeVersion = fmt.Sprintf("%d.%d.%d", facts.Version>>16, uint8(facts.Version>>8), uint8(facts.Version))
	switch {
	case !hasCache:
		d.WriteCache = CacheAbsent
	case facts.CacheEnabled == nil:
		d.WriteCache = CacheUnknown
	case *facts.CacheEnabled:
		d.WriteCache = CacheEnabled
	default:
		d.WriteCache = CacheDisabled
	}
}
