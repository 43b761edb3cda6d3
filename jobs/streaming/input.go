package streaming

import (
	"bufio"
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

const recursive = "mapreduce.input.fileinputformat.input.dir.recursive"

// records gives emit each record of a split, and where in its file that starts.
type records func(input kernel.Input, emit func(offset int64, record []byte) error) error

// input sets how the job reads, and reports whether offsets are the keys that it sorts.
func (s *settings) input(job *command.Job) (byOffset bool) {
	job.Division = format.Division{Apart: true, Empties: true, Least: s.number("mapreduce.input.fileinputformat.split.minsize", 0, 0, math.MaxInt64)}
	// A mapper may count on getting all of a file that Hadoop would not divide, as one does that skips a header.
	const blockSize = 128 << 20
	maps, most := s.number("mapreduce.job.maps", 2, 0, math.MaxInt32), s.number("mapreduce.input.fileinputformat.split.maxsize", blockSize, 0, math.MaxInt64)
	job.Division.Whole = func(total int64) int64 { return min(total/max(maps, 1), most, blockSize) * 11 / 10 }
	job.Admit = admit(s.flag(recursive, false), s.flag("mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs", false))
	class, each := s.class(InputFormat, "TextInputFormat", "KeyValueTextInputFormat", "NLineInputFormat", "StreamInputFormat"), records(lines)
	var pair *command.Splitter // cuts a record, unless its offset is its key
	if s.class(RecordReader, "", "StreamXmlRecordReader") != "" {
		begin, end := s.text("stream.recordreader.begin", ""), s.text("stream.recordreader.end", "")
		if begin == "" || end == "" {
			s.failf("StreamXmlRecordReader needs its marks, as in -inputreader 'StreamXmlRecordReader,begin=<page>,end=</page>'")
		}
		each, pair, job.Format.Kind = marked([]byte(begin), []byte(end)), new(command.Splitter), plan.File
	} else if delimiter := s.text("textinputformat.record.delimiter", ""); delimiter != "" {
		each, job.Format.Kind = marked(nil, []byte(delimiter)), plan.File
	}
	job.Format.Piecemeal = job.Format.Kind == plan.File
	switch {
	case class == "NLineInputFormat" && job.Format.Piecemeal:
		s.failf("NLineInputFormat counts lines, and cannot take textinputformat.record.delimiter or -inputreader")
	case class == "NLineInputFormat":
		job.Division.PerTask = int(s.number("mapreduce.input.lineinputformat.linespermap", 1, 1, math.MaxInt32))
	case class != "TextInputFormat" && pair == nil:
		pair = &command.Splitter{Separator: s.separator("mapreduce.input.keyvaluelinerecordreader.key.value.separator"), Fields: 1}
	}
	job.Map.In.NoKey = s.flag("stream.map.input.ignoreKey", class == "TextInputFormat" && pair == nil)
	if job.Map.In.NoKey && pair == nil && job.Map.Text != "" && !job.Format.Piecemeal {
		return false // the mapper gets the lines as they are
	}
	job.Records = func(input kernel.Input) command.Pairs {
		return func(emit func(key, value []byte) error) error {
			var digits [20]byte
			return each(input, func(offset int64, record []byte) error {
				if pair != nil {
					return emit(pair.Split(record))
				}
				return emit(strconv.AppendInt(digits[:0], offset, 10), record)
			})
		}
	}
	return pair == nil && job.Map.Text == ""
}

func admit(recurse, skipFolders bool) func([]format.File) ([]format.File, error) {
	nested := func(f format.File) bool {
		return !recurse && strings.Contains(filepath.ToSlash(f.Path[f.NameAt:]), "/")
	}
	return func(files []format.File) ([]format.File, error) {
		if skipFolders {
			files = slices.DeleteFunc(files, nested)
		}
		for _, f := range files {
			if nested(f) {
				return nil, fault.Errorf(fault.NotFound, "the input has %s in a subdirectory; to read that too, set -D %s=true", f.Path, recursive)
			}
			if extension := filepath.Ext(f.Path); extension == ".lzo" || extension == ".lzo_deflate" {
				return nil, fault.Errorf(fault.Invalid, "%s is packed with LZO, which Shoal does not read; unpack it first", f.Path)
			} else if f.Size == 0 && split.CompressionOf(f.Path) == split.Gzip {
				return nil, split.Gzip.Damaged(f.Path, errors.New("it has no bytes"))
			}
		}
		return files, nil
	}
}

func lines(input kernel.Input, emit func(int64, []byte) error) error {
	return command.EachBatch(input, func(batch kernel.Batch) error {
		source := batch.Source
		for at, line := 0, batch.Line; at < len(batch.Text); line++ {
			record, size := source.Cut(batch.Text[at:])
			offset := batch.Offset + int64(at+source.Dropped(line))
			if line == 0 && source.Start == 0 {
				offset = 0 // even after a byte-order mark
			}
			if err := emit(offset, record); err != nil {
				return err
			}
			at += size
		}
		return nil
	})
}

// marked finds the records of one file by their ends, which they do not include. With a
// beginning too, they include both, and whatever lies between them is left out.
func marked(begin, end []byte) records {
	return func(input kernel.Input, emit func(int64, []byte) error) error {
		var offset, next int64
		searched := 0
		scanner := bufio.NewScanner(&inputReader{input: input})
		scanner.Buffer(make([]byte, 256<<10), plan.MaxRecord+len(end))
		scanner.Split(func(data []byte, ended bool) (size int, record []byte, _ error) {
			defer func() { offset, next = next, next+int64(size) }()
			start := bytes.Index(data, begin)
			if start < 0 {
				return max(len(data)-len(begin), 0), nil, nil
			}
			from := max(start+len(begin), searched-len(end))
			i := bytes.Index(data[from:], end)
			switch searched = 0; {
			case i >= 0 && begin == nil:
				return from + i + len(end), data[:from+i], nil
			case i >= 0:
				return from + i + len(end), data[start : from+i+len(end)], nil
			case !ended || len(data) == 0 || next == 0 && string(data) == rows.Mark:
				searched = len(data)
				return 0, nil, nil
			case begin == nil:
				return len(data), data, nil
			}
			return 0, nil, fault.Errorf(fault.Invalid, "the input ends within a record that starts %s; it may be cut short", kernel.Quote(data[start:]))
		})
		for scanner.Scan() {
			record := scanner.Bytes()
			if offset == 0 {
				record = bytes.TrimPrefix(record, []byte(rows.Mark))
			}
			if err := emit(offset, record); err != nil {
				return err
			}
		}
		if errors.Is(scanner.Err(), bufio.ErrTooLong) {
			return fault.Errorf(fault.Invalid, "a record is over the limit of %d MiB; check that the input has %q in it", plan.MaxRecord>>20, end)
		}
		return scanner.Err()
	}
}

type inputReader struct {
	input kernel.Input
	rest  []byte
}

func (r *inputReader) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		batch, err := r.input.Next()
		if r.rest = batch.Text; err != nil {
			return 0, err
		}
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
