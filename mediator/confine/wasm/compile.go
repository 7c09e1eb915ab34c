package wasm

import (
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// engine is wazero's runtime, with one compiled module and the cache that owns its code.
type engine struct {
	wazero.Runtime
	compiled wazero.CompiledModule
	cache    wazero.CompilationCache
}

func (r *engine) Close(ctx context.Context) error {
	return errors.Join(r.Runtime.Close(ctx), r.cache.Close(ctx))
}

// compileInTime stops waiting for the compiler when the context ends or the timeout passes. It
// does not give wazero the context, since wazero would then compile in goroutines of its own,
// where a panic would end the program.
func compileInTime(ctx context.Context, binary []byte, config Config) (*engine, error) {
	ctx, stop := context.WithTimeoutCause(ctx, config.CompileTimeout,
		fmt.Errorf("the module took more than %v to compile; split its long functions", config.CompileTimeout))
	defer stop()
	var r *engine
	ended := make(chan error)
	go func() {
		var err error
		r, err = compileCached(binary, config.CacheDir)
		select {
		case ended <- err:
		case <-ctx.Done():
			if err == nil {
				_ = r.Close(context.Background())
			}
		}
	}()
	select {
	case err := <-ended:
		if err != nil {
			return nil, fmt.Errorf("the module is invalid: %w", err)
		}
		return r, nil
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, ctx.Err() // whatever its cause, as a build does
		}
		return nil, context.Cause(ctx)
	}
}

// compile validates a module and compiles it, through the files in dir if that is not empty.
func compile(binary []byte, dir string) (_ *engine, err error) {
	ctx := context.Background()
	r := &engine{cache: wazero.NewCompilationCache()}
	if dir != "" {
		if r.cache, err = wazero.NewCompilationCacheWithDir(dir); err != nil {
			return nil, err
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
	r.compiled, err = r.CompileModule(ctx, binary)
	return r, err
}
