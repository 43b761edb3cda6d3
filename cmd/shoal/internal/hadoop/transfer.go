package hadoop

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/streaming"
)

// transfer copies or moves some sources to one destination.
type transfer struct {
	*call
	move bool
	// uploads has the local source of each path in the cluster. They are stored together.
	uploads map[string]string
}

// cp is mv too.
func (c *call) cp(args []string) error { return c.transfer(args, false, false) }

func (c *call) get(args []string) error { return c.transfer(args, false, true) }

func (c *call) put(args []string) error {
	if len(args) == 2 && c.IsStream(args[0]) {
		return c.putStream(args[0], args[1])
	}
	return c.transfer(args, true, false)
}

func (c *call) putStream(source, text string) error {
	to, found, err := c.destination(text, false)
	if err == nil && to.dir {
		to, found, err = c.files.stat(c.ctx, to.join(path.Base(source)), below(to.shown, path.Base(source)))
	}
	if err != nil {
		return err
	} else if found && (to.dir || !c.flags["f"]) {
		return pathError{to.shown, exists}
	}
	s, err := c.storeOf(to.location)
	if err = cmp.Or(err, c.checkParent(to)); err != nil {
		return err
	}
	content, err := c.Open(source)
	if err != nil {
		return err
	}
	return s.write(c.ctx, to.path, content)
}

func (c *call) destination(text string, local bool) (entry, bool, error) {
	if names.IsPattern(text) && !local {
		switch matches, err := c.match(c.ctx, text, false); {
		case err != nil || len(matches) == 0:
			return entry{}, false, cmp.Or(err, error(pathError{text, isMissing}))
		case len(matches) > 1:
			return entry{}, false, pathError{text, "Too many matches"}
		default:
			return matches[0], true, nil
		}
	}
	l, err := c.locate(text)
	if local {
		l, err = c.locateFrom(text, true)
	}
	if err != nil {
		return entry{}, false, err
	}
	to, found, err := c.target(l, tidy(text))
	if err == nil && !found && os.IsPathSeparator(text[len(text)-1]) {
		err = pathError{text, isMissing + fmt.Sprintf(": `%s'", streaming.URI(l.String()))}
	}
	return to, found, err
}

// transfer takes the sources, or the destination, to be on this machine unless they say otherwise.
func (c *call) transfer(args []string, fromHere, toHere bool) error {
	if len(args) == 1 {
		args = append(args, ".")
	}
	sources, err := c.sources(args[:len(args)-1], fromHere)
	if err != nil || len(sources) == 0 {
		return err
	}
	destination, found, err := c.destination(args[len(args)-1], toHere)
	switch {
	case err != nil:
		return err
	case len(sources) > 1 && !found:
		return pathError{destination.shown, isMissing}
	case len(sources) > 1 && !destination.dir:
		return pathError{destination.shown, isNoFolder}
	}
	t := &transfer{call: c, move: c.name == "mv", uploads: map[string]string{}}
	if destination.dir {
		err = t.into(sources, destination)
	} else if err = c.checkParent(destination); err == nil {
		err = t.one(sources[0], destination, found)
	}
	return cmp.Or(err, t.upload())
}

func (t *transfer) into(sources []entry, folder entry) error {
	for _, from := range sources {
		name := path.Base(from.path)
		if absolute, err := filepath.Abs(from.path); err == nil && from.local {
			name = filepath.Base(absolute)
		}
		to, found, err := t.files.stat(t.ctx, folder.join(name), below(folder.shown, name))
		if err == nil {
			err = t.one(from, to, found)
		}
		if err = t.attempt(err); err != nil {
			return err
		}
	}
	return nil
}

func (t *transfer) one(from, to entry, found bool) error {
	source, target := absolute(from.location), absolute(to.location)
	switch _, twice := t.uploads[to.path]; {
	case t.move && from.local != to.local:
		return pathError{from.shown, "Does not match target filesystem"}
	case source == target:
		return pathError{from.shown + "' to `" + to.shown, "are identical"}
	case from.local == to.local && names.Within(target.path, source.path):
		return pathError{from.shown + "' to `" + to.shown, "is a subdirectory of itself"}
	case found && from.dir && to.dir && !t.move:
		children, err := t.children(t.ctx, from)
		return cmp.Or(err, t.into(children, to))
	case twice || found && (t.move || !t.flags["f"]):
		return pathError{to.shown, exists}
	case found && to.dir:
		return pathError{to.shown, isFolder}
	case found && from.dir:
		return pathError{to.shown, isNoFolder}
	case from.local && !to.local:
		t.uploads[to.path] = from.String()
		return nil
	}
	s, err := t.storeOf(from.location)
	if err != nil {
		return err
	} else if from.local == to.local {
		return s.copy(t.ctx, from.path, to.path, t.move)
	}
	return t.Get(t.ctx, s.(cluster).Client, from.path, to.String())
}

func absolute(l location) location {
	if full, err := filepath.Abs(l.path); err == nil && l.local {
		l.path = filepath.ToSlash(full)
	}
	return l
}

func (t *transfer) upload() error {
	if len(t.uploads) == 0 {
		return nil
	}
	s, err := t.cluster()
	if s.options.Force = t.flags["f"]; err == nil {
		err = t.Put(t.ctx, s.Client, t.uploads, s.options)
	}
	return err
}
