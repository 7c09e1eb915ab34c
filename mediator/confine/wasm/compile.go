package wasm

import (
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// engine is wazero's runtime, with the cache that owns its compiled code.
type engine struct {
	wazero.Runtime
	cache wazero.CompilationCache
}

func (r *engine) Close(ctx context.Context) error {
	return errors.Join(r.Runtime.Close(ctx), r.cache.Close(ctx))
}

// compile validates a module and compiles it, through the files in dir if that is not empty.
func compile(binary []byte, dir string) (_ *engine, compiled wazero.CompiledModule, err error) {
	ctx := context.Background()
	r := &engine{cache: wazero.NewCompilationCache()}
	if dir != "" {
		if r.cache, err = wazero.NewCompilationCacheWithDir(dir); err != nil {
			return nil, nil, err
		}
	}
	r.Runtime = wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().
		WithCoreFeatures(api.CoreFeaturesV2.SetEnabled(api.CoreFeatureSIMD, false)).
		WithDebugInfoEnabled(false).
		WithCompilationCache(r.cache))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler gave up: %v", cause)
		}
		if err != nil {
			_ = r.Close(ctx)
		}
	}()
	compiled, err = r.CompileModule(ctx, binary)
	return r, compiled, err
}
