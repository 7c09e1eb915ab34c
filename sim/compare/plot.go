package compare

import (
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
)

// The plot has a panel for each workload, side by side.
const (
	plotHeight            = 400
	plotLeft              = 56
	panelWidth, panelStep = 300, 350
	plotTop, plotBottom   = 124, 344
	gridPercent           = 10
)

// seriesColours can be told apart with the common kinds of colour blindness.
var seriesColours = [...]string{"#0072b2", "#009e73", "#e69f00", "#cc3311"}

type plot struct {
	strings.Builder
	topPercent float64
}

func (p *plot) draw(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *plot) y(percent float64) float64 {
	return plotBottom - (plotBottom-plotTop)*percent/p.topPercent
}

func depthX(depth int) float64 {
	return panelWidth * math.Log2(float64(depth)) / math.Log2(float64(slices.Max(staleDepths)))
}

func planners(count int) string { return words.Plural(uint64(count), "planner") }

// WriteSVG plots the stale rate against the depth, with a line for each number of planners.
func (s *Staleness) WriteSVG(out io.Writer) error {
	p := plot{topPercent: gridPercent}
	for _, point := range s.Points {
		p.topPercent = max(p.topPercent, math.Ceil(point.percent()/gridPercent)*gridPercent)
	}
	p.draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="13" fill="#222">`,
		plotLeft+len(stalePages)*panelStep-24, plotHeight)
	p.draw(`<rect width="100%%" height="100%%" fill="white"/>`)
	p.draw(`<text x="%d" y="28" font-size="16" font-weight="bold">Proposals refused as stale, in the simulator</text>`, plotLeft)
	p.draw(`<text x="%d" y="48" fill="#555">%s</text>`, plotLeft, html.EscapeString(s.method()))
	for i, count := range stalePlanners {
		x := plotLeft + 120*i
		p.draw(`<path d="M%d 72h20" stroke="%s" stroke-width="3"/><text x="%d" y="76">%s</text>`, x, seriesColours[i], x+26, planners(count))
	}
	for i, panel := range slices.Collect(slices.Chunk(s.series(), len(stalePlanners))) {
		p.draw(`<g transform="translate(%d)">`, plotLeft+i*panelStep)
		p.drawAxes(panel[0][0].Pages)
		for i, series := range panel {
			p.drawSeries(series, seriesColours[i])
		}
		p.draw("</g>")
	}
	p.draw("</svg>")
	_, err := io.WriteString(out, p.String())
	return err
}

func (p *plot) drawAxes(pages int) {
	p.draw(`<text y="%d" font-weight="bold">On %s</text>`, plotTop-14, words.Plural(uint64(pages), "page"))
	for percent := 0.0; percent <= p.topPercent; percent += gridPercent {
		p.draw(`<path d="M0 %.1fH%d" stroke="#ddd"/><text x="-8" y="%.1f" text-anchor="end">%.0f%%</text>`, p.y(percent), panelWidth, p.y(percent)+4, percent)
	}
	for _, depth := range staleDepths {
		p.draw(`<text x="%.1f" y="%d" text-anchor="middle">%d</text>`, depthX(depth), plotBottom+20, depth)
	}
	p.draw(`<text x="%d" y="%d" text-anchor="middle">Queue depth</text>`, panelWidth/2, plotBottom+42)
}

func (p *plot) drawSeries(series []StalePoint, colour string) {
	var corners []string
	for _, point := range series {
		x, y := depthX(point.Depth), p.y(point.percent())
		corners = append(corners, fmt.Sprintf("%.1f,%.1f", x, y))
		p.draw(`<circle cx="%.1f" cy="%.1f" r="3" fill="%s"><title>%s at depth %d: %.1f%%</title></circle>`,
			x, y, colour, planners(point.Planners), point.Depth, point.percent())
	}
	p.draw(`<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(corners, " "), colour)
}
