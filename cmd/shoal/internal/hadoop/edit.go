package hadoop

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/jobs/streaming"
	"github.com/shoalmr/shoal/node/client"
)

// target is stat for a path that is to be written to. The folders that any cluster of Hadoop's
// has are made when they are first wanted.
func (c *call) target(l location, shown string) (entry, bool, error) {
	e, found, err := c.files.stat(c.ctx, l, shown)
	if found || err != nil || l.local || l.path != c.home() && l.path != "/user" && l.path != "/tmp" {
		return e, found, err
	}
	s, err := c.cluster()
	if err == nil {
		e.dir, err = true, s.makeFolders(c.ctx, l.path)
	}
	return e, err == nil, err
}

// checkParent refuses a new path that is not in a folder.
func (c *call) checkParent(e entry) error {
	switch parent, found, err := c.target(e.parent(), ""); {
	case err != nil:
		return err
	case !found && c.name == "mkdir":
		return pathError{streaming.URI(e.parent().String()), isMissing}
	case !found:
		return pathError{e.shown, fmt.Sprintf("%s: `%s'", isMissing, streaming.URI(e.String()))}
	case !parent.dir:
		return pathError{path.Dir(e.shown), isNoFolder}
	}
	return nil
}

// eachNew is each for paths that need not exist.
func (c *call) eachNew(paths []string, fn func(s store, e entry, found bool) error) error {
	for _, text := range paths {
		if names.IsPattern(text) {
			if err := c.each([]string{text}, func(s store, e entry) error { return fn(s, e, true) }); err != nil {
				return err
			}
			continue
		}
		l, err := c.locate(text)
		if err != nil {
			return err
		}
		s, err := c.storeOf(l)
		if err != nil {
			return err
		}
		e, found, err := c.files.stat(c.ctx, l, tidy(text))
		if err == nil {
			err = fn(s, e, found)
		}
		if err = c.attempt(err); err != nil {
			return err
		}
	}
	return nil
}

func (c *call) mkdir(paths []string) error {
	return c.eachNew(paths, func(s store, e entry, found bool) error {
		switch {
		case found && !e.dir:
			return pathError{e.shown, isNoFolder}
		case found && !c.flags["p"]:
			return pathError{e.shown, exists}
		case found:
			return nil
		case !c.flags["p"]:
			if err := c.checkParent(e); err != nil {
				return err
			}
		}
		return s.makeFolders(c.ctx, e.path)
	})
}

func (c *call) touchz(paths []string) error {
	return c.eachNew(paths, func(s store, e entry, _ bool) error {
		if e.dir {
			return pathError{e.shown, isFolder}
		} else if e.size > 0 {
			return pathError{e.shown, "Not a zero-length file"}
		} else if err := c.checkParent(e); err != nil {
			return err
		}
		return s.write(c.ctx, e.path, strings.NewReader(""))
	})
}

func (c *call) rm(paths []string) error {
	return c.each(paths, func(s store, e entry) error {
		if e.dir && !c.flags["r"] && !c.flags["R"] {
			return pathError{e.shown, isFolder}
		} else if e.path == path.Dir(e.path) {
			return pathError{e.shown, "Is the root, which cannot be removed"}
		} else if err := s.remove(c.ctx, e.path, c.flags["skipTrash"]); err != nil {
			return err
		}
		c.printf("Deleted %s\n", c.Plain(e.shown))
		return nil
	})
}

func (c *call) rmdir(paths []string) error {
	return c.each(paths, func(s store, e entry) error {
		if !e.dir {
			return pathError{e.shown, isNoFolder}
		}
		switch children, err := c.children(c.ctx, e); {
		case err != nil || len(children) > 0 && c.flags["-ignore-fail-on-non-empty"]:
			return err
		case len(children) > 0:
			return pathError{e.shown, "Directory is not empty"}
		}
		return s.remove(c.ctx, e.path, false)
	})
}

func (c *call) setrep(args []string) error {
	copies, err := strconv.Atoi(args[0])
	if err != nil || copies < 1 {
		return misuse("replication must be a whole number >= 1")
	}
	return c.each(args[1:], func(s store, top entry) error {
		var changed []entry
		if stored, is := s.(cluster); is {
			if _, err := stored.SetCopies(c.ctx, blocks.Replication{Selection: client.Path(top.path), Copies: copies}); err != nil {
				return err
			}
		}
		err := s.walk(c.ctx, top.path, func(e entry) {
			if e.shown = top.shown; e.path != top.path {
				e.shown = below(top.shown, strings.TrimPrefix(e.path[len(top.path):], "/"))
			}
			if !e.dir {
				changed = append(changed, e)
				c.printf("Replication %d set: %s\n", copies, c.Plain(e.shown))
			}
		})
		for i := 0; i < len(changed) && err == nil && c.flags["w"] && !top.local; i++ {
			err = c.awaitCopies(s.(cluster), changed[i], copies)
		}
		return err
	})
}

// awaitCopies would wait for ever for more copies than there are peers, so it refuses that.
func (c *call) awaitCopies(s cluster, e entry, copies int) error {
	c.printf("Waiting for %s ...", c.Plain(e.shown))
	for {
		health, err := s.Check(c.ctx, client.Path(e.path), false)
		room, failure := s.Room(c.ctx)
		switch err = cmp.Or(err, failure, c.out.Flush()); {
		case err == nil && health.UnderReplicated+health.Missing == 0:
			c.printf(" done\n")
			return nil
		case err == nil && (len(room.Peers) < copies || health.Missing > 0):
			err = pathError{e.shown, fmt.Sprintf("Cannot have %d copies until more peers are up; they will follow then", copies)}
			fallthrough
		case err != nil:
			c.printf("\n")
			return err
		}
		select {
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
