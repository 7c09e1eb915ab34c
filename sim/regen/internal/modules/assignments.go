package modules

import (
	"go/ast"
	"go/types"
	"slices"
)

// assignments visits the values in a file that are assigned, converted, passed, returned or put in a
// literal, each with the type that it takes on, which may be nil. The type checker does not record these.
func assignments(info *types.Info, file *ast.File, visit func(to types.Type, value ast.Expr)) {
	ast.PreorderStack(file, nil, func(node ast.Node, parents []ast.Node) bool {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for i := range node.Rhs {
				if len(node.Lhs) == len(node.Rhs) {
					visit(info.TypeOf(node.Lhs[i]), node.Rhs[i])
				}
			}
		case *ast.ValueSpec:
			for _, value := range node.Values {
				if node.Type != nil && len(node.Names) == len(node.Values) {
					visit(info.TypeOf(node.Type), value)
				}
			}
		case *ast.CallExpr:
			for i, argument := range node.Args {
				visit(parameterType(info, node, i), argument)
			}
		case *ast.ReturnStmt:
			if results := enclosingResults(info, parents); results.Len() == len(node.Results) {
				for i, value := range node.Results {
					visit(results.At(i).Type(), value)
				}
			}
		case *ast.CompositeLit:
			for i := range node.Elts {
				visit(element(info, node, i))
			}
		}
		return true
	})
}

func parameterType(info *types.Info, call *ast.CallExpr, i int) types.Type {
	called := info.Types[call.Fun]
	if called.IsType() {
		return called.Type
	}
	signature, ok := called.Type.Underlying().(*types.Signature)
	if !ok || signature.Params().Len() == 0 {
		return nil
	}
	last := signature.Params().Len() - 1
	parameter := signature.Params().At(min(i, last)).Type()
	if each, ok := parameter.(*types.Slice); ok && signature.Variadic() && i >= last && !call.Ellipsis.IsValid() {
		return each.Elem()
	}
	return parameter
}

func enclosingResults(info *types.Info, parents []ast.Node) *types.Tuple {
	for _, parent := range slices.Backward(parents) {
		switch parent := parent.(type) {
		case *ast.FuncLit:
			return info.TypeOf(parent).(*types.Signature).Results()
		case *ast.FuncDecl:
			return info.TypeOf(parent.Name).(*types.Signature).Results()
		}
	}
	return nil
}

func element(info *types.Info, literal *ast.CompositeLit, i int) (to types.Type, value ast.Expr) {
	value = literal.Elts[i]
	pair, hasKey := value.(*ast.KeyValueExpr)
	if hasKey {
		value = pair.Value
	}
	whole := info.TypeOf(literal)
	if fields := structOf(whole); fields != nil && hasKey {
		return info.TypeOf(pair.Key), value
	} else if fields != nil {
		return fields.Field(i).Type(), value
	} else if container, ok := whole.Underlying().(interface{ Elem() types.Type }); ok {
		return container.Elem(), value
	}
	return nil, value
}
