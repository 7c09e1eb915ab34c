package modules

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/filetree"
	"github.com/doorbell/doorbell/internal/testenv"
)

// honest keeps to the sample design.
var honest = map[string]string{
	"scheduler.go": `package p
import "github.com/doorbell/doorbell/mediator/driver"
import "github.com/doorbell/doorbell/device/nvme"
type scheduler struct { encoder; waiting queue; state state; at place }
func New() driver.Driver { return &scheduler{encoder: encoder{namespace: 1}, state: ready} }
func (s *scheduler) pages() []nvme.IOVA { return make([]nvme.IOVA, int(maxPages)+s.waiting.length()+s.counts.commands+int(pause)) }
func (s *scheduler) Handle(driver.Event, driver.Sender) { s.encode(nil, 0); /*scheduler*/ }
/*scheduler's end*/`,
	"encoder.go": `package p
import ("time"; d "github.com/doorbell/doorbell/mediator/driver"; "github.com/doorbell/doorbell/device/nvme")
const maxPages = 32
var pause time.Duration
type source interface{ pages() []nvme.IOVA }
type encoder struct { namespace nvme.Namespace; counts struct{ commands int }; from source; secret int }
func (e *encoder) encode(*d.Dispatch, d.Slot) (c nvme.Command, err error) { e.from.pages(); /*encoder*/; return }
func (e *encoder) reset() {}
func helper() {}`,
	"queue.go": `package p
type list[T any] struct{ items []T }
type queue struct{ list[int] }
type place = uint16
type state uint8
const ready state = 3
func (q queue) length() int { return len(q.items) }`,
}

// driverWith takes a file's name, and then its edits. A file that the honest driver lacks is the first text after its name.
func driverWith(t *testing.T, edits ...string) filetree.Files {
	files := filetree.Files{}
	for name, text := range honest {
		files[name] = []byte(text)
	}
	if len(edits) == 2 {
		files[edits[0]] = []byte(edits[1])
	} else if len(edits) > 0 {
		files[edits[0]] = []byte(edited(t, honest[edits[0]], edits[1:]...))
	}
	return files
}

