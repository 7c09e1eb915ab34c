package release

import (
	"archive/zip"
	"errors"
	"fmt"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

const (
	modulePath = "github.com/doorbell/doorbell"
	apiFile    = "api.zip"
)

// loadAPI returns the packages that another module can import, as they are on Linux.
func loadAPI(t *testing.T, root string) (*token.FileSet, []*types.Package) {
	config := &packages.Config{Dir: root, Mode: packages.NeedName, Fset: token.NewFileSet(), Env: append(os.Environ(), "GOOS=linux")}
	all, err := packages.Load(config, "./...")
	require.NoError(t, err)
	var paths []string
	for _, p := range all {
		if p.Name != "main" && !strings.Contains(p.PkgPath+"/", "/internal/") {
			paths = append(paths, p.PkgPath)
		}
	}
	config.Mode |= packages.NeedTypes
	public, err := packages.Load(config, paths...)
	require.NoError(t, err)
	var api []*types.Package
	for _, p := range public {
		require.Empty(t, p.Errors)
		api = append(api, p.Types)
	}
	return config.Fset, api
}

// recordAPI writes each package's export data, under its path.
func recordAPI(t *testing.T, root, folder string) {
	files, api := loadAPI(t, root)
	writeZip(t, filepath.Join(folder, apiFile), func(archive *zip.Writer) {
		for _, p := range api {
			entry, err := archive.Create(p.Path())
			require.NoError(t, err)
			require.NoError(t, gcexportdata.Write(entry, files, p))
		}
	})
}

func recordedAPI(t *testing.T, folder string) (api []*types.Package) {
	archive, err := zip.OpenReader(filepath.Join(folder, apiFile))
	require.NoError(t, err)
	defer archive.Close()
	imports := map[string]*types.Package{}
	for _, entry := range archive.File {
		data, err := entry.Open()
		require.NoError(t, err)
		p, err := gcexportdata.Read(data, token.NewFileSet(), imports, entry.Name)
		require.NoError(t, errors.Join(err, data.Close()))
		api = append(api, p)
	}
	return api
}

// apiBreaks adds to what apidiff finds the JSON keys of exported structs, which it does not look at.
func apiBreaks(released, current []*types.Package) (breaks []string) {
	report := apidiff.ModuleChanges(&apidiff.Module{Path: modulePath, Packages: released}, &apidiff.Module{Path: modulePath, Packages: current})
	for _, change := range report.Changes {
		if !change.Compatible {
			breaks = append(breaks, "api "+change.Message)
		}
	}
	return append(breaks, missing(fieldKeys(released), fieldKeys(current))...)
}

func fieldKeys(api []*types.Package) (facts []string) {
	for _, p := range api {
		for _, name := range p.Scope().Names() {
			fields, isStruct := p.Scope().Lookup(name).Type().Underlying().(*types.Struct)
			for i := 0; isStruct && token.IsExported(name) && i < fields.NumFields(); i++ {
				if key, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ","); key != "" && key != "-" {
					field := fmt.Sprintf("field %s.%s.%s", p.Name(), name, fields.Field(i).Name())
					if facts = append(facts, field+" has the key "+key); !strings.Contains(options, "omit") {
						facts = append(facts, field+" is always printed")
					}
				}
			}
		}
	}
	return facts
}
