package regen

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/words"
	"github.com/doorbell/doorbell/sim/regen/internal/manual"
	"github.com/doorbell/doorbell/sim/regen/internal/modules"
)

// changesSince lists how a blueprint, of which it takes the manifest and the files so far, differs
// from an earlier intent, and which modules each difference concerns.
func (b *Blueprint) changesSince(base *intent, now *manifest, files filetree.Files) (changes []manual.Change) {
	design := b.modules().named()
	add := func(input string, lines, concerned []string) {
		if len(lines) > 0 {
			changes = append(changes, manual.Change{Input: input, Lines: lines, Modules: concerned})
		}
	}
	var fields, topics []string
	for _, change := range now.SpecChanges.Changes {
		fields = append(fields, fmt.Sprint(change.Direction, " ", change.Operation, " ", cmp.Or(change.Field, "outcomes or conditions")))
		topics = append(topics, change.Operation, change.Field)
	}
	add("specification", slices.Compact(fields), design.ConcernedBy(topics...))

	planned := design.ConcernedBy(modules.PlanTopic)
	if b.Plan.Touch != "" {
		planned = strings.Fields(b.Plan.Touch)
	}
	add("plan", words.LineChanges(bodyLines(base.files[planFile]), bodyLines(files[planFile])), planned)
	add("profile", words.LineChanges(profileSettings(base.files[profileFile]), profileSettings(files[profileFile])), design.ConcernedBy(modules.ProfileTopic))
	add("workload", workloadChange(base, now, files), design.ConcernedBy(modules.WorkloadTopic))
	for _, change := range modules.Compare(base.modules.named(), design) {
		add("modules", []string{change.Text}, change.Concerns)
	}
	return changes
}

// bodyLines leaves out the header.
func bodyLines(file []byte) []string {
	_, body, _ := strings.Cut(strings.TrimSpace(string(file)), "\n")
	return linesOf(body)
}

func linesOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
}

// profileSettings gives each setting a line of its own, such as "device block-bytes=512".
func profileSettings(file []byte) (settings []string) {
	for _, line := range bodyLines(file) {
		keyword, rest, _ := strings.Cut(line, " ")
		for setting := range strings.FieldsSeq(rest) {
			settings = append(settings, keyword+" "+setting)
		}
	}
	return settings
}

func workloadChange(base *intent, now *manifest, files filetree.Files) []string {
	had, has := base.WorkloadSHA256 != "" || base.files[sampleFile] != nil, now.WorkloadSHA256 != ""
	// A blueprint of the first release has no hash, and its sample may reach into what is now held back.
	start := bytes.TrimSuffix(files[sampleFile], []byte("end\n"))
	isSame := base.WorkloadSHA256 == now.WorkloadSHA256 || base.WorkloadSHA256 == "" && bytes.HasPrefix(base.files[sampleFile], start)
	heading := "there is another workload"
	switch {
	case had == has && isSame:
		return nil
	case !has:
		heading = "there is no workload any more"
	case !had:
		heading = "there is a workload now"
	}
	return append([]string{heading}, words.LineChanges(linesOf(base.WorkloadSummary), linesOf(now.WorkloadSummary))...)
}
