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

// compileInTime stops waiting for the compiler when the context ends or the timeout passes. It
// does not give wazero the context, since wazero would then compile in goroutines of its own,
// where a panic would end the program.
func compileInTime(ctx context.Context, binary []byte, config Config) (*engine, wazero.CompiledModule, error) {
	ctx, stop := context.WithTimeoutCause(ctx, config.CompileTimeout,
		fmt.Errorf("the module took more than %v to compile; split its long functions", config.CompileTimeout))
	defer stop()
	var (
		r        *engine
		compiled wazero.CompiledModule
		ended    = make(chan error)
	)
	go func() {
		var err error
		r, compiled, err = compileCached(binary, config.CacheDir)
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
			return nil, nil, fmt.Errorf("the module is invalid: %w", err)
		}
		return r, compiled, nil
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, nil, ctx.Err() // whatever its cause, as a build does
		}
		return nil, nil, context.Cause(ctx)
	}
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
