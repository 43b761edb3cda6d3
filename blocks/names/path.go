// Package names turns the ledger's name records into a tree of files.
//
// A write adds entries and removes versions that it has seen. The tree is the
// same whatever order writes arrive in. When two versions of a name are left,
// every peer picks the same winner, and the other shows as NAME.conflict-ID.
// A removed version stays in the trash, and keeps its blocks, until it is released.
package names

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/ledger"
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
		if !storable(name) {
			return "", fault.Errorf(fault.Invalid, "%q cannot be a name in the cluster; use up to %d bytes of UTF-8", name, maxName)
		}
	}
	return p, nil
}

// conflictName matches the name under which a conflict's loser shows.
var conflictName = regexp.MustCompile(`(?s)^(.+)\.conflict-[0-9a-f]{8}$`)

// withoutConflict returns the name that a loser was written under, or else name.
func withoutConflict(name string) string {
	if !strings.Contains(name, ".conflict-") {
		return name
	}
	return conflictName.ReplaceAllString(name, "$1")
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && utf8.ValidString(name) && !strings.ContainsAny(name, "/\x00")
}

// storable allows for a conflict's name, which may be longer than any that was written.
func storable(name string) bool { return validName(name) && len(withoutConflict(name)) <= maxName }

func join(folder, name string) string { return strings.TrimSuffix(folder, "/") + "/" + name }

func elements(clean string) []string {
	if clean == Root {
		return nil
	}
	return strings.Split(clean[1:], "/")
}

// Topic returns the ledger topic of a clean path: its top-level folder.
func Topic(clean string) string {
	top, _, _ := strings.Cut(clean[1:], "/")
	return Root + withoutConflict(top)
}

// Topics is a set of ledger topics, which turns into ledger.Everyone when they are many.
type Topics []string

// Add reports whether the set has changed.
func (t *Topics) Add(topic string) bool {
	if slices.Contains(*t, topic) || t.Everyone() {
		return false
	}
	if *t = append(*t, topic); len(*t) > ledger.MaxTopics {
		*t = Topics{ledger.Everyone}
	}
	return true
}

// Everyone reports whether the set has come to stand for all topics.
func (t *Topics) Everyone() bool { return slices.Contains(*t, ledger.Everyone) }

// Within reports whether a clean path is a folder's, or below it.
func Within(clean, folder string) bool {
	return folder == Root || strings.HasPrefix(clean+"/", folder+"/")
}

// Hidden reports whether a name in a folder is not data, such as _SUCCESS or .keep.
func Hidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }
