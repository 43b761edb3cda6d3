package hadoop

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
)

// shownBytes is how much -head and -tail print.
const shownBytes = 1024

func (c *call) eachFile(paths []string, fn func(store, entry) error) error {
	return c.each(paths, func(s store, e entry) error {
		if e.dir {
			return pathError{e.shown, isFolder}
		}
		return fn(s, e)
	})
}

func (c *call) cat(paths []string) error {
	return c.eachFile(paths, func(s store, e entry) error { return s.read(c.ctx, c.out, e.path, 0) })
}

// open lets use take as much of a file as it wants.
func (c *call) open(s store, e entry, use func(io.Reader) error) error {
	reader, writer := io.Pipe()
	var reading sync.WaitGroup
	defer reading.Wait()
	defer reader.CloseWithError(io.ErrClosedPipe)
	reading.Go(func() { writer.CloseWithError(s.read(c.ctx, writer, e.path, 0)) })
	return use(reader)
}

func (c *call) head(paths []string) error {
	return c.eachFile(paths, func(s store, e entry) error {
		return c.open(s, e, func(content io.Reader) error {
			_, err := io.Copy(c.out, io.LimitReader(content, shownBytes))
			return err
		})
	})
}

func (c *call) tail(paths []string) error {
	return c.eachFile(paths, func(s store, e entry) error { return s.read(c.ctx, c.out, e.path, max(e.size-shownBytes, 0)) })
}

func (c *call) text(paths []string) error {
	return c.eachFile(paths, func(s store, e entry) error {
		return c.open(s, e, func(content io.Reader) error {
			buffered, compression := bufio.NewReader(content), split.CompressionOf(e.path)
			switch start, _ := buffered.Peek(4); { // reading on finds any failure again
			case len(start) == 4 && slices.Contains([]string{"SEQ\x06", "Obj\x01"}, string(start)):
				return pathError{e.shown, "Is a SequenceFile or an Avro file, which Shoal does not read"}
			case len(start) >= 2 && string(start[:2]) == "\x1f\x8b": // Hadoop knows gzip under any name
				compression = split.Gzip
			}
			plain, err := compression.Unpack(buffered)
			if err == nil {
				_, err = io.Copy(struct{ io.Writer }{c.out}, plain)
				err = errors.Join(err, plain.Close())
			}
			if compression != split.Plain && fault.Is(err, fault.Internal) && c.out.Flush() == nil {
				return compression.Damaged(e.shown, err)
			}
			return err
		})
	})
}

func (c *call) getmerge(args []string) error {
	target, err := c.locateFrom(args[len(args)-1], true)
	if err != nil {
		return err
	} else if existing, _, err := c.files.stat(c.ctx, target, ""); err != nil || existing.dir || !target.local {
		return cmp.Or(err, error(pathError{args[len(args)-1], "Is a directory, or is not on this machine"}))
	}
	var parts []entry
	if err := c.each(args[:len(args)-1], func(_ store, e entry) (err error) {
		children := []entry{e}
		if e.dir {
			children, err = c.children(c.ctx, e)
		}
		parts = append(parts, slices.DeleteFunc(children, func(e entry) bool { return e.dir || e.size == 0 && c.flags["skip-empty-file"] })...)
		return err
	}); err != nil || c.failed {
		return err
	}
	return writeLocal(target.path, func(w io.Writer) error {
		for _, part := range parts {
			s, err := c.storeOf(part.location)
			if err == nil {
				err = s.read(c.ctx, w, part.path, 0)
			}
			if err == nil && c.flags["nl"] {
				_, err = io.WriteString(w, "\n")
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
