package source

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// place is memory that code reads or writes. It stands for more than is really touched: that field
// of every struct, or the elements of every array and slice of that type.
type place struct {
	variable *types.Var
	// elementsOf is a type. index is that of an array's element, or anyIndex.
	elementsOf string
	index      int64
}

const anyIndex = -1

var (
	// outside is the state of the device, the log and the clock.
	outside  = place{elementsOf: "the world outside"}
	anyBytes = place{elementsOf: "uint8", index: anyIndex}
)

func (a place) overlaps(b place) bool {
	return a.variable == b.variable && a.elementsOf == b.elementsOf && (a.index == b.index || min(a.index, b.index) == anyIndex)
}

func (a place) isLocal() bool {
	return a.variable != nil && !a.variable.IsField() && a.variable.Parent() != a.variable.Pkg().Scope()
}

// effects is all that some code may do.
type effects struct {
	reads, writes map[place]bool
	// unknown code may read and write anything.
	unknown bool
	// leaves says that it may return, break, continue or panic.
	leaves bool
}

func (e *effects) changesState() bool { return e.unknown || len(e.writes) > 0 }

// disturbs reports whether running e first may change what the other does, or whether it runs.
func (e *effects) disturbs(other *effects) bool {
	if e.unknown && (other.changesState() || len(other.reads) > 0) || e.changesState() && other.leaves {
		return true
	}
	for written := range e.writes {
		for _, places := range []map[place]bool{other.reads, other.writes} {
			for touched := range places {
				if written.overlaps(touched) {
					return true
				}
			}
		}
	}
	return false
}

// orderMayMatter is false for two statements that change no state, and for two that touch different state.
func (p *program) orderMayMatter(info *types.Info, first, second ast.Stmt) bool {
	a, b := p.effectsOf(info, first), p.effectsOf(info, second)
	return a.disturbs(b) || b.disturbs(a)
}

// effectsOf leaves out the variables that s declares, which no other statement can have used.
func (p *program) effectsOf(info *types.Info, s ast.Stmt) *effects {
	f := effectFinder{effects{reads: map[place]bool{}, writes: map[place]bool{}}, p, info, s}
	ast.Inspect(s, f.visit)
	return &f.effects
}

type effectFinder struct {
	effects
	program *program
	info    *types.Info
	within  ast.Stmt
}

func (f *effectFinder) visit(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.ReturnStmt, *ast.BranchStmt:
		f.leaves = true
	case *ast.AssignStmt:
		for _, target := range node.Lhs {
			f.touch(target, f.writes)
		}
	case *ast.IncDecStmt:
		f.touch(node.X, f.writes)
	case *ast.RangeStmt:
		f.rangeOver(node)
	case *ast.CallExpr:
		f.call(node)
	case *ast.Ident, *ast.SelectorExpr, *ast.IndexExpr, *ast.StarExpr:
		f.touch(node.(ast.Expr), f.reads)
		return false
	case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
		f.unknown = true
	}
	return true
}

func (f *effectFinder) rangeOver(s *ast.RangeStmt) {
	if _, callsFunction := f.info.TypeOf(s.X).Underlying().(*types.Signature); callsFunction || s.Tok == token.ASSIGN {
		f.unknown = true
	}
	f.touchElements(f.info.TypeOf(s.X), f.reads)
}

// touch adds the memory that e names to the set, and counts the way there as read.
func (f *effectFinder) touch(e ast.Expr, set map[place]bool) {
	if e = ast.Unparen(e); f.info.TypeOf(e) == nil || f.info.Types[e].IsType() {
		return
	}
	if at, ok := f.locate(e); ok {
		set[at] = true
	}
	f.touchParts(f.info.TypeOf(e), set)
}

// locate returns the place that e names, if another statement could name it too.
func (f *effectFinder) locate(e ast.Expr) (at place, ok bool) {
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		if variable, ok := f.info.Uses[e].(*types.Var); ok {
			isOwn := !variable.IsField() && f.within.Pos() <= variable.Pos() && variable.Pos() < f.within.End()
			return place{variable: variable.Origin()}, !isOwn
		}
	case *ast.SelectorExpr:
		f.passThrough(e.X)
		return f.locate(e.Sel)
	case *ast.IndexExpr:
		f.passThrough(e.X)
		ast.Inspect(e.Index, f.visit)
		at = place{elementsOf: elementKey(f.info.TypeOf(e)), index: anyIndex}
		// Two slices may overlap at any offset.
		if _, isArray := pointee(f.info.TypeOf(e.X)).Underlying().(*types.Array); isArray && f.info.Types[e.Index].Value != nil {
			at.index, _ = constant.Int64Val(f.info.Types[e.Index].Value)
		}
		return at, true
	case *ast.StarExpr:
		f.passThrough(e.X)
		f.unknown = f.unknown || !hasParts(f.info.TypeOf(e)) // it could point at any variable
	default:
		ast.Inspect(e, f.visit)
	}
	return place{}, false
}

