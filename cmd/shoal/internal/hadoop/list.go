package hadoop

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/streaming"
)

// group is that of every file, as they have no owners.
const group = "supergroup"

func (c *call) owner() string { return c.Properties[streaming.User] }

// size writes a number, with -h as in 1.5 K.
func (c *call) size(n int64) string {
	const prefixes = "KMGTPE"
	if !c.flags["h"] || n < 1024 {
		return strconv.FormatInt(n, 10)
	}
	for i, unit := 0, int64(1024); ; i, unit = i+1, unit*1024 {
		tenths := int64(float64(n)/float64(unit)*10 + 0.5)
		if last := i == len(prefixes)-1; n%unit == 0 && (n/unit < 1024 || last) {
			return fmt.Sprintf("%d %c", n/unit, prefixes[i])
		} else if tenths < 10240 || last {
			return fmt.Sprintf("%d.%d %c", tenths/10, tenths%10, prefixes[i])
		}
	}
}

// orHome stands the home folder in for no path. It counts as empty until something is put there.
func (c *call) orHome(paths []string) ([]string, error) {
	if len(paths) > 0 {
		return paths, nil
	}
	matches, err := c.match(c.ctx, ".", false)
	return slices.Repeat([]string{"."}, len(matches)), err
}

func (c *call) ls(paths []string) error {
	paths, err := c.orHome(paths)
	if err != nil {
		return err
	}
	widths := [2]int{3, 10} // of the copies and the size, which only grow
	var show func(entries []entry) error
	show = func(entries []entry) error {
		for _, e := range entries {
			widths[1] = max(widths[1], len(strconv.FormatInt(e.size, 10)))
		}
		for _, e := range entries {
			if c.lsLine(e, widths); !e.dir || !c.flags["R"] || c.flags["d"] {
				continue
			}
			children, err := c.sorted(e)
			if err = cmp.Or(c.attempt(err), show(children)); err != nil {
				return err
			}
		}
		return nil
	}
	return c.each(paths, func(_ store, e entry) error {
		if !e.dir || c.flags["d"] {
			return show([]entry{e})
		}
		children, err := c.sorted(e)
		if len(children) > 0 && !c.flags["R"] && !c.flags["C"] {
			c.printf("Found %d items\n", len(children))
		}
		return cmp.Or(err, show(children))
	})
}

func (c *call) sorted(folder entry) ([]entry, error) {
	children, err := c.children(c.ctx, folder)
	way := 1 - 2*count(c.flags["r"])
	slices.SortStableFunc(children, func(a, b entry) int {
		if c.flags["t"] {
			return way * b.written.Compare(a.written)
		} else if c.flags["S"] {
			return way * cmp.Compare(b.size, a.size)
		}
		return way * strings.Compare(a.path, b.path)
	})
	return children, err
}

func (c *call) lsLine(e entry, widths [2]int) {
	kind, copies := "-", strconv.Itoa(e.copies)
	if e.dir {
		kind, copies = "d", "-"
	}
	if !c.flags["C"] {
		c.printf("%s%s %*s %s %s %*s %s ", kind, permissions(e.mode), widths[0], copies, c.owner(), group, widths[1], c.size(e.size), e.written.Local().Format("2006-01-02 15:04"))
	}
	c.printf("%s\n", c.Plain(e.shown))
}

func permissions(mode fs.FileMode) string { return mode.Perm().String()[1:] }

// summary is all that is at and below a path.
type summary struct{ folders, files, size, stored int64 }

func (c *call) summarize(s store, top entry) (sum summary, _ error) {
	if !top.dir {
		return summary{0, 1, top.size, top.size * int64(top.copies)}, nil
	}
	err := s.walk(c.ctx, top.path, func(e entry) {
		sum = summary{sum.folders + int64(count(e.dir)), sum.files + int64(count(!e.dir)), sum.size + e.size, sum.stored + e.size*int64(e.copies)}
	})
	return sum, err
}

func (c *call) count(paths []string) error {
	const columns = "%12s %12s %18s %s\n"
	if c.flags["v"] {
		c.printf(columns, "DIR_COUNT", "FILE_COUNT", "CONTENT_SIZE", "PATHNAME")
	}
	return c.each(paths, func(s store, e entry) error {
		sum, err := c.summarize(s, e)
		if err == nil {
			c.printf(columns, c.size(sum.folders), c.size(sum.files), c.size(sum.size), c.Plain(e.shown))
		}
		return err
	})
}

