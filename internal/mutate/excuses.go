package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/doorbell/doorbell/internal/textfile"
)

// excusesFile lists the planted bugs that are known to be missed or rare.
var excusesFile = listFile{
	path:     plantedFolder + "/excused.txt",
	format:   textfile.Format{Name: "excuses", Version: 1},
	headings: []string{string(missed), string(rare)},
}

func readExcuses(root string) ([]entry, error) {
	text, err := os.ReadFile(filepath.Join(root, excusesFile.path))
	if err != nil {
		return nil, err
	}
	return excusesFile.parse(text)
}

// auditExcuses compares the list with the bugs that are kept, and with the results of those that were tried.
func auditExcuses(excuses []entry, kept []bug, results []result) (problems []string) {
	excuseOf := map[string]entry{}
	for _, e := range excuses {
		excuseOf[e.name] = e
		if !slices.ContainsFunc(kept, func(b bug) bool { return b.name == e.name }) {
			problems = append(problems, excusesFile.complaint(e, "is stale: there is no such bug"))
		}
	}
	for _, r := range results {
		switch e, isListed := excuseOf[r.Name]; {
		case isListed && catch(e.heading) != r.catch():
			problems = append(problems, excusesFile.complaint(e, fmt.Sprintf("is listed as %s, but is %s", e.heading, r.catch())))
		case !isListed && (r.catch() == missed || r.catch() == rare):
			problems = append(problems, fmt.Sprintf("%s is %s, and has no excuse", r.Name, r.catch()))
		}
	}
	return problems
}
