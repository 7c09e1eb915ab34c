package house

import (
	"go/ast"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

// inARun is all the code that a simulated run executes.
var inARun = slices.Concat(belowSim, slices.Concat(simLayers[:4]...))

var wallClock = []string{"time.Now", "time.Since", "time.Until", "time.Sleep", "time.After", "time.AfterFunc", "time.NewTimer", "time.NewTicker", "time.Tick"}

// nondeterminism lists where a package's behaviour could differ from one run to the next.
func nondeterminism(p *packages.Package) (found []string) {
	sorted := map[ast.Node]bool{}
	inspect(p, func(node ast.Node) {
		cause := ""
		function := packageFunction(p.TypesInfo, node)
		switch node := node.(type) {
		case *ast.GoStmt, *ast.SelectStmt:
			cause = "goroutine order"
		case *ast.RangeStmt:
			if _, isMap := p.TypesInfo.TypeOf(node.X).Underlying().(*types.Map); isMap {
				cause = "map order"
			}
		case *ast.CallExpr:
			if outer, ok := node.Fun.(*ast.SelectorExpr); ok && strings.HasPrefix(packageFunction(p.TypesInfo, outer.Sel), "slices.Sorted") {
				ast.Inspect(node.Args[0], func(inner ast.Node) bool { sorted[inner] = true; return true })
			}
		}
		switch {
		case slices.Contains(wallClock, function):
			cause = "the wall clock"
		case strings.Contains(function, "/rand") && !strings.Contains(function, ".New"):
			cause = "global randomness"
		case slices.Contains([]string{"maps.Keys", "maps.Values", "maps.All"}, function) && !sorted[node]:
			cause = "map order"
		}
		if cause != "" {
			found = append(found, filepath.Base(p.Fset.Position(node.Pos()).Filename)+": "+cause)
		}
	})
	return slices.Compact(found)
}

func TestRunsAreDeterministic(t *testing.T) {
	for _, p := range ours(t) {
		switch {
		case folder(p) == "device":
			// The system's clock is for hardware. The simulator passes in its own.
			assert.Equal(t, []string{"clock.go: the wall clock"}, nondeterminism(p))
		case folder(p) == "sim/internal/lockprobe":
			// Only a second goroutine can show that a call waits for a lock. The probe's answer is the same in any order.
			assert.Equal(t, []string{"lockprobe.go: goroutine order"}, nondeterminism(p))
		case folder(p) == "device/image":
			// It works on a real file in real time, and no run uses it.
		case within(folder(p), inARun...):
			assert.Empty(t, nondeterminism(p), folder(p))
		}
	}
}

func TestNondeterminismIsNoticed(t *testing.T) {
	const source = `package bad
		import ("maps"; "math/rand/v2"; "slices"; "time")
		func f(m map[int]int) {
			for range m {}
			go f(m)
			_ = time.Now()
			_ = slices.Sorted(maps.Keys(m))
			_ = rand.IntN(2)
			_ = slices.Collect(maps.Keys(m))
		}`
	path, err := filepath.Abs("bad/bad.go")
	require.NoError(t, err)
	loaded, err := packages.Load(&packages.Config{Mode: loadMode, Overlay: map[string][]byte{path: []byte(source)}}, "./bad")
	require.NoError(t, err)
	require.Empty(t, loaded[0].Errors)

	assert.Equal(t, []string{
		"bad.go: map order", "bad.go: goroutine order", "bad.go: the wall clock", "bad.go: global randomness", "bad.go: map order",
	}, nondeterminism(loaded[0]))
}