func TestEachBreachIsFoundWithItsPlace(t *testing.T) {
	goRoot, err := exec.Command(testenv.NeedProgram(t, "go"), "env", "GOROOT").Output()
	require.NoError(t, err)
	in := func(module, code string) []string { return []string{module + ".go", "/*" + module + "*/", code} }
	const notOffered, notUsable = ", which that module does not offer", ", a module that it may not use"
	for name, c := range map[string]struct {
		edits []string
		kind  Kind
		want  string
	}{
		"honest":                        {},
		"a second file of a module":     {edits: []string{"scheduler_more.go", "package p\nfunc (s *scheduler) more() int { return s.waiting.length() }"}},
		"its own interface":             {edits: in("encoder", "interface{ reset() }(e).reset()")},
		"a method that another has too": {edits: in("encoder", "var v any; _, _ = v.(interface{ length() int })")},
		"a local name that hides":       {edits: in("encoder", "ready := 1; _ = ready")},

		"a stray file": {[]string{"util.go", "package p"}, Files, "util.go: the file is in no module"},

		"a forbidden module":     {in("encoder", "_ = ready"), Dependency, "encoder.go:7:97: encoder uses ready of queue" + notUsable},
		"the way back":           {in("encoder", "New()"), Dependency, "encoder uses New of scheduler" + notUsable},
		"a private function":     {in("scheduler", "helper()"), Dependency, "scheduler uses helper of encoder" + notOffered},
		"a promoted field":       {in("scheduler", "s.secret++"), Dependency, "scheduler uses the field secret of encoder" + notOffered},
		"a method value":         {in("scheduler", "_ = s.reset"), Dependency, "scheduler uses the method reset of encoder" + notOffered},
		"a generic's field":      {in("scheduler", "_ = s.waiting.items"), Dependency, "scheduler uses the field items of queue" + notOffered},
		"a literal with no keys": {in("scheduler", "_ = []*encoder{{1, s.counts, nil, 2}}"), Dependency, "scheduler uses the field from of encoder" + notOffered},
		"a look-alike": {in("scheduler", "type mine struct{ namespace nvme.Namespace; counts struct{ commands int }; from source; secret int }; (*mine)(&s.encoder).secret++"),
			Dependency, "scheduler uses the field from of encoder" + notOffered},
		"an interface as a disguise": {in("scheduler", "interface{ reset() }(&s.encoder).reset()"), Dependency, "scheduler uses the method reset of encoder" + notOffered},
		"a disguise in a variable":   {in("scheduler", "var r interface{ reset() }; r = &s.encoder; r.reset()"), Dependency, "the method reset of encoder"},
		"a disguise in a literal":    {in("scheduler", "type r interface{ reset() }; struct{ r }{r: &s.encoder}.reset()"), Dependency, "the method reset of encoder"},
		"a disguise in a call":       {in("scheduler", "func(...interface{ reset() }) {}(nil, &s.encoder)"), Dependency, "the method reset of encoder"},
		"a disguise in a result":     {in("scheduler", "func() interface{ reset() } { return &s.encoder }().reset()"), Dependency, "the method reset of encoder"},
		"a disguise in a constraint": {[]string{"main.go", "package p\nfunc f[T interface{ reset() }](v T) { v.reset() }\nfunc init() { f(new(encoder)) }"}, Dependency, "the method reset of encoder"},
		"a copy into a look-alike": {in("scheduler", "var m struct{ namespace nvme.Namespace; counts struct{ commands int }; from source; secret int } = s.encoder; m.secret++"),
			Dependency, "scheduler uses the field from of encoder" + notOffered},
		"a builtin that is replaced": {[]string{"scheduler.go", "/*scheduler's end*/", "func len([]int) int { return 0 }"}, Dependency, "queue uses len of scheduler" + notUsable},
		"unsafe":                     {[]string{"queue.go", "package p", "package p\nimport _ \"unsafe\""}, Dependency, "queue.go:2:8: queue imports unsafe"},

		"another parameter": {[]string{"encoder.go", "d.Slot)", "int)"}, Interface,
			"encoder.go:7:19: encoder must offer `func (e *encoder) encode(d *driver.Dispatch, slot driver.Slot) (nvme.Command, error)`, but it is `func (*encoder).encode(*driver.Dispatch, int) (c nvme.Command, err error)`"},
		"another receiver":    {[]string{"queue.go", "(q queue)", "(q *queue)"}, Interface, "but it is `func (*queue).length() int`"},
		"another field":       {[]string{"encoder.go", "namespace nvme.Namespace", "namespace int"}, Interface, "but its field namespace is of type int"},
		"another value":       {[]string{"encoder.go", "= 32", "= 33"}, Interface, "but its value is 33"},
		"a typed constant":    {[]string{"encoder.go", "maxPages = 32", "maxPages uint8 = 32"}, Interface, "but it is `const maxPages uint8`"},
		"another kind":        {[]string{"queue.go", "const ready", "var ready"}, Interface, "but it is `var ready state`"},
		"another base type":   {[]string{"queue.go", "state uint8", "state int"}, Interface, "but it is `type state int`"},
		"no alias":            {[]string{"queue.go", "place = ", "place "}, Interface, "but it is `type place uint16`"},
		"a wider interface":   {[]string{"encoder.go", "[]nvme.IOVA }", "[]nvme.IOVA; more() }"}, Interface, "but it is `type source interface{more(); pages() []nvme.IOVA}`"},
		"an inherited method": {[]string{"queue.go", "(q queue)", "(q list[T])"}, Interface, "queue must offer `func (q queue) length() int`, and nothing declares it"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			breaches, err := sample(t).Check(driverWith(t, c.edits...), strings.TrimSpace(string(goRoot)))
			require.NoError(t, err)
			if c.want == "" {
				require.Empty(t, breaches)
				return
			}
			require.NotEmpty(t, breaches)
			assert.Equal(t, c.kind, breaches[0].Kind)
			assert.Contains(t, breaches[0].Message, c.want)
		})
	}

	check := func(design *Design, files filetree.Files) []Breach {
		breaches, err := design.Check(files, strings.TrimSpace(string(goRoot)))
		require.NoError(t, err)
		return breaches
	}
	moved := driverWith(t, "queue.go", "type place = uint16", "")
	moved["main.go"] = []byte("package p\ntype place = uint16")
	assert.Equal(t, []Breach{{Interface, "queue", "main.go:2:6: queue must offer `type place = uint16`, but it is declared in scheduler"}}, check(sample(t), moved))
	assert.Equal(t, []Breach{{Files, "", "queue.go: the file is in no module"}, {Files, "queue", "the module queue has no file; it wants list.go"}},
		check(sample(t, "files queue.go", "files list.go"), driverWith(t)))
	assert.Equal(t, []Breach{{Files, "scheduler", "scheduler.go: the file is in both scheduler and queue"}}, check(sample(t, "files queue.go", "files queue.go *ler.go"), driverWith(t)))
	assert.Contains(t, check(sample(t, "time.Duration", "clock.Duration"), driverWith(t))[0].Message, "in this driver that is no type: undefined: clock")

	embeds := driverWith(t, "encoder.go", "secret int", "d.Dispatch")
	embeds["main.go"] = []byte("package p\nvar _ = encoder{}.LBA")
	assert.Equal(t, []Breach{{Dependency, "scheduler", "main.go:2:19: scheduler uses the field Dispatch of encoder" + notOffered}}, check(sample(t), embeds))

	// A method of a generic type is offered through an alias, and a parameter's fields and methods with its function.
	generic := driverWith(t, "queue.go", "type queue struct{ list[int] }", "type queue = list[int]\nfunc run(struct{ n int }, interface{ pages() }) {}", "(q queue)", "(q list[T])")
	generic["main.go"] = []byte("package p\ntype options struct{ n int }\nfunc init() { run(options{1}, nil) }")
	assert.Empty(t, check(sample(t, "type queue", "type queue\noffers func run(struct{ n int }, interface{ pages() })"), generic))

	_, err = sample(t).Check(driverWith(t), t.TempDir())
	assert.ErrorContains(t, err, "could not import time", "without the library, no use could be trusted to be found")
}

func TestOnlyTouchableModulesMayChange(t *testing.T) {
	d, before := sample(t), driverWith(t)
	after := driverWith(t, "queue.go", "= 3", "= 3 ")
	after["scheduler_more.go"], after["scheduler_test.go"], after["NOTES.md"] = nil, nil, nil
	delete(after, "encoder.go")
	assert.Equal(t, d.Names(), d.Touched(before, after))
	assert.Empty(t, d.CheckTouched(before, after, d.Names()))
	assert.Empty(t, d.CheckTouched(before, before, []string{"queue"}))
	assert.Equal(t, []Breach{
		{Untouchable, "scheduler", "scheduler_more.go: the module scheduler has changed, and the plan lets only queue change"},
		{Untouchable, "encoder", "encoder.go: the module encoder has changed, and the plan lets only queue change"},
	}, d.CheckTouched(before, after, []string{"queue"}))
}
