package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
)

var orderings = map[token.Token]struct{ shifted, toggle string }{
	token.LSS: {"<=", "Less"},
	token.LEQ: {"<", "AtMost"},
	token.GTR: {">=", "Greater"},
	token.GEQ: {">", "AtLeast"},
}

func (d *deriver) bound(e *ast.BinaryExpr) {
	subject := d.textOf(e)
	switch ordering, orders := orderings[e.Op]; {
	case orders:
		toggled := append(d.around(e, d.toggle(ordering.toggle)+", ", ")"), d.operator(e, ","))
		d.add(Shift, subject, e, []edit{d.operator(e, ordering.shifted)}, toggled)
	case e.Op == token.EQL && !d.isConstant(e.Y) && d.within.TypesInfo.TypeOf(e.Y) == types.Typ[types.Int]:
		// A counter that has reached its limit.
		d.shift(Shift, subject, e.Y, 1)
	case e.Op == token.ADD && d.textOf(e.Y) == "1":
		d.shift(Shift, subject, e, -1)
	case e.Op == token.SUB && d.textOf(e.Y) == "1":
		d.shift(Shift, subject, e, 1)
	}
}

func (d *deriver) shift(rule, subject string, e ast.Expr, by int) {
	d.add(rule, subject, e, d.around(e, "(", fmt.Sprintf(" %+d)", by)), d.around(e, fmt.Sprintf("%s, %d, ", d.toggle("Shift"), by), ")"))
}

func (d *deriver) isInteger(e ast.Expr) bool {
	basic, ok := d.within.TypesInfo.TypeOf(e).Underlying().(*types.Basic)
	return ok && basic.Info()&types.IsInteger != 0
}

func (d *deriver) clip(call *ast.CallExpr) {
	function := map[string]string{"min": "Min", "max": "Max"}[d.textOf(call.Fun)]
	if function == "" || len(call.Args) != 2 {
		return
	}
	// One call of the switch serves both mutants.
	toggled := []edit{d.replace(call.Pos(), call.Lparen+1, d.toggle(function)+", ")}
	for i, dropped := range call.Args {
		d.add(Unclip, d.textOf(dropped), call, d.instead(dropped, d.textOf(call.Args[1-i])), toggled)
		toggled = nil
	}
}
