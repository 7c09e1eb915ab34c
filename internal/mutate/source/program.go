package source

import (
	"go/ast"
	"go/types"

	"golang.org/x/tools/go/packages"
	"golang.org/x/tools/go/types/typeutil"
)

// program has the functions of all the loaded packages, so that a call can be judged by its callee.
type program struct {
	functions map[*types.Func]*function
}

type function struct {
	body *ast.BlockStmt
	info *types.Info
	// visiting is set while the body is being read, to cut recursion short.
	visiting bool
	// effects is nil until it is wanted.
	effects *effects
}

func newProgram(loaded []*packages.Package) *program {
	p := &program{map[*types.Func]*function{}}
	for _, within := range loaded {
		for _, file := range within.Syntax {
			for _, declaration := range file.Decls {
				if f, ok := declaration.(*ast.FuncDecl); ok && f.Body != nil {
					object, _ := within.TypesInfo.Defs[f.Name].(*types.Func)
					p.functions[object] = &function{body: f.Body, info: within.TypesInfo}
				}
			}
		}
	}
	delete(p.functions, nil)
	return p
}

// calleeOf returns the function or method that is called, or nil if it is a value or is built in.
func calleeOf(info *types.Info, call *ast.CallExpr) *types.Func {
	callee, _ := typeutil.Callee(info, call).(*types.Func)
	if callee == nil {
		return nil
	}
	return callee.Origin()
}

// makesMessage reports whether a call only puts words together for a person.
func makesMessage(info *types.Info, call *ast.CallExpr) bool {
	callee := typeutil.Callee(info, call)
	return callee == types.Universe.Lookup("panic") || callee != nil && callee.Pkg() != nil && callee.Pkg().Path() == "fmt"
}
