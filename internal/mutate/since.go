package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// change is a run of lines in the new version of a file.
type change struct {
	path        string
	first, last int
}

var hunkHeader = regexp.MustCompile(`^@@ \S+ \+(\d+)(?:,(\d+))? @@`)

func changedSince(root, ref string, all []*mutant) ([]*mutant, error) {
	diff, err := command(root, "git", "diff", "--unified=0", "--no-color", "--no-ext-diff", "--no-prefix", "--relative", "--end-of-options", ref, "--")
	if err != nil {
		return nil, err
	}
	untracked, err := command(root, "git", "ls-files", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	changes, added := parseDiff(diff), strings.Split(untracked, "\n")
	return slices.DeleteFunc(slices.Clone(all), func(m *mutant) bool {
		path := filepath.ToSlash(strings.TrimPrefix(m.path, root+string(filepath.Separator)))
		return !slices.Contains(added, path) &&
			!slices.ContainsFunc(changes, func(c change) bool { return c.path == path && c.first <= m.lastLine && m.firstLine <= c.last })
	}), nil
}

func parseDiff(diff string) (changes []change) {
	path := ""
	for line := range strings.Lines(diff) {
		if name, ok := strings.CutPrefix(line, "+++ "); ok {
			path = strings.TrimSpace(name)
		} else if hunk := hunkHeader.FindStringSubmatch(line); hunk != nil {
			first, _ := strconv.Atoi(hunk[1])
			count, err := strconv.Atoi(hunk[2])
			if err != nil {
				count = 1
			} else if count == 0 {
				count = 2 // the lines on either side of a deletion
			}
			changes = append(changes, change{path, first, first + count - 1})
		}
	}
	return changes
}
