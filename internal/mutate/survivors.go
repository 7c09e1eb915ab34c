package main

import (
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/textfile"
)

var survivorsFile = listFile{
	path:   "internal/mutate/survivors.txt",
	format: textfile.Format{Name: "survivors", Version: 1},
	headings: []string{
		equivalent + " wrong-command=no", outOfReach + " wrong-command=no", unjudged + " wrong-command=no",
		equivalent + " wrong-command=yes", outOfReach + " wrong-command=yes", unjudged + " wrong-command=yes",
		// This one can, but only for a buffer that is larger than a run may have.
		outOfReach + " wrong-command=past-32-MiB",
	},
}

// The classes of survivor.
const (
	// equivalent gives the same results on every input, and does not count against the score.
	equivalent = "equivalent"
	// outOfReach differs only in situations that no run reaches.
	outOfReach = "out-of-reach"
	// unjudged differs in some run, in a way that no check or scenario looks at.
	unjudged = "unjudged"
)

// survivor is an entry of survivors.txt.
type survivor struct {
	entry
	class string
	// wrongCommand says that it could put a wrong command on the device, for a request that a run may have.
	wrongCommand bool
}

type survivorList []survivor

// parseSurvivors reads a list whose headings are "CLASS wrong-command=ANSWER".
func parseSurvivors(data []byte) (list survivorList, err error) {
	entries, err := survivorsFile.parse(data)
	for _, e := range entries {
		class, harm, _ := strings.Cut(e.heading, " wrong-command=")
		list = append(list, survivor{e, class, harm == "yes"})
	}
	return list, err
}

func (list survivorList) of(name string) survivor {
	if i := slices.IndexFunc(list, func(e survivor) bool { return e.name == name }); i >= 0 {
		return list[i]
	}
	return survivor{}
}

// audit compares the list with the mutants that exist, and with the results of those that were
// tried.
func (list survivorList) audit(all []*mutant, results []result) (problems []string) {
	complain := func(e survivor, what string) {
		problems = append(problems, survivorsFile.complaint(e.entry, what))
	}
	for _, e := range list {
		if _, err := find(all, e.name); err != nil {
			complain(e, "is stale: there is no such mutant")
		} else if e.wrongCommand {
			complain(e, "could put a wrong command on the device")
		}
	}
	for _, r := range results {
		switch e := list.of(r.Name); {
		case r.survived() && e.class == "":
			problems = append(problems, strings.TrimSpace("unlisted survivor: "+r.Name+"  "+r.Note))
		case e.class != "" && r.DoesNotCompile:
			complain(e, "is stale: it does not compile")
		case e.class != "" && !r.survived():
			complain(e, "is stale: it is caught by "+r.Note)
		}
	}
	return problems
}

func (r result) survived() bool { return !r.DoesNotCompile && r.Strength == trial.Survived }
