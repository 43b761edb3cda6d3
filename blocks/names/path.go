// Package names turns the ledger's name records into a tree of files.
//
// A write adds entries and removes versions that it has seen. The tree is the
// same whatever order writes arrive in. When two versions of a name are left,
// every peer picks the same winner, and the other shows as NAME.conflict-ID.
package names

import (
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/shoalmr/shoal/dht/fault"
)

const (
	// Scheme marks a path as being in the cluster.
	Scheme = "shoal:"
	// Root is the top folder.
	Root = "/"

	maxName = 255
	maxPath = 4096
)

// Clean returns a cluster path in its one spelling, without the scheme.
func Clean(p string) (string, error) {
	p = strings.TrimPrefix(p, Scheme)
	switch {
	case !path.IsAbs(p):
		return "", fault.Errorf(fault.Invalid, "%q is not a cluster path; they start with a slash, as in /%s", p, p)
	case len(p) > maxPath:
		return "", fault.Errorf(fault.Invalid, "a path of %d bytes is over the limit of %d", len(p), maxPath)
	}
	p = path.Clean(p)
	for _, name := range elements(p) {
		// A conflict's name may be longer than any that can be written.
		if !validName(name) && !validName(withoutConflict(name)) {
			return "", fault.Errorf(fault.Invalid, "%q cannot be a name in the cluster; use up to %d bytes of UTF-8", name, maxName)
		}
	}
	return p, nil
}

// conflictName matches the name under which a conflict's loser shows.
var conflictName = regexp.MustCompile(`(?s)^(.+)\.conflict-[0-9a-f]{8}$`)

// withoutConflict returns the name that a loser was written under, or else name.
func withoutConflict(name string) string { return conflictName.ReplaceAllString(name, "$1") }

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxName &&
		utf8.ValidString(name) && !strings.ContainsAny(name, "/\x00")
}

func elements(clean string) []string {
	if clean == Root {
		return nil
	}
	return strings.Split(clean[1:], "/")
}

// Topic returns the ledger topic of a clean path: its top-level folder.
func Topic(clean string) string {
	top, _, _ := strings.Cut(clean[1:], "/")
	return Root + top
}

// Hidden reports whether a name in a folder is not data, such as _SUCCESS or .keep.
func Hidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }
