package format

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/plan"
)

// MaxSplits is about what fits in a submission.
const MaxSplits = 500_000

// ErrTooManySplits refuses a job that is over MaxSplits.
var ErrTooManySplits = fault.Errorf(fault.Invalid, "a job may read up to %d blocks, or have as many tasks by --records-per-task, and this one has more", MaxSplits)

// What a local file is reckoned to cost, in bytes read: to open it, and for code that
// takes it as one record, and so most likely does more than read it.
const openCost, recordCost = 8 << 10, 1 << 20

// filesAtOnce are looked into while a job is planned.
const filesAtOnce = 8

// File is a file of the input.
type File struct {
	Path   string
	NameAt int // see Extent
	Saved  string
	Size   int64
	Stored *names.File // nil for a local one
}

// Divider divides a job's inputs into splits.
type Divider struct {
	Open Open
	// LocalSize is about the size of a split of local files. Those in a cluster go by their blocks.
	LocalSize int64
	Division

	files int
}

// Division is what a job asks of its splits.
type Division struct {
	// PerTask, if set, is how many records a split has, whatever their size.
	PerTask int
	// Apart keeps each split within one file, unless files are the records that PerTask counts.
	// All but a file's last then have Least bytes, and with Empties an empty file has a split too.
	Apart, Empties bool
	Least          int64
	// Whole, if set, returns the size up to which a file is not divided, given that of all.
	Whole func(total int64) int64
}

// Divide returns the splits of the next input.
func (d *Divider) Divide(files []File, format plan.Format) (splits []Split, _ error) {
	var group errgroup.Group
	group.SetLimit(filesAtOnce)
	byFile := make([][]Extent, len(files))
	for i, f := range files {
		whole := Extent{File: f.Path, NameAt: f.NameAt, Saved: f.Saved, Ordinal: d.files + i, Size: f.Size}
		group.Go(func() (err error) {
			if f.Stored == nil {
				byFile[i], err = d.cutLocal(whole, format)
			} else {
				byFile[i] = d.cutStored(whole, f.Stored, format)
			}
			return err
		})
	}
	if d.files += len(files); group.Wait() != nil {
		return nil, group.Wait()
	}
	extents := slices.Concat(byFile...)
	if d.PerTask > 0 {
		return d.deal(extents, format)
	} else if d.Apart {
		return d.keepApart(extents, format), nil
	}
	room := int64(0) // in the last split
	for _, e := range extents {
		cost := Split{e}.PlainSize() + openCost
		if format.Kind == plan.File {
			cost += recordCost
		}
		if cost > room {
			splits, room = append(splits, nil), d.LocalSize
		}
		splits[len(splits)-1], room = append(splits[len(splits)-1], e), room-cost
	}
	return splits, nil
}

func (d *Divider) keepApart(extents []Extent, format plan.Format) (splits []Split) {
	var total, whole, size int64 // the last is that of the last split
	sizes := map[int]int64{}
	for _, e := range extents {
		total, sizes[e.Ordinal] = total+e.Size, sizes[e.Ordinal]+e.Size
	}
	if d.Whole != nil {
		whole = d.Whole(total)
	}
	for _, e := range extents {
		if e.Size == 0 && !d.Empties && format.Kind != plan.File {
			continue
		} else if e.Offset == 0 || size >= d.Least && sizes[e.Ordinal] > whole {
			splits, size = append(splits, nil), 0
		}
		splits[len(splits)-1], size = append(splits[len(splits)-1], e), size+e.Size
	}
	return splits
}

// deal counts the records, and gives each split its number of them.
func (d *Divider) deal(extents []Extent, format plan.Format) (splits []Split, err error) {
	room, perTask := 0, min(d.PerTask, math.MaxInt/(MaxSplits+1))
	for _, e := range extents {
		if e.Records, err = d.count(e, format, (MaxSplits+1-len(splits))*perTask); err != nil {
			return nil, err
		}
		if d.Apart && e.Offset == 0 && format.Kind != plan.File {
			room = 0
		}
		for ; e.Skip < e.Records; e.Skip += e.Take {
			if room == 0 || splits[len(splits)-1][0].Policy.Zone != e.Policy.Zone {
				splits, room = append(splits, nil), perTask
			}
			if len(splits) > MaxSplits {
				return nil, ErrTooManySplits
			}
			e.Take = min(room, e.Records-e.Skip)
			splits[len(splits)-1], room = append(splits[len(splits)-1], e), room-e.Take
		}
	}
	return splits, nil
}

