package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

var narrowings = []struct {
	rule string
	bits int
}{{Narrow32, 32}, {Narrow16, 16}, {Narrow8, 8}}

// widthsFor lists the narrowings that could change a value of e's type that is at most the given
// one. Only a counter, or what fits in 16 bits, would be mistaken for a byte.
func (d *deriver) widthsFor(e ast.Expr, most uint64, isCounter bool) (rules []string, lostBits []int) {
	t := d.within.TypesInfo.TypeOf(e)
	for _, n := range narrowings {
		fits := uint64(1)<<n.bits - 1
		if isSigned(t) {
			fits >>= 1
		}
		if n.bits < portableBits(t) && most > fits && (n.bits > 8 || isCounter || most < 1<<16) {
			rules, lostBits = append(rules, n.rule), append(lostBits, 8*int(d.within.TypesSizes.Sizeof(t))-n.bits)
		}
	}
	return rules, lostBits
}

// narrow passes the values, which have one type, through each narrower integer. Shifting left and
// back does what a conversion there and back would, and needs no name for the type.
func (d *deriver) narrow(subject string, node ast.Node, values ...ast.Expr) {
	values = slices.DeleteFunc(values, d.isConstant)
	if len(values) == 0 || !d.isInteger(values[0]) || slices.ContainsFunc(values, d.takesTypeFromContext) {
		return
	}
	if len(values) == 1 {
		// A conversion that is stored would give the same mutant twice.
		value := ast.Unparen(values[0])
		if d.narrowed[value] {
			return
		}
		d.narrowed[value] = true
	}
	var most uint64
	for _, value := range values {
		most = max(most, d.program.upperBound(d.within.TypesInfo, value))
	}
	rules, lostBits := d.widthsFor(values[0], most, false)
	for i, rule := range rules {
		var alone, toggled []edit
		for _, value := range values {
			alone = append(alone, d.around(value, "((", fmt.Sprintf(") << %d >> %[1]d)", lostBits[i]))...)
			toggled = append(toggled, d.around(value, fmt.Sprintf("%s, %d, ", d.toggle("Narrow"), lostBits[i]), ")")...)
		}
		d.add(rule, subject, node, alone, toggled)
	}
}

// takesTypeFromContext is true of such as 1<<n, which would become an int as the switch's argument.
func (d *deriver) takesTypeFromContext(e ast.Expr) bool {
	switch e := ast.Unparen(e).(type) {
	case *ast.UnaryExpr:
		return d.takesTypeFromContext(e.X)
	case *ast.BinaryExpr:
		return d.takesTypeFromContext(e.X) && (e.Op == token.SHL || e.Op == token.SHR || d.takesTypeFromContext(e.Y))
	}
	return d.isConstant(e)
}

func (d *deriver) narrowConversion(call *ast.CallExpr) {
	if d.within.TypesInfo.Types[call.Fun].IsType() && d.isInteger(call.Args[0]) {
		d.narrow(d.textOf(call), call, call)
	}
}

func (d *deriver) narrowComparison(e *ast.BinaryExpr) {
	// Nobody converts a length in order to ask whether it is zero.
	if call, ok := e.X.(*ast.CallExpr); ok && d.textOf(call.Fun) == "len" && d.textOf(e.Y) == "0" {
		return
	}
	if e.Op.Precedence() == token.EQL.Precedence() && d.isInteger(e.X) && d.isInteger(e.Y) {
		d.narrow(d.textOf(e), e, e.X, e.Y)
	}
}

// narrowAssignment takes what is stored in a field or an element.
func (d *deriver) narrowAssignment(s *ast.AssignStmt) {
	switch {
	case s.Tok == token.DEFINE || len(s.Lhs) != len(s.Rhs):
	case s.Tok != token.ASSIGN:
		d.narrowUpdate(s, s.Lhs[0])
	default:
		for i, target := range s.Lhs {
			if _, isVariable := target.(*ast.Ident); !isVariable {
				d.narrow(d.textOf(target)+"="+d.textOf(s.Rhs[i]), s, s.Rhs[i])
			}
		}
	}
}

func (d *deriver) narrowFields(literal *ast.CompositeLit) {
	for _, element := range literal.Elts {
		value := element
		if field, ok := element.(*ast.KeyValueExpr); ok {
			value = field.Value
		}
		d.narrow(d.textOf(element), element, value)
	}
}

// narrowUpdate narrows a field or an element after such as x.count++ or x.sum += n.
func (d *deriver) narrowUpdate(s ast.Stmt, target ast.Expr) {
	if _, isVariable := target.(*ast.Ident); isVariable || !d.isInteger(target) || d.mayHaveEffects(target) {
		return
	}
	_, isCounter := s.(*ast.IncDecStmt)
	rules, lostBits := d.widthsFor(target, d.program.upperBound(d.within.TypesInfo, target), isCounter)
	for i, rule := range rules {
		// A function literal can stand wherever the statement did, as in an if's header.
		then := func(narrowed string) []edit {
			return d.around(s, "func() { ", fmt.Sprintf("; %s = %s }()", d.textOf(target), narrowed))
		}
		d.add(rule, d.textOf(s), s,
			then(fmt.Sprintf("%s << %d >> %[2]d", d.textOf(target), lostBits[i])),
			then(fmt.Sprintf("%s, %d, %s)", d.toggle("Narrow"), lostBits[i], d.textOf(target))))
	}
}

func isSigned(t types.Type) bool { return t.Underlying().(*types.Basic).Info()&types.IsUnsigned == 0 }

// portableBits is the width of an integer type. An int counts as 32 bits, since Go promises no more.
func portableBits(t types.Type) int { return 8 * int(types.SizesFor("gc", "386").Sizeof(t)) }
