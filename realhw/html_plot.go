package realhw

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// The plot's area, in the units of its SVG. The template puts the labels around it.
const plotWidth, plotHeight = 320, 150

// plot shows, for one kind of command, the share of commands that had completed by each time.
type plot struct {
	Command string
	Ticks   []tick
	Curves  []curve
}

// tick is a time on the axis. Only the powers of ten have a label.
type tick struct{ X, Label string }

// curve has a step for every sample.
type curve struct {
	Latency
	Mediated bool
	Path     string
}

// timeAxis is logarithmic, and runs between two powers of ten of a microsecond.
type timeAxis struct{ least, most float64 }

// decade keeps a time of zero, as a coarse clock gives, on the axis.
func decade(microseconds float64) float64 { return math.Log10(max(microseconds, 0.1)) }

func axisFor(all []Samples) timeAxis {
	axis := timeAxis{math.Inf(1), math.Inf(-1)}
	for _, samples := range all {
		for _, took := range samples.Microseconds {
			axis = timeAxis{min(axis.least, math.Floor(decade(took))), max(axis.most, math.Floor(decade(took))+1)}
		}
	}
	return axis
}

func (a timeAxis) x(microseconds float64) string {
	return fmt.Sprintf("%.1f", plotWidth*(decade(microseconds)-a.least)/(a.most-a.least))
}

func (a timeAxis) ticks() (ticks []tick) {
	for power := a.least; power <= a.most; power++ {
		unit := math.Pow(10, power)
		ticks = append(ticks, tick{a.x(unit), time.Duration(math.Round(unit * float64(time.Microsecond))).String()})
		for multiple := 2.0; multiple < 10 && power < a.most; multiple++ {
			ticks = append(ticks, tick{X: a.x(multiple * unit)})
		}
	}
	return ticks
}

// latencyPlots share one axis, so that they can be compared.
func latencyPlots(all []Samples) (plots []plot) {
	axis := axisFor(all)
	for _, samples := range all {
		if len(samples.Microseconds) == 0 {
			continue
		}
		i := slices.IndexFunc(plots, func(p plot) bool { return p.Command == samples.Command })
		if i < 0 {
			i, plots = len(plots), append(plots, plot{Command: samples.Command, Ticks: axis.ticks()})
		}
		var path strings.Builder
		fmt.Fprintf(&path, "M%s %d", axis.x(samples.Microseconds[0]), plotHeight)
		for done, took := range samples.Microseconds {
			fmt.Fprintf(&path, "H%sV%.1f", axis.x(took), plotHeight*(1-float64(done+1)/float64(len(samples.Microseconds))))
		}
		plots[i].Curves = append(plots[i].Curves, curve{samples.percentiles(), samples.Mediated, path.String()})
	}
	return plots
}
