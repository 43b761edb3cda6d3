package hadoop

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// location is a path with slashes, in the cluster or on this machine.
type location struct {
	path  string
	local bool
}

// String writes it as Shoal's own commands take it.
func (l location) String() string {
	if l.local {
		return filepath.FromSlash(l.path)
	}
	return names.Scheme + l.path
}

func (l location) join(name string) location { return location{path.Join(l.path, name), l.local} }

func (l location) parent() location { return location{path.Dir(l.path), l.local} }

// A scheme has two letters or more, as one is a drive on Windows.
var uriParts = regexp.MustCompile(`(?s)^([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*))?(/.*)?$`)

// uri returns a URI and its scheme, host and path, or nil for a plain path.
func uri(text string) []string {
	if !strings.Contains(text, ":/") {
		return nil
	}
	return uriParts.FindStringSubmatch(text)
}

// home is where relative paths in the cluster start.
func (o Options) home() string { return path.Join("/user", o.Properties[streaming.User]) }

// locate reads a path that is on the default file system unless it says otherwise.
func (o Options) locate(text string) (location, error) {
	fs := cmp.Or(strings.TrimSpace(o.Properties[streaming.DefaultFS]), "hdfs:///")
	if uri(text) != nil || fs == "local" {
		return o.locateFrom(text, true)
	}
	root, err := o.locateFrom(fs, false)
	if uri(fs) == nil || err != nil {
		return root, fmt.Errorf("%s, which -fs sets, is %s; Shoal takes only hdfs:/// with no host, for its own cluster, or file:///", streaming.DefaultFS, fs)
	}
	return o.locateFrom(text, root.local)
}

func (o Options) locateFrom(text string, local bool) (location, error) {
	m := uri(text)
	switch {
	case text == "":
		return location{}, fmt.Errorf("a path is empty")
	case m == nil && local:
		return location{path.Clean(filepath.ToSlash(text)), true}, nil
	case m == nil && path.IsAbs(text):
		return location{path: path.Clean(text)}, nil
	case m == nil:
		return location{path: path.Join(o.home(), text)}, nil
	}
	scheme, host, rest := strings.ToLower(m[1]), m[2], path.Clean("/"+m[3])
	switch {
	case scheme == "file" && host != "" && host != "localhost":
		return location{}, fmt.Errorf("%s names the host %s; a path on this machine has three slashes, as in file:///tmp/data", text, host)
	case scheme == "file" && filepath.VolumeName(rest[1:]) != "":
		return location{rest[1:], true}, nil
	case scheme == "file":
		return location{rest, true}, nil
	case scheme != "hdfs" && scheme != "shoal":
		return location{}, fmt.Errorf("%s is on a file system that Shoal does not read; copy it here, and then use file:// or 'hadoop fs -put'", text)
	case host != "":
		return location{}, fmt.Errorf("%s names a host, and Shoal cannot reach a cluster of Hadoop's; for a path in this one write hdfs:///path", text)
	}
	return location{path: rest}, nil
}

// splitPaths cuts a list at the commas that are outside braces.
func splitPaths(list string) (paths []string) {
	depth, start := 0, 0
	for i, c := range list {
		switch {
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case c == ',' && depth == 0:
			paths, start = append(paths, list[start:i]), i+1
		}
	}
	return append(paths, list[start:])
}

// flatten spells out the braces that have a slash within, so that a pattern can be matched name by name.
func flatten(pattern string) (patterns []string) {
	depth, open := 0, 0
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '{':
			if depth++; depth == 1 {
				open = i
			}
		case c == '}' && depth > 0:
			if depth--; depth == 0 && strings.Contains(pattern[open:i], "/") {
				for _, choice := range splitPaths(pattern[open+1 : i]) {
					patterns = append(patterns, flatten(pattern[:open]+choice+pattern[i+1:])...)
				}
				return patterns
			}
		}
	}
	return []string{pattern}
}
