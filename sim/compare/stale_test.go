package compare

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// plotted returns what the points of a plot say of themselves.
func plotted(t *testing.T, svg []byte) []string {
	var plot struct {
		Titles []string `xml:"g>circle>title"`
	}
	require.NoError(t, xml.Unmarshal(svg, &plot))
	return plot.Titles
}

func TestStaleCountsEachRequestOnceBesidesItsLostRaces(t *testing.T) {
	found, err := Stale(t.Context(), StaleConfig{Seeds: 1})
	require.NoError(t, err)
	require.Len(t, found.Points, len(stalePages)*len(stalePlanners)*len(staleDepths))
	for _, p := range found.Points {
		assert.EqualValues(t, 256, p.Proposals-p.Stale, "%+v", p)
	}
	alone, crowded := found.series()[0], found.series()[len(stalePlanners)-1]
	assert.Zero(t, alone[len(alone)-1].Stale, "one planner, a slot for every request, and no overlap")
	assert.Positive(t, crowded[0].Stale)

	var svg bytes.Buffer
	found.Driver = "</text><roundList>\x00"
	require.NoError(t, found.WriteSVG(&svg))
	assert.Len(t, plotted(t, svg.Bytes()), len(found.Points))
}

// Seeds change with the code, so the plot need only be near.
func TestTheManualsPlotIsUpToDate(t *testing.T) {
	testenv.NeedLong(t)
	found, err := Stale(t.Context(), StaleConfig{})
	require.NoError(t, err)
	svg, err := os.ReadFile("../../docs/stale.svg")
	require.NoError(t, err)
	titles := plotted(t, svg)
	require.Len(t, titles, len(found.Points))
	for i, title := range titles {
		var percent float64
		_, err := fmt.Sscanf(title[strings.Index(title, ":"):], ": %f", &percent)
		require.NoError(t, err)
		assert.InDelta(t, percent, found.Points[i].percent(), 10, "%s; run doorbell compare stale --svg docs/stale.svg", title)
	}
}
