//go:build linux

package vm

import (
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
)

// addOwnProgram adds this executable and, if it is dynamic, what it needs to start.
func (a *archive) addOwnProgram() error {
	isDynamic, err := a.addProgram(programPath, ownExecutable)
	if err == nil && isDynamic {
		err = a.addLoadedLibraries()
	}
	return err
}

// addHostProgram adds another program, with the libraries that the dynamic linker finds for it.
func (a *archive) addHostProgram(source string) error {
	isDynamic, err := a.addProgram(path.Join(ProgramFolder, path.Base(source)), source)
	if err != nil || !isDynamic {
		return err
	}
	listing, err := exec.Command("ldd", "--", source).Output()
	if err != nil {
		return fmt.Errorf("ldd: %w", err)
	}
	for line := range strings.Lines(string(listing)) {
		name, rest, isLibrary := strings.Cut(strings.TrimSpace(line), " => ")
		if !isLibrary {
			continue
		}
		library, _, isFound := strings.Cut(rest, " (0x")
		if !isFound {
			return fmt.Errorf("its library %s is %s", name, rest)
		}
		if err := a.addCopy(path.Join(libraryFolder, path.Base(name)), library); err != nil {
			return err
		}
	}
	return nil
}

// addProgram adds an executable and its dynamic linker, and reports whether it has one.
func (a *archive) addProgram(name, source string) (isDynamic bool, err error) {
	program, err := elf.Open(source)
	if err != nil {
		return false, fmt.Errorf("it must be an ELF executable: %w", err)
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		text, err := io.ReadAll(segment.Open())
		if err != nil {
			return false, err
		}
		interpreter := strings.TrimRight(string(text), "\x00")
		if err := a.addCopy(path.Join("/", interpreter), interpreter); err != nil {
			return false, err
		}
		isDynamic = true
	}
	return isDynamic, a.addCopy(name, source)
}

// addLoadedLibraries copies those that this process has loaded, which saves repeating
// the dynamic linker's search.
func (a *archive) addLoadedLibraries() error {
	mappings, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(mappings)) {
		at := strings.IndexByte(line, '/')
		if at < 0 || !strings.Contains(line[:at], " r-xp ") {
			continue
		}
		// After an upgrade, the new library at the same path serves as well.
		source := strings.TrimSuffix(strings.TrimSpace(line[at:]), " (deleted)")
		if name := sharedName(source); name != "" {
			if err := a.addCopy(path.Join(libraryFolder, name), source); err != nil {
				return err
			}
		}
	}
	return nil
}

// sharedName returns the name that programs ask for a library by, or "".
func sharedName(library string) string {
	file, err := elf.Open(library)
	if err != nil {
		return ""
	}
	defer file.Close()
	names, _ := file.DynString(elf.DT_SONAME)
	return strings.Join(names, "")
}
