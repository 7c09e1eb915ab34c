package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/mutate/trial"
	"github.com/doorbell/doorbell/internal/plaintext"
	"github.com/doorbell/doorbell/internal/textfile"
)

const survivorsPath = "internal/mutate/survivors.txt"

var survivorsFormat = textfile.Format{Name: "survivors", Version: 1}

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
	name, class string
	// wrongCommand says that it could put a wrong command on the device.
	wrongCommand bool
	line         int
}

type survivorList []survivor

// parseSurvivors reads groups of a line "CLASS wrong-command=no|yes: REASON" and indented names.
func parseSurvivors(data []byte) (list survivorList, err error) {
	text, err := plaintext.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", survivorsPath, err)
	}
	var group survivor
	_, line, err := survivorsFormat.ParseLines(text, strings.Fields, func(number int, line string) (err error) {
		switch name := strings.TrimSpace(line); {
		case strings.HasPrefix(line, name):
			group, err = parseGroup(name)
		case group.class == "":
			err = fmt.Errorf("%s comes before any reason", name)
		case list.of(name).class != "":
			err = fmt.Errorf("%s is listed twice", name)
		default:
			list = append(list, survivor{name, group.class, group.wrongCommand, number})
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", survivorsPath, line, err)
	}
	return list, nil
}

func parseGroup(line string) (survivor, error) {
	head, reason, _ := strings.Cut(line, ": ")
	class, harm, _ := strings.Cut(head, " wrong-command=")
	if !slices.Contains([]string{equivalent, outOfReach, unjudged}, class) || harm != "no" && harm != "yes" || reason == "" {
		return survivor{}, fmt.Errorf("expected `%s|%s|%s wrong-command=no|yes: REASON`", equivalent, outOfReach, unjudged)
	}
	return survivor{class: class, wrongCommand: harm == "yes"}, nil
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
		problems = append(problems, fmt.Sprintf("%s:%d: %s %s", survivorsPath, e.line, e.name, what))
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
