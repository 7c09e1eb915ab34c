package house

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

var belowSim = []string{"spec", "device/...", "mediator", "mediator/commitlog", "mediator/driver/...", "adversary", "internal/choice", "internal/buswatch"}

// printing is shared by the reports, and by what reads and writes files.
var printing = []string{"internal/words", "internal/junit", "internal/htmlpage", "internal/plaintext", "internal/textfile", "internal/atomicfile", "internal/release"}

// simLayers may each import those before them, and all that is below the simulator.
var simLayers = [][]string{
	{"sim/scenario", "sim/trace", "sim/workload/..."},
	{"sim/check", "sim/internal/..."},
	{"sim"},
	{"sim/shrink"},
	{"sim/campaign", "sim/explore"},
	{"sim/report", "sim/gate/...", "sim/simtest", "sim/serve/...", "sim/compare/..."},
	{"sim/regen/..."},
}

// extras are what a layer needs from outside the simulator.
var extras = map[string][]string{
	"sim/regen/...":   {"corpus", "internal/filetree", "spec/diff", "mediator/confine/..."},
	"sim/campaign":    {"internal/parallel", "internal/tracedir"},
	"sim/explore":     {"internal/parallel"},
	"sim/gate/...":    {"corpus", "internal/parallel", "mediator/confine/..."},
	"sim/compare/...": {"corpus"},
	"sim/serve/...":   {"internal/nbd"},
}

// importRules say what of ours each folder may import, besides its own internal
// folders. The first rule that covers a folder is its rule.
var importRules = []struct {
	folder string
	may    []string
}{
	{"spec/internal/syntax", []string{"internal/plaintext"}},
	{"spec", nil},
	{"internal/plaintext", nil},
	{"spec/diff", []string{"spec"}},
	{"device", nil},
	{"device/nvme", nil},
	{"device/adapter", []string{"device", "device/nvme"}},
	{"device/model", []string{"device", "device/nvme", "internal/choice", "internal/hashtable"}},
	{"device/image", []string{"device", "device/nvme", "device/model", "internal/atomicfile"}},
	{"device/devicetest", []string{"device", "device/nvme", "device/adapter", "device/internal/...", "internal/buswatch"}},
	{"device/internal/...", []string{"device", "device/nvme", "device/adapter"}},
	{"mediator", []string{"spec", "device", "device/nvme", "device/adapter", "mediator/driver", "mediator/commitlog", "internal/hashtable"}},
	{"mediator/commitlog", nil},
	{"mediator/live", []string{"spec", "device", "device/nvme", "device/image", "mediator", "mediator/blockdev", "mediator/commitlog", "mediator/driver/...",
		"internal/atomicfile", "internal/lognote", "internal/nbd", "internal/words"}},
	{"mediator/blockdev", []string{"spec", "device", "device/nvme", "device/adapter", "mediator", "mediator/commitlog", "mediator/driver/...", "mediator/confine/..."}},
	{"mediator/driver", []string{"device/nvme"}},
	{"mediator/driver/...", []string{"device/nvme", "mediator/driver", "mediator/driver/internal/..."}},
	{"mediator/confine/artifact", []string{".", "internal/filetree", "mediator/confine/..."}},
	{"mediator/confine/...", []string{"mediator/driver", "mediator/confine/..."}},
	{"adversary", []string{"mediator/driver", "device/nvme", "internal/choice"}},
	{"corpus", nil},
	{"corpus/drivers/...", []string{"mediator/driver/...", "device/nvme", "corpus/drivers/..."}},
	{"internal/choice", nil},
	{"internal/hashtable", nil},
	{"sim/scenario", []string{"device/model", "internal/folder", "internal/plaintext", "internal/textfile"}},
	{"sim/trace", []string{"internal/plaintext", "internal/textfile"}},
	{"internal/buswatch", []string{"device", "device/nvme"}},
	{"sim/internal/ids", []string{"mediator/driver", "internal/hashtable"}},
	{"sim/check", []string{"sim/trace", "internal/hashtable"}},
	{"sim/internal/minimize", slices.Concat(printing, simLayers[0], []string{"sim", "sim/check", "sim/shrink", "sim/internal/schedule", "mediator/driver", "mediator/confine"})},
	{"sim/internal/replay", []string{"sim", "sim/check", "sim/scenario"}},
	{"realhw/vfio", []string{"device"}},
	{"realhw/...", slices.Concat(belowSim, []string{"sim/...", "realhw/...", "internal/...", "mediator/confine/...", "mediator/live"})},
	{"internal/rigtest", []string{"realhw/vm", "internal/testenv"}},
	{"internal/...", slices.Concat(belowSim, []string{"sim/...", "corpus", "internal/..."})},
}

