//go:build linux

package vm

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	channelModules = []string{"virtio_pci", "virtio_console"}
	vfioModules    = []string{"vfio_iommu_type1", "vfio_pci"}
)

// kernel is a kernel image and the modules that the guest will load.
type kernel struct {
	image string
	// modules lists each one after those that it depends on.
	modules []File
}

// findKernel takes the first kernel that is readable and has all the modules.
func findKernel(folder string, modules []string) (kernel, error) {
	target := cmp.Or(folder, os.Getenv(KernelVariable))
	roots := []string{target}
	if target == "" {
		target = filepath.Join(cacheFolder(), "kernel")
		roots = []string{target, "/"}
	}
	var reasons []string
	for _, root := range roots {
		for _, moduleFolder := range moduleFolders(root) {
			k, err := loadKernel(root, moduleFolder, modules)
			if err == nil {
				return k, nil
			}
			reasons = append(reasons, err.Error())
		}
	}
	if len(reasons) == 0 {
		reasons = []string{"found none under " + strings.Join(roots, " or ")}
	}
	quoted := "'" + strings.ReplaceAll(target, "'", `'\''`) + "'"
	return kernel{}, &MissingError{
		What: fmt.Sprintf("a Linux kernel with its modules (%s)", strings.Join(reasons, "; ")),
		Command: fmt.Sprintf(`(mkdir -p %[1]s && cd %[1]s && apt-get download $(apt-cache depends linux-image-amd64 | `+
			`awk '/Depends: linux-image/{print $2}') && for p in linux-image-*.deb; do dpkg -x $p .; done)`, quoted),
	}
}

// cacheFolder is "" for a user who has none.
func cacheFolder() string {
	folder, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(folder, "doorbell")
}

// moduleFolders returns one folder for each kernel under root, by falling name.
func moduleFolders(root string) (folders []string) {
	for _, parent := range []string{"lib/modules", "usr/lib/modules"} {
		entries, _ := os.ReadDir(filepath.Join(root, parent))
		for _, entry := range slices.Backward(entries) {
			folders = append(folders, filepath.Join(root, parent, entry.Name()))
		}
		if len(folders) > 0 {
			break // the two are often one folder
		}
	}
	return folders
}

func loadKernel(root, moduleFolder string, wanted []string) (kernel, error) {
	image := filepath.Join(moduleFolder, "vmlinuz")
	if _, err := os.Stat(image); err != nil {
		image = filepath.Join(root, "boot", "vmlinuz-"+filepath.Base(moduleFolder))
	}
	file, err := os.Open(image)
	if err != nil {
		return kernel{}, err
	}
	file.Close()
	set, err := indexModules(moduleFolder)
	for _, path := range wanted {
		switch name := moduleName(path); {
		case err != nil || !strings.Contains(filepath.Base(path), ".ko"):
		case set.present[name]:
			err = fmt.Errorf("%s is built in, so %s cannot replace it", name, path)
		default:
			set.paths[name] = path
		}
	}
	for _, name := range wanted {
		if err == nil {
			err = set.add(moduleName(name))
		}
	}
	if err != nil {
		return kernel{}, fmt.Errorf("%s: %w", moduleFolder, err)
	}
	return kernel{image, set.ordered}, nil
}

// moduleSet resolves dependencies from the modules themselves, because a
// package that was only unpacked has no modules.dep.
type moduleSet struct {
	paths map[string]string
	// present holds those that are built in or already added.
	present map[string]bool
	ordered []File
}

func moduleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".")
	return strings.ReplaceAll(name, "-", "_")
}

func indexModules(folder string) (*moduleSet, error) {
	set := &moduleSet{paths: map[string]string{}, present: map[string]bool{}}
	builtIn, err := os.ReadFile(filepath.Join(folder, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	for _, path := range strings.Fields(string(builtIn)) {
		set.present[moduleName(path)] = true
	}
	return set, filepath.WalkDir(filepath.Join(folder, "kernel"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.Contains(entry.Name(), ".ko") {
			set.paths[moduleName(path)] = path
		}
		return err
	})
}

func (s *moduleSet) add(name string) error {
	if s.present[name] {
		return nil
	}
	s.present[name] = true
	if s.paths[name] == "" {
		return fmt.Errorf("no module %s", name)
	}
	image, err := readModule(s.paths[name])
	var needs []string
	if err == nil {
		needs, err = s.dependencies(image)
	}
	if err != nil {
		return fmt.Errorf("module %s: %w", name, err)
	}
	for _, need := range needs {
		if err := s.add(need); err != nil {
			return err
		}
	}
	s.ordered = append(s.ordered, File{name + ".ko", image})
	return nil
}

func readModule(path string) ([]byte, error) {
	image, err := os.ReadFile(path)
	switch suffix := filepath.Ext(path); {
	case err != nil || suffix == ".ko":
		return image, err
	case suffix != ".xz":
		return nil, fmt.Errorf("it is compressed as %s, and only .xz can be read", suffix)
	}
	return unpackXZ(image)
}

func (s *moduleSet) dependencies(image []byte) (needs []string, err error) {
	info, err := elfSection(image, ".modinfo")
	for entry := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(entry, "depends="); ok && list != "" {
			for name := range strings.SplitSeq(list, ",") {
				needs = append(needs, moduleName(name))
			}
		}
		// A soft dependency names an algorithm, as ext4's "crypto-crc32c" does,
		// and the guest has no modprobe to fetch it.
		if list, ok := strings.CutPrefix(entry, "softdep=pre:"); ok {
			for _, alias := range strings.Fields(list) {
				if name := moduleName(strings.TrimPrefix(alias, "crypto-")) + "_generic"; s.paths[name] != "" {
					needs = append(needs, name)
				}
			}
		}
	}
	return needs, err
}

func elfSection(image []byte, name string) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(image))
	if err != nil {
		return nil, fmt.Errorf("it is not an ELF file: %w", err)
	}
	section := file.Section(name)
	if section == nil {
		return nil, errors.New("no section " + name)
	}
	return section.Data()
}
