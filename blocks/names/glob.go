package names

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/shoalmr/shoal/dht/fault"
)

// IsPattern reports whether a path has any of a glob's special characters.
func IsPattern(p string) bool { return strings.ContainsAny(p, "*?[{") }

// matchName matches as a shell does, where only a dot matches a leading dot.
func matchName(pattern, name string) bool {
	if pattern == name {
		return true
	}
	matches, _ := doublestar.Match(pattern, name) // a malformed pattern matches only itself
	return matches && (name[0] != '.' || pattern[0] == '.')
}

// Glob yields the node at a path or, if there is none, those that the path matches
// as a pattern, in name order. No match is an error.
func (s Snapshot) Glob(clean string, yield func(Node) error) error {
	node, err := s.Stat(clean)
	if err == nil {
		return yield(node)
	} else if !IsPattern(clean) {
		return err
	}
	matched := false
	err = s.glob(Node{Path: Root}, [][]string{elements(clean)}, func(node Node) error {
		matched = true
		return yield(node)
	})
	if err == nil && !matched {
		err = fault.Errorf(fault.NotFound, "nothing matches %s%s; see what there is with 'shoal ls %s'", Scheme, clean, Base(clean))
	}
	return err
}

// glob visits each node once, with all the rests of the pattern that lead to it.
func (s Snapshot) glob(node Node, rests [][]string, yield func(Node) error) error {
	children := s.Children(node)
	if len(rests) == 1 && len(rests[0]) > 0 && !IsPattern(rests[0][0]) {
		children = func(yield func(Node) bool) { // there is no need to list the folder
			if child, found := s.child(node, rests[0][0]); found {
				yield(child)
			}
		}
	}
	for child := range children {
		next, matches := advance(rests, path.Base(child.Path))
		var err error
		if matches {
			err = yield(child)
		}
		if err == nil && len(next) > 0 {
			err = s.glob(child, next, yield)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// advance returns what is left of the rests of a pattern after a name, and whether
// one of them ends with it.
func advance(rests [][]string, name string) (next [][]string, matches bool) {
	keep := func(rest []string) {
		if len(rest) == 0 {
			matches = true
		} else if !slices.ContainsFunc(next, func(other []string) bool { return len(other) == len(rest) }) {
			next = append(next, rest)
		}
	}
	for _, rest := range rests {
		for ; len(rest) > 1 && rest[0] == "**"; rest = rest[1:] {
			if matchName("*", name) {
				keep(rest)
			}
		}
		if matchName(rest[0], name) {
			if keep(rest[1:]); rest[0] == "**" {
				keep(rest)
			}
		}
	}
	return next, matches
}

// MatchAbove returns the shortest start of a clean path that Glob would find for a pattern.
func MatchAbove(pattern, clean string) (match string, matches bool) {
	rests := [][]string{elements(pattern)}
	for _, name := range elements(clean) {
		match = join(match, name)
		if rests, matches = advance(rests, name); matches {
			break
		}
	}
	return match, matches
}

// Base returns the folder that all of a pattern's matches are below.
func Base(pattern string) string {
	for IsPattern(pattern) {
		pattern = path.Dir(pattern)
	}
	return pattern
}
