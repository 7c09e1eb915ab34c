package regen

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/mediator/confine"
	"github.com/doorbell/doorbell/mediator/confine/artifact"
	"github.com/doorbell/doorbell/sim/gate"
)

const (
	feedbackFile = "FEEDBACK.md"
	bestFolder   = "best"
)

// workspace returns the files that the generator is given: the blueprint, its last driver and the
// feedback.
func (l *loop) workspace() filetree.Files {
	files := maps.Clone(l.blueprint)
	for name := range sourceOf(l.carried()) {
		delete(files, path.Join(driverFolder, name)) // The last driver may have done without it.
	}
	addBelow(files, driverFolder, withoutScaffold(l.lastDriver))
	maps.Copy(files, keptFiles(l.found))
	if len(l.finalists) > 0 && l.finalists[0].round != l.lastRound {
		addBelow(files, bestFolder, withoutScaffold(l.finalists[0].files))
	}
	if len(l.result.Rounds) > 0 || l.result.Previous != nil {
		files[feedbackFile] = []byte(l.feedback(files))
	}
	return files
}

// feedback returns the text of FEEDBACK.md, and adds the scenario of each counterexample to the
// files.
func (l *loop) feedback(files filetree.Files) string {
	var out strings.Builder
	latest := l.result.Previous
	if count := len(l.result.Rounds); count > 0 {
		latest = l.result.Rounds[count-1]
	}
	fmt.Fprintf(&out, "# Feedback\n\nThis is round %d of at most %d.\n", latest.Number+1, l.Rounds)
	if latest != l.lastRound {
		fmt.Fprintf(&out, "\nRound %d gave no driver to test:\n\n%s\n", latest.Number, words.Fenced(latest.Message))
	}
	if len(latest.Notes) > 0 {
		fmt.Fprintf(&out, "\n%s\n", words.Fenced(strings.Join(latest.Notes, "\n")))
	}
	if latest.Proposal != nil {
		out.WriteString("\nYour change to the specification is kept for a person to review. It was not applied: `nvme.spec` still holds.\n")
	}
	if latest.ModulesProposal != nil {
		out.WriteString("\nYour change to the modules is kept for a person to review. It was not applied.\n")
	}
	if l.lastRound != nil {
		l.lastRound.writeFeedback(&out, files)
		writeSpeed(&out, l.lastSpeed())
	}
	if len(l.finalists) > 0 {
		best := l.finalists[0].round
		fmt.Fprintf(&out, "\nThe best driver so far is that of round %d: %v.", best.Number, best.Gain)
		if best != l.lastRound {
			fmt.Fprintf(&out, " It is in `%s/`.", bestFolder)
		}
		out.WriteString(" Try to beat it. If you cannot, leave `driver/` as it is, and the run ends.\n")
	}
	return out.String()
}

func (r *Round) writeFeedback(out io.Writer, files filetree.Files) {
	if r.Number == 0 {
		fmt.Fprint(out, "\n`driver/` holds the last accepted driver. This is how it fares under this blueprint.\n")
	} else {
		fmt.Fprintf(out, "\n`driver/` holds what round %d wrote.\n", r.Number)
	}
	details := r.counterexamples(files)
	switch {
	case len(r.Breaches) > 0:
		fmt.Fprintf(out, "It does not keep to `%s` and the plan, so it was not gated. Mend each of these, or propose other modules.\n", modulesFile)
		details = []string{strings.Join(r.breachLines(), "\n")}
	case r.BuildOutput != "":
		details = []string{r.Message + ":\n" + r.BuildOutput}
	case r.Gate == nil || len(r.Gate.Failures) == 0:
		details = append([]string{r.Message}, details...)
	default:
		fmt.Fprint(out, "Fix the cause of each failure below. Each is only the smallest example of its kind,\nand the driver must then pass on seeds that you are not shown.\n")
	}
	for _, text := range details {
		fmt.Fprintf(out, "\n%s\n", words.Fenced(text))
	}
}

// lastSpeed is that of the driver which the generator starts from, or nil. The previous driver may have one though it fails the gate.
func (l *loop) lastSpeed() *gate.Speed {
	if l.lastRound.Number == 0 {
		return l.previousSpeed
	} else if l.lastRound.Gate == nil {
		return nil
	}
	return l.lastRound.Gate.Speed
}

func writeSpeed(out io.Writer, speed *gate.Speed) {
	if speed == nil {
		return
	}
	fmt.Fprint(out, "\nThis is how fast it was. `docs/speed.md` explains each line.")
	if speed.Baseline != nil {
		fmt.Fprint(out, " The baseline is the last accepted driver.")
	}
	fmt.Fprintf(out, "\n\n%s\n", words.Fenced(speed.String()))
}

func (r *Round) breachLines() (lines []string) {
	for _, b := range r.Breaches {
		lines = append(lines, b.Kind+": "+b.Message)
	}
	return lines
}

// counterexamples describes the gate's failures, with the paths that their scenarios have in the
// generator's workspace.
func (r *Round) counterexamples(files filetree.Files) (texts []string) {
	if r.Gate == nil {
		return nil
	}
	for i, f := range r.Gate.Failures {
		if f.Path, f.Replay = "", ""; f.Scenario != nil {
			f.Path = fmt.Sprintf("counterexamples/%d.scenario", i+1)
			f.Replay, files[f.Path] = "doorbell gate driver --scenario "+f.Path, []byte(f.Scenario.String())
		}
		texts = append(texts, f.String())
	}
	for _, doubt := range r.Gate.Inconclusive {
		texts = append(texts, "inconclusive: "+words.Inert(doubt))
	}
	return texts
}

// buildOutput explains why the driver in a round's folder could not be built or started.
func buildOutput(err error, folder string) string {
	if failed, ok := errors.AsType[*artifact.BuildError](err); ok {
		return failed.Output
	}
	text := strings.ReplaceAll(err.Error(), folder+string(filepath.Separator), "")
	if failed, ok := errors.AsType[*confine.Failure](err); ok {
		text += "\n" + failed.Stderr
	}
	return text
}

// maxPromptSourceBytes bounds how much of the last driver goes into a prompt.
const maxPromptSourceBytes = 512 << 10

// prompt is the workspace as one text, for a generator that reads no files.
func prompt(files filetree.Files) string {
	var out strings.Builder
	out.Write(files["README.md"])
	add := func(name string) {
		if content, found := files[name]; found {
			fmt.Fprintf(&out, "\n# File %q\n\n%s\n", name, words.Fenced(string(content)))
		}
	}
	for _, name := range []string{
		modulesFile, "docs/protocol.md", "docs/nvme.md", "docs/examples.md", "docs/limits.md", "docs/speed.md", specFile, "docs/spec.md", sampleFile,
		"helper/mediator/driver/driver.go", "helper/mediator/driver/events.go", "helper/mediator/driver/reason.go", "helper/mediator/driver/slots.go",
		"helper/mediator/driver/version.go", "helper/device/nvme/command.go", "helper/device/nvme/prp.go", "helper/device/nvme/ranges.go", "docs/wire.md", "c/doorbell.h",
	} {
		add(name)
	}
	roomBytes := maxPromptSourceBytes
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := files[name]
		if strings.HasPrefix(name, driverFolder+"/") && len(content) <= roomBytes && isText(content) {
			roomBytes -= len(content)
			add(name)
		}
	}
	if feedback, found := files[feedbackFile]; found {
		fmt.Fprintf(&out, "\n%s", feedback)
	}
	return out.String()
}
