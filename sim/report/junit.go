package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/campaign"
	"github.com/doorbell/doorbell/sim/check"
)

type junitSuites struct {
	XMLName xml.Name   `xml:"testsuites"`
	Suite   junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Seconds  string      `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
}

type junitProblem struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// JUnit writes a test case for each check of a campaign, or each scenario of a
// replay. What was inconclusive is an error, since CI systems show a skip as green.
func JUnit(w io.Writer, s *campaign.Summary) error {
	suite := junitSuite{Name: "doorbell", Seconds: fmt.Sprintf("%.3f", s.Elapsed.Seconds())}
	for _, c := range s.Cases {
		suite.add("scenario", c.File, s, func(f *campaign.Failure) bool { return f.Path == c.File })
		if c.Verdict == sim.Inconclusive {
			suite.doubt(c.Note, "")
		}
	}
	if len(s.Cases) == 0 {
		for _, name := range check.Names() {
			suite.add("check", string(name), s, func(f *campaign.Failure) bool { return f.Check == name })
		}
	}
	if len(s.Inconclusive) > 0 && (len(s.Cases) == 0 || s.Interrupted) {
		suite.add("campaign", "conclusive", s, func(*campaign.Failure) bool { return false })
		suite.doubt(s.Inconclusive[0], strings.Join(s.Inconclusive, "\n"))
	}
	text, err := xml.MarshalIndent(junitSuites{Suite: suite}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}

// add adds a case, which fails with those of the summary's failures that are its own.
func (suite *junitSuite) add(class, name string, s *campaign.Summary, owns func(*campaign.Failure) bool) {
	one := junitCase{Class: "doorbell." + class, Name: name}
	var detail strings.Builder
	for i := range s.Failures {
		if f := &s.Failures[i]; owns(f) {
			writeFailure(&detail, f, len(s.Cases) == 0)
			if one.Failure == nil {
				one.Failure = &junitProblem{Message: f.Message}
				suite.Failures++
			}
			one.Failure.Detail = detail.String()
		}
	}
	suite.Tests++
	suite.Cases = append(suite.Cases, one)
}

// doubt marks the last case as inconclusive.
func (suite *junitSuite) doubt(message, detail string) {
	suite.Errors++
	suite.Cases[len(suite.Cases)-1].Error = &junitProblem{"inconclusive: " + message, detail}
}
