package house

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"

	"github.com/doorbell/doorbell/internal/testenv"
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
	p := &packages.Package{Fset: token.NewFileSet(), TypesInfo: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}}
	file, err := parser.ParseFile(p.Fset, "bad.go", source, 0)
	require.NoError(t, err)
	p.Syntax = []*ast.File{file}
	_, err = (&types.Config{Importer: testenv.Importer(p.Fset)}).Check("bad", p.Fset, p.Syntax, p.TypesInfo)
	require.NoError(t, err)

	assert.Equal(t, []string{
		"bad.go: map order", "bad.go: goroutine order", "bad.go: the wall clock", "bad.go: global randomness", "bad.go: map order",
	}, nondeterminism(p))
}
