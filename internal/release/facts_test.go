package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A fact is one line that says something on which a program may rely. Those of a release
// are recorded, and every later commit must have them all.

// subject is a version of Doorbell.
type subject struct {
	source, executable string
	// files is a folder of a release's files, in which commands may write.
	files string
}

func (s subject) facts(t *testing.T) []string {
	facts := slices.Concat(s.flagFacts(t), s.keyFacts(t))
	for line := range strings.Lines(string(read(t, filepath.Join(s.files, "commands.txt")))) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && runsHere(line) {
			facts = append(facts, s.commandFacts(t, line)...)
		}
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}

var platformPrefix = regexp.MustCompile(`^\w+/\w+ `)

// runsHere takes a command line, or a fact about one.
func runsHere(line string) bool {
	platform := platformPrefix.FindString(line)
	return platform == "" || platform == runtime.GOOS+"/"+runtime.GOARCH+" "
}

func (s subject) run(t *testing.T, args ...string) (stdout []byte, status int) {
	command := exec.Command(s.executable, args...)
	command.Dir, command.Env = s.files, append(os.Environ(), "XDG_CACHE_HOME="+filepath.Join(s.files, "cache"))
	stdout, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == 2 {
			t.Logf("%s: %s", args, exit.Stderr)
		}
		return stdout, exit.ExitCode()
	}
	require.NoError(t, err)
	return stdout, 0
}

var (
	helpCommands = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	helpCommand  = regexp.MustCompile(`(?m)^  (\S+)`)
	helpFlag     = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[\w-]+)( \S+)?  .*?(?:\(default ([^)]+)\))?$`)
)

// flagFacts reads the help of a command, and of those below it.
func (s subject) flagFacts(t *testing.T, command ...string) (facts []string) {
	help, _ := s.run(t, append(slices.Clone(command), "--help")...)
	for _, flag := range helpFlag.FindAllStringSubmatch(string(help), -1) {
		takes := "takes a value"
		if flag[2] == "" {
			takes = "takes no value"
		}
		name := "flag " + strings.Join(append(slices.Clone(command), flag[1]), " ")
		if facts = append(facts, name+" "+takes); flag[3] != "" {
			facts = append(facts, name+" has the default "+flag[3])
		}
	}
	if list := helpCommands.FindSubmatch(help); list != nil {
		for _, below := range helpCommand.FindAllSubmatch(list[1], -1) {
			facts = append(facts, s.flagFacts(t, append(slices.Clone(command), string(below[1]))...)...)
		}
	}
	return facts
}

var jsonTag = regexp.MustCompile(`json:"(\w+)`)

// keyFacts has the keys that the source names anywhere, for those that no quick command prints.
func (s subject) keyFacts(t *testing.T) (facts []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(s.source), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		// These print nothing for users, and what they tell QEMU is no promise of ours.
		case entry.IsDir() && (entry.Name() == "testdata" || slices.Contains([]string{".git", "internal", "realhw/vm"}, path)):
			return fs.SkipDir
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			for _, tag := range jsonTag.FindAllSubmatch(read(t, filepath.Join(s.source, path)), -1) {
				facts = append(facts, fmt.Sprintf("key %s is in the source", tag[1]))
			}
		}
		return nil
	}))
	return facts
}

func (s subject) commandFacts(t *testing.T, line string) (facts []string) {
	stdout, status := s.run(t, strings.Fields(platformPrefix.ReplaceAllString(line, ""))...)
	facts = []string{fmt.Sprintf("%s: exits %d", line, status)}
	if !strings.Contains(line, "--json") || status == 2 {
		return facts
	}
	command, _, _ := strings.Cut(line, " --")
	for _, key := range keysOf("", stdout) {
		facts = append(facts, fmt.Sprintf("%s: prints %s", command, key))
	}
	var printed struct {
		Scenarios []struct{ File, Verdict string }
		Measures  map[string]float64
	}
	require.NoError(t, json.Unmarshal(stdout, &printed), line)
	// The gate compares with a baseline of the release, so its measures must mean what they did.
	for name, value := range printed.Measures {
		facts = append(facts, fmt.Sprintf("%s: measures %s as %.4g", line, name, value))
	}
	for _, scenario := range printed.Scenarios {
		facts = append(facts, fmt.Sprintf("file %s has the verdict %s", scenario.File, scenario.Verdict))
	}
	return facts
}

// drawnKeys are those of objects that have a key only for what the seeds happened to reach.
var drawnKeys = regexp.MustCompile(`^\.moves(\.\*\.rejections)?$`)

// keysOf lists the path and the type of each value in a JSON text.
func keysOf(path string, text json.RawMessage) (keys []string) {
	var object map[string]json.RawMessage
	var array []json.RawMessage
	switch {
	case string(text) == "null":
		return nil // it says nothing of the type
	case json.Unmarshal(text, &object) == nil:
		for key, value := range object {
			if drawnKeys.MatchString(path) {
				key = "*"
			}
			keys = append(keys, keysOf(path+"."+key, value)...)
		}
		return append(keys, path+" as an object")
	case json.Unmarshal(text, &array) == nil:
		for _, value := range array {
			keys = append(keys, keysOf(path+"[]", value)...)
		}
		return append(keys, path+" as an array")
	case json.Unmarshal(text, new(string)) == nil:
		return []string{path + " as a string"}
	case json.Unmarshal(text, new(bool)) == nil:
		return []string{path + " as a boolean"}
	}
	return []string{path + " as a number"}
}
