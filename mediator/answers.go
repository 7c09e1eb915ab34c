package mediator

import (
	"slices"

	"github.com/doorbell/doorbell/device/nvme"
	"github.com/doorbell/doorbell/mediator/driver"
)

// answers holds what a [Host] owes its driver for the messages of one step. An observation
// can name 1,025 pages, so repeated ones share them: the memory follows the number of
// messages and the client's buffers, and never their product.
type answers struct {
	// isObservation says for each answer, in order, which of the next two lists has it.
	isObservation []bool
	observations  []driver.Observation
	verdicts      []driver.Verdict

	pages []nvme.IOVA
	// lastPages holds the part of pages that each request was last shown.
	lastPages map[driver.RequestID][]nvme.IOVA
}

func (a *answers) len() int { return len(a.isObservation) }

// clear keeps the memory for the next step, unless only a flood needed so much.
func (a *answers) clear() {
	const mostKept = 1024
	if a.len() > mostKept {
		*a = answers{}
	}
	a.isObservation, a.observations, a.verdicts, a.pages = a.isObservation[:0], a.observations[:0], a.verdicts[:0], a.pages[:0]
	clear(a.lastPages)
}

func (a *answers) addVerdict(verdict driver.Verdict) {
	a.isObservation, a.verdicts = append(a.isObservation, false), append(a.verdicts, verdict)
}

func (a *answers) addObservation(seen driver.Observation) {
	if !slices.Equal(a.lastPages[seen.Request], seen.Pages) {
		if a.lastPages == nil {
			a.lastPages = map[driver.RequestID][]nvme.IOVA{}
		}
		a.pages = append(a.pages, seen.Pages...)
		a.lastPages[seen.Request] = a.pages[len(a.pages)-len(seen.Pages):]
	}
	seen.Pages = a.lastPages[seen.Request]
	a.isObservation, a.observations = append(a.isObservation, true), append(a.observations, seen)
}

// deliver passes on each answer in order. An observation goes out as a copy in lent, which the driver may change.
func (a *answers) deliver(lent *driver.Observation, to func(driver.Event)) {
	observations, verdicts := a.observations, a.verdicts
	for _, isObservation := range a.isObservation {
		if isObservation {
			pages := append(lent.Pages[:0], observations[0].Pages...)
			*lent, observations = observations[0], observations[1:]
			lent.Pages = pages
			to(lent)
		} else {
			to(&verdicts[0])
			verdicts = verdicts[1:]
		}
	}
}
