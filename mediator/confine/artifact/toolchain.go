package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// toolchain is the installed Go, with the temporary folder that it builds in.
type toolchain struct {
	root, cache, work string
}

// findToolchain asks the user's go command where it lives. That command may be a version
// manager's shim, which needs the user's environment; the build itself gets none of it.
func findToolchain(ctx context.Context, work string) (toolchain, error) {
	const need = "building a Go package needs Go " + language + " or later on the PATH"
	ask := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOVERSION", "GOCACHE")
	ask.Dir = work
	ask.Env = append(ask.Environ(), "GOTOOLCHAIN=local", "GOWORK=off", "GO111MODULE=off", "GOFLAGS=-trimpath", "GOEXPERIMENT=none", "GOCACHEPROG=", "GOOS=wasip1", "GOARCH=wasm")
	answer, err := ask.Output()
	var settings struct{ GOROOT, GOVERSION, GOCACHE string }
	if err == nil {
		err = json.Unmarshal(answer, &settings)
	}
	if ctx.Err() != nil {
		return toolchain{}, ctx.Err()
	}
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		return toolchain{}, unavailable("%s: go env: %v: %s", need, err, strings.TrimSpace(string(failed.Stderr)))
	}
	if err != nil {
		return toolchain{}, unavailable("%s: %v", need, err)
	}
	if version.Compare(release.FindString(settings.GOVERSION), "go"+language) < 0 {
		return toolchain{}, unavailable("%s, and the one there is %s", need, settings.GOVERSION)
	}
	// The user's cache is shared because the standard library takes far longer to build than a driver.
	if !writable(settings.GOCACHE) {
		settings.GOCACHE = filepath.Join(work, "cache")
	}
	return toolchain{root: settings.GOROOT, cache: settings.GOCACHE, work: work}, nil
}

var release = regexp.MustCompile(`go1\.\d+`)

func writable(folder string) bool {
	if !filepath.IsAbs(folder) || os.MkdirAll(folder, 0o777) != nil {
		return false
	}
	probe, err := os.MkdirTemp(folder, "probe")
	return err == nil && os.Remove(probe) == nil
}

func (t toolchain) modulePath() string { return filepath.Join(t.work, "driver.wasm") }

// environment has no HOME and no PATH, so that no setting is read and no other program found.
func (t toolchain) environment() []string {
	return []string{
		"GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0",
		"GOENV=off", "GOFLAGS=-mod=readonly", "GOWORK=off", "GOTOOLCHAIN=local",
		"GOPROXY=off", "GOSUMDB=off", "GOVCS=*:off",
		"GOROOT=" + t.root, "GOCACHE=" + t.cache, "GOPATH=" + filepath.Join(t.work, "gopath"), "GOTMPDIR=" + t.work,
	}
}

// overLimit matches what a tool says, or is said of it, when it meets a limit of [bounded].
var overLimit = regexp.MustCompile(`(?m)^(fatal error: |runtime: ).*(out of memory|cannot allocate memory)|: signal: (killed|CPU time|file size)|^.*: write .*: file too large$`)

func (t toolchain) build(ctx context.Context, target string, timeout time.Duration) error {
	timed, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	command := bounded(timed, filepath.Join(t.root, "bin", "go"),
		"build", "-trimpath", "-buildvcs=false", "-pgo=off", "-ldflags=-s -buildid=", "-o", t.modulePath(), target)
	var output prefixWriter
	command.Dir, command.Env = filepath.Join(t.work, "driver"), t.environment()
	command.Stdout, command.Stderr = &output, &output
	err := command.Run()
	said := t.tidy(string(output))
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case timed.Err() != nil:
		return buildError("the build took more than %v", timeout)
	case command.ProcessState == nil:
		return unavailable("cannot run Go: %v", err)
	case diskFull.MatchString(said):
		return unavailable("no room to build in %s or %s", filepath.Dir(t.work), t.cache)
	case overLimit.MatchString(said):
		return buildError("the build needs more memory, processor time or disk than it is allowed")
	case said == "":
		return unavailable("go build failed and did not say why: %v", err)
	}
	return buildError("%s", said)
}

// diskFull does not match a compiler's message, which may quote the source.
var diskFull = regexp.MustCompile(`(?m)^(go|go build|compile|link|write|open|mkdir):? [^"]*no space left on device$`)

var buildNoise = regexp.MustCompile(`(?m)^(# driver.*\n|\./)`)

// tidy keeps our own folders out of the output, so that it is the same every time.
func (t toolchain) tidy(output string) string {
	output = strings.NewReplacer(t.work, "$WORK", t.root, "$GOROOT").Replace(output)
	return strings.TrimSpace(buildNoise.ReplaceAllString(output, ""))
}

// prefixWriter keeps the start of what is written to it: enough for [buildError] to see that it is too long.
type prefixWriter []byte

func (h *prefixWriter) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 2*maxOutputBytes-len(*h))]...)
	return len(p), nil
}
