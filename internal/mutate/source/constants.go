package source

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// constant changes a literal, a use of a named constant, or a whole expression of them.
func (d *deriver) constant(e ast.Expr, parent ast.Node) {
	value := d.within.TypesInfo.Types[e]
	subject := d.textOf(e) + "@" + d.textOf(parent)
	switch {
	case !d.isChangeable(e, parent):
	case value.Value.Kind() == constant.Bool:
		d.add(Flip, subject, e, d.around(e, "(!(", "))"), d.around(e, "("+d.toggle("On")+") != (", "))"))
	case d.isInteger(e):
		up, down := int64(1), int64(-1)
		// A nanosecond more or less is no mistake that anyone makes.
		if n, _ := constant.Int64Val(value.Value); value.Type.String() == "time.Duration" && n > 1 {
			up, down = n, -n/2
		}
		d.changeBy(Raise, up, subject, e, parent)
		d.changeBy(Lower, down, subject, e, parent)
	}
}

func (d *deriver) changeBy(rule string, by int64, subject string, e ast.Expr, parent ast.Node) {
	value := d.within.TypesInfo.Types[e]
	changed := constant.BinaryOp(constant.ToInt(value.Value), token.ADD, constant.MakeInt64(by))
	if !d.holds(value.Type, changed) || d.isShift(e, parent, by) {
		return
	}
	switch parent.(type) {
	case *ast.IndexExpr, *ast.SliceExpr:
		if constant.Sign(changed) < 0 {
			return
		}
	}
	if typeArgument, ok := d.typeArgumentFor(e); ok {
		toggled := fmt.Sprintf("%s, %d, ", d.toggle("Shift"+typeArgument), by)
		d.add(rule, subject, e, d.around(e, "((", fmt.Sprintf(") %+d)", by)), d.around(e, toggled, ")"))
	}
}

// isChangeable is false where Go demands a constant, and where the value is of no account.
func (d *deriver) isChangeable(e ast.Expr, parent ast.Node) bool {
	switch parent := parent.(type) {
	case *ast.ArrayType, *ast.CaseClause: // a case has a rule of its own
		return false
	case *ast.KeyValueExpr:
		return e != parent.Key
	case *ast.CallExpr:
		isCapacity := d.textOf(parent.Fun) == "make" && slices.Index(parent.Args, e) == 2
		return !isCapacity
	case *ast.ReturnStmt:
		// Such as the 0 of "return 0, false" and of "return 0, err" is a placeholder.
		last := parent.Results[len(parent.Results)-1]
		failed := d.textOf(last) == "false" || d.within.TypesInfo.TypeOf(last).String() == "error"
		return e == last || !failed || d.textOf(e) != "0" && d.textOf(e) != "false"
	}
	return true
}

// isShift reports whether the rule Shift makes this very change.
func (d *deriver) isShift(e ast.Expr, parent ast.Node, by int64) bool {
	operation, ok := parent.(*ast.BinaryExpr)
	if !ok || operation.Y != e {
		return false
	}
	switch operation.Op {
	case token.LSS, token.GEQ:
		return by == 1
	case token.LEQ, token.GTR:
		return by == -1
	case token.ADD, token.SUB:
		return by == -1 && d.textOf(e) == "1"
	}
	return false
}

// holds reports whether an integer type has the value.
func (d *deriver) holds(t types.Type, value constant.Value) bool {
	bits := 8 * int(d.within.TypesSizes.Sizeof(types.Default(t)))
	if isSigned(t) {
		return constant.BitLen(value) < bits
	}
	return constant.Sign(value) >= 0 && constant.BitLen(value) <= bits
}

// typeArgumentFor returns such as "[uint16]" for an untyped constant, which the switch would
// otherwise make an int. It is false if the file cannot name the type.
func (d *deriver) typeArgumentFor(e ast.Expr) (argument string, ok bool) {
	alone, err := types.Eval(d.within.Fset, d.within.Types, e.Pos(), d.textOf(e))
	wanted := types.Default(d.within.TypesInfo.TypeOf(e))
	if err != nil || types.Identical(types.Default(alone.Type), wanted) {
		return "", err == nil
	}
	name := wanted.String()
	if named, isNamed := wanted.(interface{ Obj() *types.TypeName }); isNamed {
		switch object, home := named.Obj(), named.Obj().Pkg(); {
		case home == d.within.Types && object.Parent() == home.Scope():
			name = object.Name()
		case object.Exported() && (d.within.Imports[home.Path()] != nil || !strings.Contains(home.Path(), "/internal/")):
			name = d.importFor(home.Path()) + "." + object.Name()
		default:
			return "", false
		}
	}
	return "[" + d.aliasFor(name) + "]", true
}

// importFor adds an import to the toggled file, under a name that nothing there can hide.
func (d *deriver) importFor(path string) string {
	if !slices.Contains(d.addedImports, path) {
		d.addedImports = append(d.addedImports, path)
	}
	return fmt.Sprint("toggledImport", slices.Index(d.addedImports, path))
}

// aliasFor adds an alias of a type to the toggled file, since a variable may hide the type's name.
func (d *deriver) aliasFor(typeName string) string {
	alias := fmt.Sprint("toggledType", len(d.mutants)+1)
	d.addedDeclarations += fmt.Sprintf("type %s = %s; ", alias, typeName)
	return alias
}
