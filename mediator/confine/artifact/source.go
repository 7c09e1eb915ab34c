package artifact

import (
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// forbiddenDirectives would have the tools name, or look for, a file that we did not copy.
var forbiddenDirectives = []struct{ prefix, why string }{
	{"//line ", "a line directive makes the tools name another file"},
	{"/*line ", "a line directive makes the tools name another file"},
	{"//go:embed", "go:embed finds nothing, since only Go files are copied; put the data in a constant"},
	{"//go:cgo_", "cgo is off"},
}

// checkSource refuses source that must not reach the compiler. It reports whether the package is
// main. If not, it is a library with a function New.
func checkSource(files map[string][]byte) (isCommand bool, err error) {
	hasNew := false
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := checkDirectives(name, files[name]); err != nil {
			return false, err
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, name, files[name], parser.SkipObjectResolution)
		if err != nil {
			var all strings.Builder
			scanner.PrintError(&all, err)
			return false, buildError("%s", all.String())
		}
		for _, spec := range file.Imports {
			if path, _ := strconv.Unquote(spec.Path.Value); !mayImport(path) {
				return false, buildError("%s: import %q: a driver is one package, without cgo, and may import only the standard library and, of %s, %s",
					positions.Position(spec.Pos()), path, helperModule, strings.Join(helperPackages, ", "))
			}
		}
		isCommand = isCommand || file.Name.Name == "main"
		hasNew = hasNew || slices.ContainsFunc(file.Decls, declaresNew)
	}
	if !isCommand && !hasNew {
		return false, buildError("the package must be main and call guest.Serve, or else have func New() driver.Driver")
	}
	return isCommand, nil
}

// checkDirectives must run before the parser, whose own error messages obey line directives.
func checkDirectives(name string, content []byte) error {
	file := token.NewFileSet().AddFile(name, -1, len(content))
	var tokens scanner.Scanner
	tokens.Init(file, content, nil, scanner.ScanComments)
	for {
		at, kind, text := tokens.Scan()
		if kind == token.EOF {
			return nil
		}
		for _, directive := range forbiddenDirectives {
			// A comment that merely starts with the word "line" has no colon and number.
			if kind == token.COMMENT && strings.HasPrefix(text, directive.prefix) && strings.Contains(text, ":") {
				return buildError("%s: %s", file.PositionFor(at, false), directive.why)
			}
		}
	}
}

func mayImport(path string) bool {
	if inHelper, ok := strings.CutPrefix(path, helperModule+"/"); ok {
		return slices.Contains(helperPackages, inHelper)
	}
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(path, ".") && !slices.Contains([]string{"", "C", "cmd"}, first)
}

func declaresNew(declaration ast.Decl) bool {
	function, ok := declaration.(*ast.FuncDecl)
	return ok && function.Recv == nil && function.Name.Name == "New"
}
