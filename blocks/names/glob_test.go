package names

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
)

func globTree(t *testing.T) testTree {
	tree := newTree(t)
	write(t, tree, 1, func(d *Draft) error {
		for path := range strings.FieldsSeq("/a.txt /ab.txt /b.log /é.txt /.hidden /r1.txt /r[1].txt /odd[ /d/a.txt /d/e/a.txt /d/e/e/a.txt /d/.git/a.txt /s[1]/x") {
			require.NoError(t, addFile(d, path, 1, Refuse))
		}
		return nil
	})
	return tree
}

func glob(tree testTree, pattern string) (paths []string, err error) {
	err = tree.View(func(s Snapshot) error {
		return s.Glob(pattern, func(node Node) error {
			paths = append(paths, node.Path)
			return nil
		})
	})
	return paths, err
}

func TestGlobsMatchAsInAShell(t *testing.T) {
	tree := globTree(t)
	for pattern, want := range map[string]string{
		"/a*":            "/a.txt /ab.txt",
		"/?.txt":         "/a.txt /é.txt",
		"/[a-b].*":       "/a.txt /b.log",
		"/[!a].???":      "/b.log /é.txt",
		"/{b,ab}.*":      "/ab.txt /b.log",
		"/*/a.txt":       "/d/a.txt",
		"/d/*":           "/d/a.txt /d/e",
		"/d/.*":          "/d/.git",
		"/*/.git/*":      "/d/.git/a.txt",
		"/**/a.txt":      "/a.txt /d/a.txt /d/e/a.txt /d/e/e/a.txt",
		"/d/**":          "/d/a.txt /d/e /d/e/a.txt /d/e/e /d/e/e/a.txt",
		"/**/e/**/a.txt": "/d/e/a.txt /d/e/e/a.txt",
		"/**/**/b.log":   "/b.log",
		"/r[1].txt":      "/r[1].txt",
		"/r[12].txt":     "/r1.txt",
		`/r\[*`:          "/r[1].txt",
		"/s[1]/*":        "/s[1]/x",
		"/odd[":          "/odd[",
	} {
		paths, err := glob(tree, pattern)
		require.NoError(t, err, pattern)
		require.Equal(t, strings.Fields(want), paths, pattern)
		match, matches := MatchAbove(pattern, paths[0]+"/below")
		require.True(t, matches, pattern)
		require.Equal(t, paths[0], match)
		require.True(t, Within(paths[0], Base(pattern)), pattern)
	}
}

func TestAGlobThatMatchesNothingIsAnError(t *testing.T) {
	tree := globTree(t)
	for pattern, want := range map[string]string{
		"/d/*.csv": "nothing matches shoal:/d/*.csv; see what there is with 'shoal ls /d'",
		"/*hidden": "nothing matches",
		"/?hidden": "nothing matches",
		"/a.txt/*": "nothing matches",
		"/even[":   "nothing matches",
		"/d/x":     "shoal:/d/x does not exist",
	} {
		_, err := glob(tree, pattern)
		require.ErrorContains(t, err, want, pattern)
		require.True(t, fault.Is(err, fault.NotFound), err)
	}
}
