package simnet_test

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/simnet"
)

// model says what the files may and must be, from what users asked and were told.
// Of the peers it learns only which writes they had heard of, and what they listed.
type model struct {
	cluster
	mu       sync.Mutex
	possible map[string]map[string]bool // the contents that some command may have put at each path
	versions []*version
	removals []*removal
	copies   []*command // under way
}

// version is a file of an acknowledged write.
type version struct {
	path    string
	write   block.WriteID
	content string // if it is known
	gone    bool   // an acknowledged command removed it
}

// removal is a command that may have removed versions at and below a path.
type removal struct {
	path string
	own  block.WriteID
	// spared is the writes that its peer had still not heard of afterwards, and those
	// that began later.
	spared  map[block.WriteID]bool
	running bool
}

var conflictSuffix = regexp.MustCompile(`\.conflict-[0-9a-f]{8}`)

func written(path string) string { return conflictSuffix.ReplaceAllString(path, "") }

func (m *model) allow(path string, contents ...string) {
	if m.possible[path] == nil {
		m.possible[path] = map[string]bool{}
	}
	for _, content := range contents {
		m.possible[path][content] = true
	}
}

// copying notes a copy until done is called. It may show, and be copied in its turn,
// before it is acknowledged.
func (m *model) copying(c *command) (done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copies = append(m.copies, c)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for range m.copies {
			for _, running := range m.copies {
				for path, contents := range maps.Clone(m.possible) {
					if names.Within(path, running.source) {
						m.allow(running.adds+path[len(running.source):], slices.Collect(maps.Keys(contents))...)
					}
				}
			}
		}
		m.copies = slices.DeleteFunc(m.copies, func(other *command) bool { return other == c })
	}
}

// command is one thing that a user does.
type command struct {
	name    string
	run     func(*simnet.Peer) (blocks.Written, error)
	removes []string // the paths at and below which it may remove or replace
	clears  bool     // it is sure to remove all that it finds there
	adds    string   // the path at and below which it may add
	content string   // that it adds, if that is known
	source  string   // what it copies, if anything
}

// do runs a command, and reports whether its user was told that it worked.
func (m *model) do(p *simnet.Peer, c command) (acknowledged bool, err error) {
	life := p.Life()
	if c.source != "" {
		defer m.copying(&c)()
	}
	m.mu.Lock()
	if c.content != "" {
		m.allow(c.adds, c.content)
	}
	// The removals that have ended cannot have seen this command.
	ended := slices.DeleteFunc(slices.Clone(m.removals), func(r *removal) bool { return r.running })
	var own []*removal
	for _, path := range c.removes {
		own = append(own, &removal{path: path, spared: map[block.WriteID]bool{}, running: true})
	}
	m.removals = append(m.removals, own...)
	m.mu.Unlock()

	before, _ := tryList(p, names.Root)
	result, err := c.run(p)
	after, failure := tryList(p, names.Root)

	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range own {
		r.running, r.own = false, result.Write
		for _, v := range m.versions {
			heard, unknown := p.Files.Committed(v.write)
			r.spared[v.write] = !heard && unknown == nil && p.Life() == life
		}
	}
	if err != nil || failure != nil || p.Life() != life {
		return false, err
	}
	for _, r := range ended {
		r.spared[result.Write] = true
	}
	for _, file := range before {
		for _, v := range m.versions {
			// Of rivals for one name, it removes only the one that it takes for the winner.
			sole := !slices.ContainsFunc(after, func(rival names.Node) bool { return written(rival.Path) == v.path && rival.Write != result.Write })
			if c.clears && v.write == file.Write && v.path == written(file.Path) && names.Within(v.path, c.removes[0]) && sole {
				v.gone = true
			}
		}
	}
	if c.content != "" {
		m.versions = append(m.versions, &version{path: c.adds, write: result.Write, content: c.content})
	}
	for _, file := range after {
		if file.Write == result.Write && c.content == "" {
			m.versions = append(m.versions, &version{path: written(file.Path), write: result.Write})
		}
	}
	return true, nil
}

func (m *model) mustLast(v *version) bool {
	return !slices.ContainsFunc(m.removals, func(r *removal) bool {
		return names.Within(v.path, r.path) && r.own != v.write && !r.spared[v.write]
	})
}

// checkRead checks that a read gives bytes that were put there, if it gives any.
func (m *model) checkRead(p *simnet.Peer, file names.Node) (string, error) {
	content, err := tryRead(p, blocks.AppendFile(nil, file.File))
	if err != nil {
		return "", fmt.Errorf("%s cannot read %s: %w", p, file.Path, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.possible[written(file.Path)][content] {
		m.T.Errorf("%s reads %d bytes at %s that nobody put there", p, len(content), file.Path)
	}
	return content, nil
}

// agree checks that all running peers list the same versions.
func (m *model) agree() error {
	describe := func(p *simnet.Peer) (lines []string) {
		for _, file := range m.list(p, names.Root) {
			lines = append(lines, fmt.Sprintf("%s@%x", file.Path, file.Write[:4]))
		}
		return lines
	}
	first := m.Running()[0]
	want := describe(first)
	for _, p := range m.Running()[1:] {
		if got := describe(p); !slices.Equal(got, want) {
			return fmt.Errorf("%s has %s, but %s has %s", p, got, first, want)
		}
	}
	return nil
}

// check compares a healed cluster with the model, and returns how many versions had to last.
func (m *model) check(p *simnet.Peer) (lasted int) {
	files, contents := m.list(p, names.Root), map[string]string{}
	for _, file := range files {
		content, err := m.checkRead(p, file)
		require.NoError(m.T, err)
		contents[file.Path] = content
	}
	for _, v := range m.versions {
		i := slices.IndexFunc(files, func(file names.Node) bool { return file.Write == v.write && written(file.Path) == v.path })
		switch {
		case i >= 0:
			require.False(m.T, v.gone, "%s@%x was removed, and is back", v.path, v.write[:4])
			require.True(m.T, v.content == "" || v.content == contents[files[i].Path], "%s@%x has another write's bytes", v.path, v.write[:4])
			lasted++
		case m.mustLast(v):
			m.T.Fatalf("%s@%x was acknowledged, and is lost", v.path, v.write[:4])
		}
	}
	return lasted
}
