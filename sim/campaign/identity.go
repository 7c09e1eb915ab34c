package campaign

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
	"github.com/doorbell/doorbell/spec"
)

// identity is all that decides a campaign's result. Its shards share it, and a
// checkpoint must have it too. Files count by what they say, not where they are.
type identity struct {
	Doorbell  string        `json:"doorbell"`
	FirstSeed uint64        `json:"first_seed"`
	Seeds     uint64        `json:"seeds"`
	Duration  time.Duration `json:"duration_ns,omitzero"`
	Spec      string        `json:"spec"`
	Profile   string        `json:"profile,omitzero"`
	Driver    string        `json:"driver,omitzero"`
	Lie       string        `json:"lie,omitzero"`
	Workload  string        `json:"workload,omitzero"`
	// Options has the shape of the runs and the options of the checks, unless they are the defaults.
	Options string `json:"options,omitzero"`
	// Checks and Moves name a user's own. Their code is covered by the version, which for a user's program is its hash.
	Checks string `json:"custom_checks,omitzero"`
	Moves  string `json:"custom_moves,omitzero"`
}

func (c *Config) identity() (identity, error) {
	version, err := codeVersion()
	if err != nil {
		return identity{}, fmt.Errorf("telling which build of Doorbell this is: %w", err)
	}
	o := &c.Sim
	id := identity{
		Doorbell: version, FirstSeed: c.FirstSeed, Seeds: c.Seeds, Duration: c.Duration,
		Spec: hashText(cmp.Or(o.Spec, spec.NVMe()).Source()), Driver: o.Driver, Lie: o.Lie,
	}
	if o.Profile != nil {
		bare := *o.Profile
		bare.Comment, bare.Device = "", bare.Device.Filled()
		id.Profile = hashText(bare.String())
	}
	if c.DriverSHA256 != "" {
		id.Driver += " sha256:" + c.DriverSHA256
	}
	if o.Workload != nil {
		id.Workload = "sha256:" + o.Workload.SHA256()
	}
	if o.Shape != (sim.Shape{}) || o.Checks != (check.Options{}) || o.MoreChecks != nil {
		id.Options = fmt.Sprintf("%+v %+v MoreChecks:%t", o.Shape, o.Checks, o.MoreChecks != nil)
	}
	for _, custom := range o.CustomChecks {
		id.Checks = strings.TrimSpace(id.Checks + " " + string(custom.Name))
	}
	id.Moves = c.moveNames()
	id.Driver = strings.ToValidUTF8(id.Driver, "\ufffd")
	return id, nil
}

// moveNames lists the user's own moves, with spaces between them.
func (c *Config) moveNames() string { return strings.Trim(fmt.Sprint(c.Sim.Moves), "[]") }

func hashText(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

// mismatch names the first thing that differs, or returns nil.
func (id *identity) mismatch(other *identity) error {
	for _, part := range [...]struct{ name, ours, theirs string }{
		{"version of Doorbell", id.Doorbell, other.Doorbell},
		{"first seed", fmt.Sprint(id.FirstSeed), fmt.Sprint(other.FirstSeed)},
		{"duration", id.Duration.String(), other.Duration.String()},
		{"count of seeds", fmt.Sprint(id.Seeds), fmt.Sprint(other.Seeds)},
		{"specification", id.Spec, other.Spec},
		{"profile", id.Profile, other.Profile},
		{"driver", id.Driver, other.Driver},
		{"lie", id.Lie, other.Lie},
		{"workload", id.Workload, other.Workload},
		{"shape of run or set of checks", id.Options, other.Options},
		{"list of custom checks", id.Checks, other.Checks},
		{"list of custom moves", id.Moves, other.Moves},
	} {
		if part.ours != part.theirs {
			return fmt.Errorf("its %s is %s, not %s", part.name, quotedOrNone(part.theirs), quotedOrNone(part.ours))
		}
	}
	return nil
}

func quotedOrNone(text string) string {
	if text == "" {
		return "none"
	}
	return fmt.Sprintf("%.200q", text)
}

// codeVersion names the code that seeds are good for. A release or a clean commit is
// the same on any machine. Any other build is only known to be the same as itself.
var codeVersion = sync.OnceValues(func() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok {
		if version := fixedVersion(info); version != "" {
			return version, nil
		}
	}
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	program, err := os.ReadFile(path)
	return fmt.Sprintf("build %.12x", sha256.Sum256(program)), err
})

// fixedVersion returns nothing for a program of somebody else's, whose own drivers and checks are part of the code.
func fixedVersion(info *debug.BuildInfo) string {
	main := &info.Main
	isOurs := main.Path+"/sim/campaign" == reflect.TypeFor[Config]().PkgPath()
	if !isOurs || main.Replace != nil || !strings.HasPrefix(main.Version, "v") || strings.HasSuffix(main.Version, "+dirty") {
		return ""
	}
	return main.Version
}
