// Package junit writes the JUnit XML that CI systems read.
package junit

import (
	"encoding/xml"
	"fmt"
	"io"
	"time"
)

// Case is one test case. With no problem it passed.
type Case struct {
	Class   string   `xml:"classname,attr"`
	Name    string   `xml:"name,attr"`
	Failure *Problem `xml:"failure"`
	Error   *Problem `xml:"error"`
	Skipped *Problem `xml:"skipped"`
}

// Problem is why a case did not pass.
type Problem struct {
	Message string `xml:"message,attr"`
	Detail  string `xml:",chardata"`
}

// Inconclusive returns the Error of a case that was. It is no skip, since CI systems show a skip as green.
func Inconclusive(message, detail string) *Problem {
	return &Problem{"inconclusive: " + message, detail}
}

type suite struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr,omitempty"`
	Seconds  string `xml:"time,attr"`
	Cases    []Case `xml:"testcase"`
}

// Write writes the cases as one suite.
func Write(w io.Writer, cases []Case, elapsed time.Duration) error {
	s := suite{Name: "doorbell", Tests: len(cases), Seconds: fmt.Sprintf("%.3f", elapsed.Seconds()), Cases: cases}
	for _, c := range cases {
		switch {
		case c.Failure != nil:
			s.Failures++
		case c.Error != nil:
			s.Errors++
		case c.Skipped != nil:
			s.Skipped++
		}
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   suite    `xml:"testsuite"`
	}{Suite: s}, "", "  ")
	if err == nil {
		_, err = io.WriteString(w, xml.Header+string(text)+"\n")
	}
	return err
}
