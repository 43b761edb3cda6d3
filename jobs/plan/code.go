package plan

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Hash is the SHA-256 of a build or a side file, in hexadecimal.
type Hash string

// Target is what a build is for: Script, Wasm, or a platform such as "linux/amd64".
type Target string

// The targets that any peer can run.
const (
	Script Target = "script"
	Wasm   Target = "wasm"
)

// Platforms are the targets whose native code can be confined.
var Platforms = []Target{"linux/amd64", "linux/arm64"}

// Code is a job's program, and all that the program is given beside its input.
type Code struct {
	// Name is a built-in's, or that of the job's file or folder.
	Name string
	// Builds is empty for a built-in.
	Builds map[Target]Hash
	// Module starts the names of a Go job's own files in a stack trace.
	Module string

	Params   map[string]string
	Files    map[string]Hash    // side files, by name
	Archives map[string]Archive // those of them that commands get unpacked
	Seed     uint64
	// Format and Output are the formats that the user has asked for, if any.
	Format, Output string
	// Printed is set for commands whose output is to be printed, and so can have no files of theirs.
	Printed bool
}

// The built-ins that run commands.
const (
	Exec      = "exec"
	Streaming = "streaming"
)

// RunsCommands reports whether the job runs programs that nothing confines.
func (c Code) RunsCommands() bool { return c.Builtin() && (c.Name == Exec || c.Name == Streaming) }

// Archive is a way in which one file holds a folder.
type Archive string

// The archives.
const (
	Zip     Archive = "zip"
	Tar     Archive = "tar"
	TarGzip Archive = "tgz"
)

// Builtin reports whether the job comes with Shoal.
func (c Code) Builtin() bool { return len(c.Builds) == 0 }

// Hashes lists the builds and side files.
func (c Code) Hashes() (all []Hash) {
	for _, hash := range c.Builds {
		all = append(all, hash)
	}
	for _, hash := range c.Files {
		all = append(all, hash)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// SuccessName is the empty file that marks a job's output as whole.
const SuccessName = "_SUCCESS"

// CheckName refuses a name that a job may not give to a file in its output.
func CheckName(name string) error {
	const longestElement, longestName = 255, 1024
	elements := strings.Split(name, "/")
	switch {
	case len(name) > longestName || slices.ContainsFunc(elements, func(e string) bool { return len(e) > longestElement }):
		return fmt.Errorf("the file name %.40q… is too long", name)
	case !fs.ValidPath(name) || name == "." || strings.ContainsAny(name, "\\\x00") || strings.EqualFold(elements[0], SuccessName):
		return fmt.Errorf("%q cannot name a file in the output; use a relative path in UTF-8, such as a/b.png", name)
	}
	return nil
}

// Names is the paths of an output's files, and false for each of their folders.
type Names map[string]bool

// Take adds a file, unless its name is taken or needs a file to be a folder.
func (n Names) Take(name string) error {
	if _, taken := n[name]; taken {
		return ErrTwice(name)
	}
	n[name] = true
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if n[folder] {
			return ErrTwice(folder)
		}
		n[folder] = false
	}
	return nil
}

// LocalPath returns where a file of an output goes within a folder on this machine.
func LocalPath(dir, name string) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", fmt.Errorf("%q cannot name a file on this system", name)
	}
	return filepath.Join(dir, local), nil
}

// ErrTwice refuses a second file of one name in an output.
func ErrTwice(name string) error {
	return fmt.Errorf("the job gives two things the name %q in its output; make each file's name its own, or group by it first", name)
}

// PartName returns the path of a task's part within the output. Names sort in part order.
func (s Stage) PartName(task int) string {
	return path.Join(s.Folder, fmt.Sprintf("part-%0*d", max(5, len(strconv.Itoa(s.Tasks-1))), task))
}
