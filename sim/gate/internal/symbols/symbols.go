// Package symbols tells a driver's own functions from those of its language and of Doorbell, by their names.
// The names come from the driver, so one that wants to can pass its code off as a library's.
package symbols

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxNameBytes is where a name is cut.
const MaxNameBytes = 256

// Origin says whose a function is.
type Origin uint8

const (
	// Runtime is code that has nothing to say about a request.
	Runtime Origin = iota
	// Helper is library code that may compare values on the driver's behalf, such as a search of a slice.
	Helper
	// Own is the driver's.
	Own
)

const doorbell = "github.com/doorbell/doorbell/"

var (
	goStandard = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed encoding errors
		expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime
		slices sort strconv strings structs sync syscall testing text time unicode unique unsafe vendor weak`)
	goHelpers     = []string{"bytes", "cmp", "slices", "sort", doorbell + "device/nvme"}
	goWire        = []string{doorbell + "mediator/driver", doorbell + "mediator/driver/guest"}
	goComparisons = regexp.MustCompile(`^(memeqbody|memcmp|runtime\.memequal\d+|runtime\.mapaccess\d_fast\d+)$`)
)

// OfGo takes a name such as "example.com/disk.(*queue).push".
func OfGo(name string) Origin {
	if compared, isEquality := strings.CutPrefix(name, "type:.eq."); isEquality {
		return min(OfGo(strings.TrimLeft(compared, "[]0123456789")), Helper)
	}
	plain, _, _ := strings.Cut(name, "[") // type arguments have slashes and dots of their own
	folder := strings.LastIndexByte(plain, '/') + 1
	last, _, hasPackage := strings.Cut(plain[folder:], ".")
	path := plain[:folder] + last
	first, _, _ := strings.Cut(path, "/")
	switch {
	case slices.Contains(goHelpers, path), goComparisons.MatchString(name):
		return Helper
	case !hasPackage, strings.Contains(path, ":"), slices.Contains(goStandard, first), slices.Contains(goWire, path):
		return Runtime
	}
	return Own
}

// ShortGo leaves the folders out of a name.
func ShortGo(name string) string {
	plain, _, _ := strings.Cut(name, "[")
	return name[strings.LastIndexByte(plain, '/')+1:]
}

var (
	comparisons = regexp.MustCompile(`^(memcmp|bcmp|bsearch)$|^<?(core::(slice|cmp|iter|ops)|alloc::(collections|vec))::`)
	libraries   = regexp.MustCompile(`^_|^(dl)?(malloc|calloc|realloc|free)$|^(mem(cpy|move|set)|sbrk|abort|strlen|rust_.*)$|printf|` +
		`^<?(core|alloc|std|dlmalloc|hashbrown|compiler_builtins|panic_\w+|addr2line|gimli|object|miniz_oxide|adler2?|memchr|rustc_demangle|__rustc)::`)
)

// Of takes the name of a function in C, or one in Rust as [Demangle] returns it. A function with no name counts as the driver's.
func Of(name string) Origin {
	switch {
	case comparisons.MatchString(name):
		return Helper
	case libraries.MatchString(name):
		return Runtime
	}
	return Own
}

var (
	rustHash    = regexp.MustCompile(`^h[0-9a-f]{16}$`)
	rustEscapes = strings.NewReplacer("_$LT$", "<", "$LT$", "<", "$GT$", ">", "$u20$", " ", "$RF$", "&", "$C$", ",", "..", "::")
	// rustCrate is the first crate in a name of the newer form. It may have a number that tells it from its namesakes.
	rustCrate = regexp.MustCompile(`^_R.*?C(s[0-9a-zA-Z]*_)?([1-9].*)`)
)

// Demangle returns the path in a name that Rust's compiler made, and any other name as it is.
func Demangle(name string) string {
	rest, isMangled := strings.CutPrefix(name, "_ZN")
	if match := rustCrate.FindStringSubmatch(name); match != nil {
		rest, isMangled = match[2], true
	}
	var parts []string
	for isMangled {
		digits := len(rest) - len(strings.TrimLeft(rest, "0123456789"))
		length, err := strconv.Atoi(rest[:digits])
		if err != nil || length > len(rest)-digits {
			break
		}
		if part := rest[digits:][:length]; !rustHash.MatchString(part) {
			parts = append(parts, rustEscapes.Replace(part))
		}
		rest = rest[digits+length:]
	}
	if len(parts) == 1 {
		parts = append(parts, rest)
	}
	if parts == nil {
		return name
	}
	return strings.Join(parts, "::")
}
