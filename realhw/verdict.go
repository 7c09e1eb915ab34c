package realhw

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/tracedir"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/check"
)

const (
	reportVersion = 1
	// maxListed bounds the lists that could grow with every seed.
	maxListed = 1000
)

func newReport() *Report {
	return &Report{Version: reportVersion, Rejections: map[string]uint64{}, Violations: []Violation{}, Inconclusive: []string{}}
}

func (r *Report) addRun(result *sim.Result) {
	r.Runs++
	r.Requests += result.Coverage.Requests
	for _, reason := range result.Coverage.Rejections() {
		r.Rejections[reason.Name] += reason.Times
	}
	r.extendDigest(fmt.Sprint(result.Digest))
}

func (r *Report) extendDigest(digest string) {
	r.Digest = fmt.Sprintf("%x", sha256.Sum256([]byte(r.Digest+digest)))
}

func (r *Report) findViolation(name check.Name, blame check.Blame) *Violation {
	if i := slices.IndexFunc(r.Violations, func(v Violation) bool { return v.Check == name && v.Blame == blame }); i >= 0 {
		return &r.Violations[i]
	}
	return nil
}

// addViolation keeps the first violation of each check and blame, and only counts the later ones.
func (r *Report) addViolation(v Violation) {
	v.Runs = max(v.Runs, 1)
	if first := r.findViolation(v.Check, v.Blame); first != nil {
		first.Runs += v.Runs
	} else {
		r.Violations = append(r.Violations, v)
	}
}

// addInconclusive gives a reason why the run cannot pass.
func (r *Report) addInconclusive(format string, args ...any) {
	if len(r.Inconclusive) < maxListed {
		r.Inconclusive = append(r.Inconclusive, fmt.Sprintf(format, args...))
	}
}

// addDifference lists a difference from the model, unless detail is empty.
func (d *DriveReport) addDifference(name, detail string) {
	if detail != "" && len(d.Differences) < maxListed {
		d.Differences = append(d.Differences, Case{Name: name, Status: Differs, Detail: detail})
	}
}

func (r *Report) hasTested() bool {
	return r.Runs > 0 || slices.ContainsFunc(r.Drives, func(d *DriveReport) bool { return len(d.Conformance) > 0 })
}

func (r *Report) decideVerdict() {
	if !r.hasTested() && len(r.Inconclusive) == 0 {
		r.addInconclusive("nothing was run")
	}
	r.Verdict = sim.VerdictOf(len(r.Violations), len(r.Inconclusive))
}

// endIndex records the verdict beside the traces. A run that cannot do so does not pass.
func (r *Report) endIndex(traces *tracedir.Run) error {
	err := traces.End(string(r.Verdict))
	if err != nil {
		r.addInconclusive("%v", err)
		r.decideVerdict()
	}
	return err
}

// merge adds another report. If it is about the same drive as the last, it is of a later phase.
func (r *Report) merge(other *Report) {
	r.Runs += other.Runs
	r.Requests += other.Requests
	r.extendDigest(other.Digest)
	r.GuestKernel = cmp.Or(r.GuestKernel, other.GuestKernel)
	for reason, times := range other.Rejections {
		r.Rejections[reason] += times
	}
	for _, v := range other.Violations {
		r.addViolation(v)
	}
	r.Inconclusive = append(r.Inconclusive, other.Inconclusive...)
	for _, d := range other.Drives {
		if last := len(r.Drives) - 1; last >= 0 && r.Drives[last].Serial == d.Serial {
			r.Drives[last].mergePhase(d)
		} else {
			r.Drives = append(r.Drives, d)
		}
	}
}

func (d *DriveReport) mergePhase(later *DriveReport) {
	d.After = later.After
	d.BytesWritten += later.BytesWritten
	d.addFailedCommands(later.CommandErrors, later.FailedCommands)
	d.PowerCuts = append(d.PowerCuts, later.PowerCuts...)
	d.FenceRefusals, d.FirstFenceRefusal = d.FenceRefusals+later.FenceRefusals, cmp.Or(d.FirstFenceRefusal, later.FirstFenceRefusal)
	if d.Guards != GuardsDamaged {
		d.Guards = later.Guards
	}
}