// passThrough reads e on the way to a part of it, and leaves its other parts alone.
func (f *effectFinder) passThrough(e ast.Expr) {
	if at, ok := f.locate(e); ok {
		f.reads[at] = true
	}
}

// touchParts adds the fields or elements of a value that is copied whole.
func (f *effectFinder) touchParts(t types.Type, set map[place]bool) {
	switch t := t.Underlying().(type) {
	case *types.Struct:
		for field := range t.Fields() {
			set[place{variable: field.Origin()}] = true
			f.touchParts(field.Type(), set)
		}
	case *types.Array:
		f.touchElements(t, set)
	}
}

func (f *effectFinder) touchElements(t types.Type, set map[place]bool) {
	if container, ok := pointee(t).Underlying().(interface{ Elem() types.Type }); ok {
		set[place{elementsOf: elementKey(container.Elem()), index: anyIndex}] = true
		f.touchParts(container.Elem(), set)
	}
}

func hasParts(t types.Type) bool {
	switch t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return true
	}
	return false
}

func pointee(t types.Type) types.Type {
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		return pointer.Elem()
	}
	return t
}

func elementKey(t types.Type) string {
	if basic, ok := t.Underlying().(*types.Basic); ok {
		return types.Typ[basic.Kind()].Name() // so that byte is uint8
	}
	return t.Underlying().String()
}

// readOnly are the built-in and standard functions that write nothing, by how their names start.
var readOnly = []string{
	"len", "cap", "min", "max", "new", "make", "panic", "cmp.", "errors.", "math/bits.", "fmt.Errorf", "fmt.Sprint",
	"slices.Index", "slices.Contains", "slices.Clone", "(encoding/binary.littleEndian).Uint",
}

func (f *effectFinder) call(call *ast.CallExpr) {
	callee, name := calleeOf(f.info, call), types.ExprString(call.Fun)
	if callee != nil {
		name = callee.FullName()
	}
	switch isBuiltIn := f.info.Types[call.Fun].IsBuiltin(); {
	case f.info.Types[call.Fun].IsType():
	case callee == nil && !isBuiltIn:
		f.unknown = true
	case f.program.functions[callee] != nil:
		f.include(f.program.functions[callee])
	case slices.ContainsFunc(readOnly, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
		f.leaves = f.leaves || name == "panic"
		f.touchArguments(call, f.reads)
	case isBuiltIn, strings.HasPrefix(name, "slices."), strings.HasPrefix(name, "(encoding/binary."):
		f.touchArguments(call, f.writes)
	case callee.Signature().Recv() != nil && types.IsInterface(callee.Signature().Recv().Type()):
		// The device reaches memory by DMA, and the method may be one of the program's own.
		f.writes[outside], f.writes[anyBytes] = true, true
		f.touchArguments(call, f.writes)
		for method, implementation := range f.program.functions {
			if method.Name() == callee.Name() && types.Identical(method.Type(), callee.Type()) {
				f.include(implementation)
			}
		}
	default:
		f.unknown = true
	}
}

// touchArguments adds what a call's slices and pointers lead to.
func (f *effectFinder) touchArguments(call *ast.CallExpr, set map[place]bool) {
	for _, argument := range call.Args {
		switch t := f.info.TypeOf(argument).Underlying().(type) {
		case *types.Slice, *types.Map:
			f.touchElements(t, set)
		case *types.Pointer:
			f.touchParts(t.Elem(), set)
		case *types.Signature:
			f.unknown = true
		}
	}
}

// include adds what a call of the function does.
func (f *effectFinder) include(callee *function) {
	if callee.visiting {
		f.unknown = true
		return
	}
	if callee.effects == nil {
		callee.visiting = true
		callee.effects = f.program.effectsOf(callee.info, callee.body)
		callee.visiting = false
	}
	f.unknown = f.unknown || callee.effects.unknown
	for _, sets := range [][2]map[place]bool{{callee.effects.reads, f.reads}, {callee.effects.writes, f.writes}} {
		for at := range sets[0] {
			if !at.isLocal() {
				sets[1][at] = true
			}
		}
	}
}
