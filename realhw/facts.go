package realhw

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/internal/words"
)

// fact is a labelled line. The text and the page show the same ones.
type fact struct{ Label, Text string }

func (p *Provenance) facts() []fact {
	host, spec := p.HostKernel, p.SpecSHA256
	if p.GuestKernel != "" {
		host += " (it ran QEMU)"
	}
	if p.SpecIsBuiltIn {
		spec += " (built in)"
	}
	facts := []fact{{"date", p.Date.Format(time.RFC3339)}, {"doorbell", p.DoorbellVersion}, {"command line", p.CommandLine}, {"host kernel", host}}
	if p.GuestKernel != "" {
		facts = append(facts, fact{"guest kernel", p.GuestKernel + " (it had the drive, through VFIO)"})
	}
	return slices.DeleteFunc(append(facts, fact{"spec SHA-256", spec}), func(f fact) bool { return f.Text == "" })
}

// extent says how much was run.
func (r *Report) extent() string {
	text := words.Plural(r.Runs, "run") + " and " + words.Plural(r.Requests, "request")
	if slices.ContainsFunc(r.Drives, (*DriveReport).isQEMU) {
		text += ", on QEMU's emulated controller"
	}
	return text
}

// isQEMU also holds for a run in somebody else's virtual machine.
func (d *DriveReport) isQEMU() bool { return d.Emulated || strings.HasPrefix(d.Model, "QEMU ") }

var cacheTexts = map[WriteCache]string{
	CacheAbsent: "none that is volatile", CacheEnabled: "volatile, and enabled", CacheDisabled: "volatile, and disabled",
	CacheUnknown: "volatile; the drive refused to say whether it is enabled",
}

func (d *DriveReport) facts() []fact {
	facts := []fact{{"drive", fmt.Sprintf("%s, firmware %s, serial %s, at %s", d.Model, d.Firmware, d.Serial, cmp.Or(d.Device, "no PCI address"))}}
	if d.PCI != nil {
		facts = append(facts, fact{"PCI ids", d.PCI.String()})
	}
	return append(facts,
		fact{"NVMe version", d.NVMeVersion},
		fact{"write cache", cacheTexts[d.WriteCache]},
		fact{"namespace", fmt.Sprintf("%d: %s blocks of %d bytes; the window is %s from LBA %d",
			d.Namespace, words.Grouped(uint64(d.Blocks)), d.BlockBytes, words.Grouped(uint64(d.WindowBlocks)), d.WindowFirst)},
		fact{"health before", d.Before.String()},
		fact{"health after", d.After.String()},
		fact{"written", words.Plural(d.BytesWritten, "byte")},
	)
}

func (s *Seeds) facts() (facts []fact) {
	if s.Run > 0 {
		facts = append(facts, fact{"seeds", fmt.Sprintf("%d of %d passed, from seed %d; their power cuts are skipped", s.Passed, s.Run, s.First)})
	}
	if s.DriverSHA256 != "" {
		facts = append(facts, fact{"  driver", "confined, SHA-256 " + s.DriverSHA256})
	} else if s.Driver != "" {
		facts = append(facts, fact{"  driver", s.Driver})
	}
	if s.Workload != nil {
		facts = append(facts, fact{"  workload", fmt.Sprint(s.Workload)})
	}
	return facts
}

// statuses go from best to worst.
var statuses = []Status{Passed, Differs, Reduced, Skipped, Inconclusive, Failed}

func withStatus(cases []Case, status Status) []Case {
	return slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return c.Status != status })
}

// exceptions are the cases that did not simply pass, the worst first.
func exceptions(cases []Case) (found []Case) {
	for _, status := range slices.Backward(statuses[1:]) {
		found = append(found, withStatus(cases, status)...)
	}
	return found
}

func countCases(cases []Case) string {
	var counts []string
	for _, status := range statuses {
		if count := len(withStatus(cases, status)); count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", status))
		}
	}
	return cmp.Or(strings.Join(counts, ", "), "not run")
}

// dump is one structure of Identify, as rows of bytes.
type dump struct {
	Title string
	Rows  []string
}

// dumps leave out the rows that are all zero, which are most.
func (i Identify) dumps() []dump {
	const rowBytes = 32
	dumps := []dump{{Title: "controller (CNS 01h)"}, {Title: "namespace (CNS 00h)"}, {Title: "limits (CNS 06h)"}}
	for n, digits := range []string{i.Controller, i.Namespace, i.Limits} {
		for offset := 0; 2*offset < len(digits); offset += rowBytes {
			if row := digits[2*offset : min(2*(offset+rowBytes), len(digits))]; strings.Trim(row, "0") != "" {
				dumps[n].Rows = append(dumps[n].Rows, fmt.Sprintf("%4d  %s", offset, inGroups(row, 8)))
			}
		}
		if digits == "" {
			dumps[n].Rows = []string{"the drive gave none"}
		} else if dumps[n].Rows == nil {
			dumps[n].Rows = []string{"all zero"}
		}
	}
	return dumps
}

func inGroups(digits string, size int) string {
	var groups []string
	for group := range slices.Chunk([]byte(digits), size) {
		groups = append(groups, string(group))
	}
	return strings.Join(groups, " ")
}

// facts has a row for each 16 bytes, with its offset.
func (e Entries) facts() (rows []fact) {
	const rowBytes = 16
	for _, entry := range []fact{{"command", e.CommandBytes}, {"completion", e.CompletionBytes}} {
		data, _ := hex.DecodeString(entry.Text) // a report that was edited shows what is left
		for offset := 0; offset < len(data); offset += rowBytes {
			rows = append(rows, fact{entry.Label, fmt.Sprintf("%2d  % x", offset, data[offset:min(offset+rowBytes, len(data))])})
			entry.Label = ""
		}
	}
	return rows
}