func (c *call) du(paths []string) error {
	paths, err := c.orHome(paths)
	if err != nil {
		return err
	}
	rows := slices.Repeat([][]string{{"SIZE", "DISK_SPACE_CONSUMED_WITH_ALL_REPLICAS", "FULL_PATH_NAME"}}, count(c.flags["v"]))
	defer func() { c.table(rows, "-") }()
	return c.each(paths, func(s store, top entry) (err error) {
		parts := []entry{top}
		if top.dir && !c.flags["s"] {
			parts, err = c.children(c.ctx, top)
		}
		for i := 0; i < len(parts) && err == nil; i++ {
			var sum summary
			if sum, err = c.summarize(s, parts[i]); err == nil {
				rows = append(rows, []string{c.size(sum.size), c.size(sum.stored), c.Plain(parts[i].shown)})
			}
		}
		return err
	})
}

// table aligns the first column to the left, and the others by the flag of fmt's.
func (c *call) table(rows [][]string, flag string) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for _, row := range rows {
		line := fmt.Sprintf("%-*s", widths[0], row[0])
		for i := 1; i < len(row); i++ {
			if i == len(row)-1 && flag == "-" {
				widths[i] = 0
			}
			line += fmt.Sprintf("  %"+flag+"*s", widths[i], row[i])
		}
		c.printf("%s\n", line)
	}
}

func (c *call) df(paths []string) error {
	if len(paths) == 0 {
		paths = []string{"/"}
	}
	rows := [][]string{{"Filesystem", "Size", "Used", "Available", "Use%"}}
	err := c.each(paths, func(s store, e entry) error {
		stored, is := s.(cluster)
		if !is {
			return pathError{e.shown, "Is on this machine, whose room df tells"}
		}
		room, err := stored.Room(c.ctx)
		if err == nil {
			rows = append(rows, []string{"hdfs:///", c.size(room.Size), c.size(room.Used), c.size(room.Free), fmt.Sprintf("%.0f%%", 100*float64(room.Used)/float64(max(room.Size, 1)))})
		}
		return err
	})
	if len(rows) > 1 {
		c.table(rows, "")
	}
	return err
}

var statField = regexp.MustCompile(`%.`)

func (c *call) stat(args []string) error {
	format := "%y"
	if strings.Contains(args[0], "%") {
		if format, args = args[0], args[1:]; len(args) == 0 {
			return misuse("Not enough arguments: expected 1 but got 0")
		}
	}
	return c.each(args, func(_ store, e entry) error {
		kind, written, milliseconds := "regular file", e.written.UTC().Format("2006-01-02 15:04:05"), strconv.FormatInt(e.written.UnixMilli(), 10)
		if e.dir {
			kind = "directory"
		}
		fields := map[string]string{
			"a": strconv.FormatUint(uint64(e.mode), 8), "A": permissions(e.mode), "b": strconv.FormatInt(e.size, 10), "F": kind, "g": group, "u": c.owner(),
			"n": c.Plain(strings.Trim(path.Base(e.path), "/")), "o": strconv.Itoa(e.blockSize), "r": strconv.Itoa(e.copies), "x": written, "X": milliseconds, "y": written, "Y": milliseconds,
		}
		c.printf("%s\n", statField.ReplaceAllStringFunc(format, func(field string) string {
			if text, known := fields[field[1:]]; known {
				return text
			}
			return field[1:]
		}))
		return nil
	})
}

func (c *call) test(paths []string) error {
	if len(c.flags) == 0 {
		return misuse("No test flag given")
	} else if len(c.flags) > 1 {
		return misuse("Only one test flag is allowed")
	}
	matches, err := c.match(c.ctx, paths[0], false)
	c.failed = len(matches) == 0 || slices.ContainsFunc(matches, func(e entry) bool {
		return c.flags["d"] && !e.dir || c.flags["f"] && e.dir || c.flags["s"] && e.size == 0 || c.flags["z"] && e.size != 0
	})
	return err
}
