package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/doorbell/doorbell/cmd/doorbell/internal/inputfile"
	"github.com/doorbell/doorbell/internal/atomicfile"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/scenario"
)

// Every flag that takes a path is in one of these tables. Arguments are always inputs.
var (
	// inputFlags has what a message calls each input.
	inputFlags = map[string]string{
		"spec": "specification", "profile": "profile", "workload": "workload", "plan": "plan", "baseline": "baseline", "scenario": "scenario",
		"driver": "driver", "previous": "blueprint", "verify-after-cut": "record", "kernel": "kernel",
		"qemu": "emulator", "script": "script", "program": "program", "file": "script's file", "module": "module",
		"image": "image", "fallback": "fallback driver", "modules": "modules", "incident": "incident",
	}
	// outputFormats has what each flag writes. A key that starts with a command's name comes first.
	outputFormats = map[string]inputfile.Kind{
		"junit": inputfile.Unknown, "html": inputfile.Unknown, "markdown": inputfile.Unknown, "svg": inputfile.Unknown,
		"save": inputfile.GateResult, "checkpoint": inputfile.Checkpoint, "write-until-cut": inputfile.CommitLog,
		"shrink out": inputfile.Scenario, "import out": inputfile.Workload,
	}
	// placeFlags name a folder or a socket. What is put there has a name of its own, or replaces nothing.
	placeFlags = []string{"out", "images", "socket", "log", "incidents"}

	argumentNames = map[string]string{"import": "trace", "check": "trace", "merge": "shard", "gate": "driver", "replay": "scenario", "shrink": "scenario"}
)

var streamName = regexp.MustCompile(`^(/dev/std(out|err)|(/dev|/proc/self)/fd/[12])$`)

// fileUse is a file that a command line reads or writes.
type fileUse struct {
	// name is the flag of an output, or says what an input is.
	name, path string
	// info is nil for a file that is not there.
	info   fs.FileInfo
	writes inputfile.Kind
}

func newFileUse(name, path string) fileUse {
	info, _ := os.Stat(path)
	return fileUse{name: name, path: path, info: info}
}

// isSame leaves out pipes and terminals, which lose nothing by being shared.
func (f fileUse) isSame(other fileUse) bool {
	if f.info != nil || other.info != nil {
		return os.SameFile(f.info, other.info) && f.info.Mode().IsRegular()
	}
	return f.path != "" && other.path != "" && atomicfile.Target(f.path) == atomicfile.Target(other.path)
}

// fileBehind returns nil for a stream that is no file.
func fileBehind(stream io.Writer) (info fs.FileInfo) {
	if file, ok := stream.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

// guardOutputs refuses, before any work is done, a command line whose outputs would destroy something.
func guardOutputs(cmd *cobra.Command, args []string) error {
	inputs, outputs, places := filesOf(cmd, args)
	stdout := fileUse{name: "standard output", info: fileBehind(cmd.OutOrStdout())}
	stderr := fileUse{name: "standard error", info: fileBehind(cmd.ErrOrStderr())}
	if i := slices.IndexFunc(inputs, stdout.isSame); i >= 0 {
		return fmt.Errorf("standard output goes to the %s %s", inputs[i].name, inputs[i].path)
	}
	for n, output := range outputs {
		// The one command that is meant to work in place.
		isInPlace := cmd.Name() == "shrink" && output.isSame(inputs[0])
		if i := slices.IndexFunc(inputs, output.isSame); i >= 0 && !isInPlace {
			return fmt.Errorf("%s %s would replace the %s; write to another file", output.name, output.path, inputs[i].name)
		}
		others := slices.Concat(outputs[:n], places)
		if !streamName.MatchString(output.path) {
			others = append(others, stdout, stderr)
		} else if output.isSame(stdout) || output.isSame(stderr) {
			continue // writeOutput adds to the stream
		}
		if i := slices.IndexFunc(others, output.isSame); i >= 0 {
			return fmt.Errorf("%s and %s are the same file, %s; give each its own", others[i].name, output.name, output.path)
		}
		if err := output.checkWhatIsThere(); err != nil {
			return err
		}
	}
	if _, isOutFile := outputFormat(cmd, "out"); len(outputs) > 0 || cmd.Flag("out") != nil && !isOutFile {
		// Without this, a reader of standard output or error that goes away ends the process, and the file is never written.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	return nil
}

func (f fileUse) checkWhatIsThere() error {
	switch there := inputfile.KindOf(f.path); {
	// A forgotten FILE would have the flag take the scenario's name, and the corpus pass in its stead.
	case f.writes == inputfile.Unknown && strings.EqualFold(filepath.Ext(f.path), scenario.Extension):
		return fmt.Errorf("%s takes the file to write, and %s is named as a scenario", f.name, f.path)
	case there != inputfile.Unknown && there != f.writes:
		return fmt.Errorf("%s takes the file to write, and would replace the %s %s; name another file, or remove that one", f.name, there, f.path)
	case f.info != nil && f.info.Mode().Type() == fs.ModeDevice:
		return fmt.Errorf("%s takes the file to write, and %s is a block device", f.name, f.path)
	}
	return nil
}

// filesOf lists the arguments first among the inputs.
func filesOf(cmd *cobra.Command, args []string) (inputs, outputs, places []fileUse) {
	for _, path := range args {
		input := newFileUse(cmp.Or(argumentNames[cmd.Name()], "input"), path)
		if path == "-" {
			input.info, _ = os.Stdin.Stat()
		}
		inputs = append(inputs, input)
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		paths := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			paths = list.GetSlice()
		}
		for _, path := range paths {
			switch writes, isOutput := outputFormat(cmd, flag.Name); {
			case isOutput:
				output := newFileUse("--"+flag.Name, path)
				output.writes = writes
				outputs = append(outputs, output)
			case slices.Contains(placeFlags, flag.Name):
				places = append(places, newFileUse("--"+flag.Name, path))
			case (flag.Name == "driver" || flag.Name == "fallback") && slices.Contains(sim.Drivers(), path):
			case inputFlags[flag.Name] != "":
				inputs = append(inputs, newFileUse(inputFlags[flag.Name], path))
			}
		}
	})
	return inputs, outputs, places
}

func outputFormat(cmd *cobra.Command, flag string) (writes inputfile.Kind, isOutput bool) {
	if writes, isOutput = outputFormats[cmd.Name()+" "+flag]; !isOutput {
		writes, isOutput = outputFormats[flag]
	}
	return writes, isOutput
}
