// Package house holds the project's own rules, as tests.
package house

import (
	"go/ast"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/tools/go/packages"
)

const (
	module   = "github.com/doorbell/doorbell/"
	root     = "../.."
	loadMode = packages.NeedName | packages.NeedImports | packages.NeedSyntax | packages.NeedTypes | packages.NeedTypesInfo
)

var loadOnce = sync.OnceValues(func() ([]*packages.Package, error) {
	return packages.Load(&packages.Config{Mode: loadMode, Dir: root}, "./...")
})

// ours returns the project's packages, without their tests.
func ours(t *testing.T) []*packages.Package {
	loaded, err := loadOnce()
	require.NoError(t, err)
	require.Greater(t, len(loaded), 20)
	for _, p := range loaded {
		require.Empty(t, p.Errors)
	}
	return loaded
}

func folder(p *packages.Package) string { return strings.TrimPrefix(p.PkgPath, module) }

// within reports whether a folder is one of the named ones, or lies in an internal folder of one.
// A name that ends in "/..." takes in all below it.
func within(folder string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		if tree, ok := strings.CutSuffix(name, "/..."); ok {
			return folder == tree || strings.HasPrefix(folder, tree+"/")
		}
		return folder == name || name != "sim" && name != "device" && strings.HasPrefix(folder, name+"/internal/")
	})
}

func TestTopLevelFolders(t *testing.T) {
	allowed := []string{"adversary", "cmd", "corpus", "device", "docs", "internal", "mediator", "realhw", "sim", "spec", "doorbell-out"}
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			assert.Contains(t, allowed, entry.Name())
		}
	}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Name() == "go.mod" {
			assert.Equal(t, filepath.Join(root, "go.mod"), path, "a nested module")
		}
		return err
	}))
}

// inspect visits every node of a package.
func inspect(p *packages.Package, visit func(ast.Node)) {
	for _, file := range p.Syntax {
		ast.Inspect(file, func(node ast.Node) bool {
			visit(node)
			return true
		})
	}
}

// packageFunction returns "time.Now" for a use of that function, and "" for anything else.
func packageFunction(info *types.Info, node ast.Node) string {
	name, ok := node.(*ast.Ident)
	if !ok {
		return ""
	}
	function, ok := info.Uses[name].(*types.Func)
	if !ok || function.Pkg() == nil || function.Signature().Recv() != nil {
		return ""
	}
	return function.Pkg().Path() + "." + function.Name()
}