// trustedImports is all that the trusted base takes from outside the standard library.
var trustedImports = map[string][]string{"internal/plaintext": {"golang.org/x/text/encoding/unicode", "golang.org/x/text/transform"}}

var trustedBase = []string{"internal/plaintext", "internal/hashtable", "spec", "device", "device/nvme", "device/adapter", "mediator", "mediator/commitlog", "mediator/driver"}

func mayImport(from, to string) bool {
	if within(from, "cmd/...") {
		return true
	}
	for _, rule := range importRules {
		if within(from, rule.folder) {
			return within(to, rule.may...) || strings.HasPrefix(to, rule.folder+"/internal/")
		}
	}
	for folder, may := range extras {
		if within(from, folder) && within(to, may...) {
			return true
		}
	}
	for i, layer := range simLayers {
		if within(from, layer...) {
			return within(to, belowSim...) || within(to, printing...) || within(to, slices.Concat(simLayers[:i+1]...)...)
		}
	}
	return false
}

func TestImports(t *testing.T) {
	for _, p := range ours(t) {
		for _, path := range slices.Sorted(maps.Keys(p.Imports)) {
			to, isOurs := strings.CutPrefix(path, module)
			if path+"/" == module {
				to, isOurs = ".", true
			}
			host, _, _ := strings.Cut(path, "/")
			switch {
			case isOurs:
				assert.True(t, mayImport(folder(p), to), "%s imports %s", folder(p), to)
			case strings.Contains(host, "."):
				assert.True(t, !within(folder(p), trustedBase...) || slices.Contains(trustedImports[folder(p)], path), "%s is trusted, and imports %s", folder(p), path)
				assert.True(t, folder(p) == "sim/simtest" || !strings.Contains(path, "gopter"), "%s imports gopter", folder(p))
			}
		}
	}
}

func TestImportRulesRefuse(t *testing.T) {
	for _, pair := range [][2]string{
		{"mediator", "sim"}, {"mediator", "device/model"}, {"device/adapter", "internal/choice"}, {"spec", "device/nvme"},
		{"sim/check", "device/nvme"}, {"sim/check/internal/media", "spec"}, {"sim", "sim/shrink"}, {"sim", "mediator/confine/wasm"},
		{"sim", "corpus"}, {"adversary", "mediator"}, {"realhw/vfio", "sim/trace"}, {"newcomer", "spec"}, {"mediator/live", "sim/serve"},
	} {
		assert.False(t, mayImport(pair[0], pair[1]), "%s may import %s", pair[0], pair[1])
	}
}

// fuzzImports are all that a program which fuzzes through simtest takes from outside this module, but for what
// these import in turn. Under go test -fuzz each package adds counters, and every counter slows every run.
var fuzzImports = strings.Fields(`
	bufio bytes cmp compress/gzip context crypto/rand crypto/sha256 embed encoding/binary encoding/csv encoding/hex encoding/json errors
	flag fmt hash hash/crc32 hash/maphash io io/fs iter maps math math/bits math/rand/v2 net/url os path path/filepath
	reflect regexp runtime runtime/debug slices sort strconv strings sync sync/atomic syscall testing time
	unicode unicode/utf16 unicode/utf8 unsafe
	github.com/anishathalye/porcupine github.com/leanovate/gopter golang.org/x/text/encoding/unicode golang.org/x/text/transform`)

// heavy are the folders of ours that such a program does without.
var heavy = []string{"corpus/...", "mediator/confine/artifact", "mediator/confine/process", "mediator/confine/wasm", "realhw/...",
	"sim/campaign", "sim/compare", "sim/explore", "sim/gate/...", "sim/regen/...", "sim/report", "sim/serve", "spec/diff"}

// excess lists the imports that would slow the fuzzing of a package's tests.
func excess(t *testing.T, pattern string) (found []string) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedImports | packages.NeedDeps, Dir: root, Tests: true}, pattern)
	require.NoError(t, err)
	// Go does not instrument what only its own main function imports.
	loaded = slices.DeleteFunc(loaded, func(p *packages.Package) bool { return p.Name == "main" })
	require.NotEmpty(t, loaded)
	packages.Visit(loaded, func(p *packages.Package) bool {
		require.Empty(t, p.Errors)
		for path := range p.Imports {
			if to, isOurs := strings.CutPrefix(path, module); strings.HasPrefix(p.PkgPath, module) &&
				(isOurs && within(to, heavy...) || !isOurs && !slices.Contains(fuzzImports, path)) {
				found = append(found, folder(p)+" imports "+to)
			}
		}
		return true
	}, nil)
	return found
}

func TestTheFuzzTargetAndSimtestStayLean(t *testing.T) {
	assert.Empty(t, excess(t, "./sim/fuzz"))
	assert.Subset(t, excess(t, "./sim"), []string{"sim_test imports github.com/stretchr/testify/require", "sim_test imports corpus"})
}