// count may stop once it has reached most.
func (d *Divider) count(e Extent, format plan.Format, most int) (records int, _ error) {
	if format.Kind == plan.File {
		return 1, nil
	}
	reader := NewReader(Split{e}, format, d.Open)
	defer reader.Close()
	for records <= most {
		batch, err := reader.Next()
		if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
			break
		} else if err != nil {
			return 0, err
		}
		_, _, n := batch.SplitAfter(len(batch.Text))
		records += n
	}
	return records, nil
}

// head returns as much of a file's start as says how to cut it.
func (d *Divider) head(whole Extent, format plan.Format) ([]byte, error) {
	size := split.HeadSize("")
	if format.Kind == plan.CSV {
		size = rows.HeadSize
	}
	f, err := d.Open(whole)
	if err != nil {
		return nil, describe(whole.File, err)
	}
	head, err := io.ReadAll(io.LimitReader(f, int64(size)))
	return head, errors.Join(err, f.Close())
}

// dataStart returns where in a CSV file the rows of data start.
func dataStart(head []byte, layout *rows.Layout) int64 {
	return int64(len(head) - len(bytes.TrimPrefix(head, []byte(rows.Mark))) + layout.Skip)
}

// cutStored gives each block an extent, unless records or compression tie blocks together.
func (d *Divider) cutStored(whole Extent, file *names.File, format plan.Format) (extents []Extent) {
	manifest, rule, first := file.Manifest, split.Lines, int64(0)
	whole.Blocks, whole.Policy = manifest.Blocks, file.Policy
	switch {
	case len(whole.Blocks) == 0 && format.Kind != plan.File && !d.Empties:
		return nil
	case len(whole.Blocks) <= 1 || format.Kind == plan.File || split.CompressionOf(whole.File) != split.Plain:
		return []Extent{whole}
	case format.Kind == plan.Fixed:
		return cutFixed(whole, int64(format.Size))
	case format.Kind == plan.CSV:
		layout, start := d.storedLayout(whole, manifest.Rule, format)
		if layout == nil {
			return []Extent{whole} // its task waits for it, or says what is wrong with it
		}
		whole.Layout, rule, first = layout, manifest.Rule, start
	}
	e := whole
	e.Blocks, e.Size = nil, 0
	for _, run := range manifest.Splits(rule) {
		// The header and all before it go to the first extent.
		if e.Blocks, e.Size = append(e.Blocks, run...), e.Size+split.SizeOf(run); e.Offset+e.Size >= first {
			extents = append(extents, e)
			e.Blocks, e.Offset, e.Size = nil, e.Offset+e.Size, 0
		}
	}
	return extents
}

// storedLayout returns nil unless the file was cut between the rows that the job will see.
func (d *Divider) storedLayout(whole Extent, rule split.Rule, format plan.Format) (_ *rows.Layout, start int64) {
	if rule <= split.Lines {
		return nil, 0
	}
	head, err := d.head(whole, format)
	if err != nil {
		return nil, 0
	}
	layout, err := sniff(head, format)
	if err != nil || split.Rule(layout.Delimiter) != rule {
		return nil, 0
	}
	return layout, dataStart(head, layout)
}

// cutFixed gives each extent the records that start in its blocks, wherever those end.
func cutFixed(whole Extent, size int64) (extents []Extent) {
	e, end := whole, int64(0)
	e.Blocks = nil
	for i, ref := range whole.Blocks {
		e.Blocks, end = append(e.Blocks, ref), end+int64(ref.Size)
		next := min((end+size-1)/size*size, whole.Size)
		if i+1 < len(whole.Blocks) && next >= end+int64(whole.Blocks[i+1].Size) {
			continue // no record starts in the next block
		}
		if e.Size = next - e.Offset; next > end {
			e.Borrowed = []block.Ref{whole.Blocks[i+1]}
		}
		extents = append(extents, e)
		e.Blocks, e.Borrowed, e.Offset, e.Lead = nil, nil, next, next-end
	}
	return extents
}
