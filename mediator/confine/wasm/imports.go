package wasm

import (
	"context"
	"fmt"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/internal/link"
	"github.com/doorbell/doorbell/mediator/confine/wasm/internal/meter"
)

// hostFunction is a function that a module may import. If it has no body, calling it fails the
// driver as an escape.
type hostFunction struct {
	signature meter.Signature
	body      func(in *instance, args []uint64) errno
}

// hostModules has all of WASI preview 1, so that any language's runtime links.
// None of it reaches the operating system.
var hostModules = map[string]map[string]hostFunction{
	"doorbell": {"yield": {"i:", (*instance).yield}},
	"wasi_snapshot_preview1": {
		"args_get":            {"ii:i", returns(success)},
		"args_sizes_get":      {"ii:i", (*instance).emptyList},
		"environ_get":         {"ii:i", returns(success)},
		"environ_sizes_get":   {"ii:i", (*instance).emptyList},
		"clock_res_get":       {"ii:i", (*instance).clockResolution},
		"clock_time_get":      {"iIi:i", (*instance).clockTime},
		"poll_oneoff":         {"iiii:i", (*instance).poll},
		"sched_yield":         {":i", returns(success)},
		"random_get":          {"ii:i", (*instance).random},
		"proc_exit":           {"i:", (*instance).exit},
		"fd_write":            {"iiii:i", (*instance).write},
		"fd_fdstat_get":       {"ii:i", (*instance).describe},
		"fd_prestat_get":      {"ii:i", (*instance).describeRoot},
		"fd_prestat_dir_name": {"iii:i", (*instance).nameRoot},

		"fd_advise":             {"iIIi:i", returns(badDescriptor)},
		"fd_allocate":           {"iII:i", returns(badDescriptor)},
		"fd_close":              {"i:i", returns(badDescriptor)},
		"fd_datasync":           {"i:i", returns(badDescriptor)},
		"fd_fdstat_set_flags":   {"ii:i", returns(badDescriptor)},
		"fd_fdstat_set_rights":  {"iII:i", returns(badDescriptor)},
		"fd_filestat_get":       {"ii:i", returns(badDescriptor)},
		"fd_filestat_set_size":  {"iI:i", returns(badDescriptor)},
		"fd_filestat_set_times": {"iIIi:i", returns(badDescriptor)},
		"fd_pread":              {"iiiIi:i", returns(badDescriptor)},
		"fd_pwrite":             {"iiiIi:i", returns(badDescriptor)},
		"fd_read":               {"iiii:i", returns(badDescriptor)},
		"fd_renumber":           {"ii:i", returns(badDescriptor)},
		"fd_seek":               {"iIii:i", returns(badDescriptor)},
		"fd_sync":               {"i:i", returns(badDescriptor)},
		"fd_tell":               {"ii:i", returns(badDescriptor)},

		"fd_readdir":              {signature: "iiiIi:i"},
		"path_create_directory":   {signature: "iii:i"},
		"path_filestat_get":       {signature: "iiiii:i"},
		"path_filestat_set_times": {signature: "iiiiIIi:i"},
		"path_link":               {signature: "iiiiiii:i"},
		"path_open":               {signature: "iiiiiIIii:i"},
		"path_readlink":           {signature: "iiiiii:i"},
		"path_remove_directory":   {signature: "iii:i"},
		"path_rename":             {signature: "iiiiii:i"},
		"path_symlink":            {signature: "iiiii:i"},
		"path_unlink_file":        {signature: "iii:i"},
		"proc_raise":              {signature: "i:i"},
		"sock_accept":             {signature: "iii:i"},
		"sock_recv":               {signature: "iiiiii:i"},
		"sock_send":               {signature: "iiiii:i"},
		"sock_shutdown":           {signature: "ii:i"},
	},
}

func checkImports(imports []meter.Import) error {
	for _, wanted := range imports {
		switch function, found := hostModules[wanted.Module][wanted.Name]; {
		case !found:
			return fmt.Errorf("the module imports %q from %q, which is unknown: a driver has only WASI preview 1 and doorbell.yield", wanted.Name, wanted.Module)
		case function.signature != wanted.Signature:
			return fmt.Errorf("the module imports %q from %q with the wrong type", wanted.Name, wanted.Module)
		}
	}
	return nil
}

func addHostModules(r *engine) error {
	for module, functions := range hostModules {
		builder := r.NewHostModuleBuilder(module)
		for name, function := range functions {
			params, results, _ := strings.Cut(string(function.signature), ":")
			builder.NewFunctionBuilder().WithGoFunction(function.bind(name), valueTypes(params), valueTypes(results)).Export(name)
		}
		if _, err := builder.Instantiate(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

func valueTypes(letters string) (types []api.ValueType) {
	for _, letter := range letters {
		if letter == 'I' {
			types = append(types, api.ValueTypeI64)
		} else {
			types = append(types, api.ValueTypeI32)
		}
	}
	return types
}

func (f hostFunction) bind(name string) api.GoFunc {
	return func(ctx context.Context, stack []uint64) {
		in := ctx.Value(instanceKey{}).(*instance)
		if f.body == nil {
			in.stop(link.Fail(confine.Escape, "it called %s", name))
		}
		in.useFuel(meter.HostCallFuel)
		for i := 0; f.signature[i] != ':'; i++ {
			if f.signature[i] == 'i' {
				stack[i] = uint64(uint32(stack[i])) // the upper half is left over from anything
			}
		}
		stack[0] = uint64(f.body(in, stack))
	}
}
