package source

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"math"
	"math/bits"
)

// unbounded is the upper bound of a value that may be anything, or negative.
const unbounded = math.MaxUint64

// upperBound returns a number that an integer expression never exceeds, going by types, masks,
// shifts and what functions return.
func (p *program) upperBound(info *types.Info, e ast.Expr) uint64 {
	e = ast.Unparen(e)
	if value := info.Types[e].Value; value != nil {
		if n, exact := constant.Uint64Val(constant.ToInt(value)); exact {
			return n
		}
		return unbounded
	}
	basic, ok := info.TypeOf(e).Underlying().(*types.Basic)
	if !ok || basic.Info()&types.IsInteger == 0 {
		return unbounded
	}
	most := uint64(unbounded)
	switch e := e.(type) {
	case *ast.BinaryExpr:
		most = p.operationBound(info, e)
	case *ast.CallExpr:
		most = p.callBound(info, e)
	}
	largest := uint64(unbounded) >> (64 - 8*types.SizesFor("gc", "amd64").Sizeof(basic))
	if !isSigned(basic) {
		return min(most, largest)
	}
	if most > largest>>1 {
		return unbounded
	}
	return most
}

func (p *program) operationBound(info *types.Info, e *ast.BinaryExpr) uint64 {
	x, y := p.upperBound(info, e.X), p.upperBound(info, e.Y)
	mayBeNegative := x == unbounded && isSigned(info.TypeOf(e))
	yIsConstant := info.Types[e.Y].Value != nil
	switch {
	case e.Op == token.AND:
		return min(x, y)
	case mayBeNegative:
	case e.Op == token.AND_NOT, e.Op == token.SHR && !yIsConstant:
		return x
	case e.Op == token.SHR:
		return x >> y
	case y == unbounded:
	case e.Op == token.QUO && yIsConstant:
		return x / y
	case e.Op == token.REM:
		return min(x, y-1)
	case e.Op == token.OR, e.Op == token.XOR:
		return 1<<bits.Len64(x|y) - 1
	case e.Op == token.ADD && x+y >= x:
		return x + y
	case e.Op == token.MUL && bits.Len64(x)+bits.Len64(y) <= 64:
		return x * y
	case e.Op == token.SHL && y <= uint64(bits.LeadingZeros64(x)):
		return x << y
	}
	return unbounded
}

func (p *program) callBound(info *types.Info, call *ast.CallExpr) uint64 {
	if info.Types[call.Fun].IsType() {
		return p.upperBound(info, call.Args[0])
	}
	switch isBuiltIn, name := info.Types[call.Fun].IsBuiltin(), types.ExprString(call.Fun); {
	case isBuiltIn && name == "len":
		return math.MaxInt32 // as with any int
	case isBuiltIn && name == "min" && !isSigned(info.TypeOf(call)):
		most := uint64(unbounded)
		for _, argument := range call.Args {
			most = min(most, p.upperBound(info, argument))
		}
		return most
	}
	f := p.functions[calleeOf(info, call)]
	if f == nil || f.visiting {
		return unbounded
	}
	f.visiting = true
	defer func() { f.visiting = false }()
	var most uint64
	for node := range ast.Preorder(f.body) {
		if s, ok := node.(*ast.ReturnStmt); ok {
			if len(s.Results) != 1 {
				return unbounded
			}
			most = max(most, p.upperBound(f.info, s.Results[0]))
		}
	}
	return most
}
