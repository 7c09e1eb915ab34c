package engine

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/doorbell/doorbell/mediator/driver"
	"github.com/doorbell/doorbell/sim/internal/client"
	"github.com/doorbell/doorbell/sim/internal/coverage"
	"github.com/doorbell/doorbell/sim/trace"
)

// age is how much one mediator has done.
type age struct {
	commands, mostPending int
	// youngSize is its size after youngCommands, and nextWeighing the count of commands at which it is next looked at.
	youngSize, nextWeighing int
	// narrow holds, for each time that it was looked at, its fields of 32 bits.
	narrow []map[string]uint64
}

const youngCommands = 4096

// countAge is called for a request that is about to be submitted.
func (e *Engine) countAge(id uint64) {
	e.coverage.ReachIf(id > math.MaxUint32, coverage.LargeID)
	e.coverage.ReachIf(id != 0 && e.requests.named(driver.RequestID(id)).State == client.Ended, coverage.ReusedID)
	e.coverage.ReachIf(e.recorder.Now > math.MaxUint32*time.Millisecond, coverage.OldClock)
	if e.age.mostPending = max(e.age.mostPending, len(e.pending)+1); e.age.commands >= max(e.age.nextWeighing, youngCommands) {
		e.weigh()
	}
}

// CommandsOfMediator counts those that the latest mediator has sent.
func (v View) CommandsOfMediator() int { return v.e.age.commands }

// weigh requires that the trusted base's memory follows the requests that are pending, and not those that it has served.
func (e *Engine) weigh() {
	a, size := &e.age, scale{seen: map[uintptr]bool{}, narrow: map[string]uint64{}}
	size.add(reflect.ValueOf(e.mediator))
	size.add(reflect.ValueOf(e.log.Log))
	for _, d := range e.drivers.All() {
		port, host := d.Current().Trusted()
		size.add(reflect.ValueOf(port))
		size.add(reflect.ValueOf(host))
	}
	if a.nextWeighing == 0 {
		a.youngSize = size.items
	}
	e.coverage.ReachIf(a.commands >= 1<<16, coverage.LongLife)
	a.nextWeighing = 2 * max(a.nextWeighing, youngCommands)
	a.narrow = append(a.narrow, size.narrow)
	e.requireWideCounts()
	if allowed := 1024 + a.mostPending*(64+16*len(e.drivers.All())); size.items-a.youngSize > allowed {
		e.recorder.Add(&trace.Misconduct{Kind: trace.Growth, What: fmt.Sprintf(
			"the mediator held %d items after %d commands and %d after %d, with never more than %d requests pending", a.youngSize, youngCommands, size.items, a.commands, a.mostPending)})
	}
}

// requireWideCounts finds a field of 32 bits that counts the mediator's work. No run is long enough to wrap one,
// but a busy day is. Such a field gains about twice as much each time that the commands have doubled.
func (e *Engine) requireWideCounts() {
	const looks = 4
	if len(e.age.narrow) != looks {
		return
	}
	for _, field := range slices.Sorted(maps.Keys(e.age.narrow[0])) {
		counts, gain := true, uint64(youngCommands/128)
		for i := 1; i < looks && counts; i++ {
			was, is := e.age.narrow[i-1][field], e.age.narrow[i][field]
			counts, gain = is > was && 2*(is-was) >= 3*gain, is-was
		}
		if counts {
			e.recorder.Add(&trace.Misconduct{Kind: trace.Growth, What: fmt.Sprintf(
				"%s has 32 bits and grows with every command, to %d after %d, so it will wrap", field, e.age.narrow[looks-1][field], e.age.commands)})
		}
	}
}

// scale counts what a value can reach, but through interfaces, which lead to what was passed in.
type scale struct {
	items int
	seen  map[uintptr]bool
	// narrow has the greatest value of each field of 32 bits, by its type's name and its own.
	narrow map[string]uint64
}

func (s *scale) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() && !s.seen[v.Pointer()] {
			s.seen[v.Pointer()] = true
			s.items++
			s.add(v.Elem())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			switch field := v.Field(i); field.Kind() {
			case reflect.Uint32, reflect.Int32:
				name := v.Type().String() + "." + v.Type().Field(i).Name
				s.narrow[name] = max(s.narrow[name], valueOf(field))
			default:
				s.add(field)
			}
		}
	case reflect.Map:
		s.items += v.Len()
	case reflect.Slice:
		s.addSlice(v)
	}
}

func (s *scale) addSlice(v reflect.Value) {
	switch element := v.Type().Elem(); {
	case element == reflect.TypeFor[[]byte]():
		s.items += v.Len() // the pages themselves are the client's
	case element.Kind() == reflect.Uint8 || element.Name() == "IOVA":
		s.items += v.Len() / 512 // a long transfer's list is no leak
	default:
		s.items += v.Len()
		for i := range v.Len() {
			s.add(v.Index(i))
		}
	}
}

func valueOf(integer reflect.Value) uint64 {
	if integer.CanUint() {
		return integer.Uint()
	}
	return uint64(max(integer.Int(), 0))
}
