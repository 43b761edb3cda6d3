package format_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
	"github.com/shoalmr/shoal/blocks/names"
	"github.com/shoalmr/shoal/blocks/rows"
	"github.com/shoalmr/shoal/blocks/split"
	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// store is the blocks of a cluster.
type store map[block.Ref][]byte

func (s store) put(name, content string, blockSize int) format.File {
	data := []byte(content)
	cutter, file := split.NewCutter(split.RuleFor(name, data), blockSize, data), new(names.File)
	for len(data) > 0 {
		size, _ := cutter.Cut(data)
		if size == 0 {
			break
		}
		file.Manifest.Blocks, data = append(file.Manifest.Blocks, s.add(data[:size])), data[size:]
	}
	if file.Manifest.Rule = cutter.Finish(data); len(data) > 0 {
		file.Manifest.Blocks = append(file.Manifest.Blocks, s.add(data))
	}
	return format.File{Path: name, Size: int64(len(content)), Stored: file}
}

func (s store) add(data []byte) block.Ref {
	s[block.RefOf(data)] = data
	return block.RefOf(data)
}

func (s store) open(e format.Extent) (io.ReadCloser, error) {
	var data []byte
	for _, ref := range slices.Concat(e.Blocks, e.Borrowed) {
		data = append(data, s[ref]...)
	}
	if data = data[e.Lead:]; e.Borrowed != nil {
		data = data[:e.Size]
	}
	return io.NopCloser(iotest.OneByteReader(bytes.NewReader(data))), nil
}

// outcome is what a job saw: each record, and the first of its random numbers.
type outcome struct {
	records []string
	draws   []uint64
	splits  int
}

func (o *outcome) see(record string, out *mr.Out[int, int]) error {
	o.records, o.draws = append(o.records, record), append(o.draws, out.Rand().Uint64())
	return nil
}

func (o *outcome) job(p *mr.Plan) {
	if p.Format().Kind != plan.CSV {
		mr.Map(p.Lines(0), o.see).Write()
		return
	}
	mr.Map(p.Rows(0), func(row mr.Row, out *mr.Out[int, int]) error {
		return o.see(strings.Join(row.Columns(), "/")+"="+strings.Join(row.Fields, "/"), out)
	}).Write()
}

func read(d format.Divider, files []format.File, as string) (o outcome, _ error) {
	parsed, err := plan.ParseFormat(as)
	if err != nil {
		return o, err
	}
	splits, err := d.Divide(files, parsed)
	if err != nil {
		return o, err
	}
	c := rehearse.Case{Splits: make([]kernel.Batches, len(splits))}
	for i, s := range splits {
		if c.Splits[i], err = batchesOf(format.NewReader(s, parsed, d.Open)); err != nil {
			return o, err
		}
	}
	program, err := mr.Compile(o.job, plan.Code{Format: as}, plan.Shape{Inputs: []plan.Input{{Splits: len(splits)}}}, nil)
	if o.splits = len(splits); err == nil {
		_, err = rehearse.Run(context.Background(), program, &c, rehearse.Options{})
	}
	return o, err
}

func batchesOf(r *format.Reader) (batches kernel.Batches, _ error) {
	defer r.Close()
	for {
		batch, err := r.Next()
		if err == io.EOF { //nolint:errorlint // only a bare EOF is an end
			return batches, nil
		} else if err != nil {
			return nil, err
		}
		batch.Text = bytes.Clone(batch.Text)
		batches = append(batches, batch)
	}
}

// atEveryCut reads files locally and as blocks of every size, also a few records to a task.
func atEveryCut(t *testing.T, as string, contents []string, check func(o outcome, err error, how string)) {
	dir, blocks, longest := t.TempDir(), store{}, 0
	for i, content := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte(content), 0o600))
		longest = max(longest, len(content))
	}
	local, err := format.LocalFiles(dir)
	require.NoError(t, err)
	for cut := longest + 1; cut > 0; cut-- {
		for _, place := range []string{"local", "stored.csv", "stored.txt"} {
			d, files := format.Divider{Open: blocks.open}, []format.File(nil)
			for _, content := range contents {
				files = append(files, blocks.put(place, content, cut))
			}
			if place == "local" {
				d.LocalSize, files = int64(cut), local
				d.Open = func(e format.Extent) (io.ReadCloser, error) { return format.OpenLocal(e) }
			}
			for _, d.PerTask = range []int{0, []int{1, 2, 3, math.MaxInt}[cut%4]} {
				o, err := read(d, files, as)
				how := fmt.Sprintf("%q as %q, %s, cut at %d, %d to a task", contents, as, place, cut, d.PerTask)
				if check(o, err, how); err == nil && d.PerTask > 0 && len(o.records) > 0 {
					require.Equal(t, (len(o.records)-1)/d.PerTask+1, o.splits, how)
				}
			}
		}
	}
}

// alike checks that every cut gives the same records, each with its own random numbers, and returns them.
func alike(t *testing.T, as string, contents ...string) []string {
	var first *outcome
	atEveryCut(t, as, contents, func(o outcome, err error, how string) {
		require.NoError(t, err, how)
		first = cmp.Or(first, &o)
		require.Equal(t, first.records, o.records, how)
		require.Equal(t, first.draws, o.draws, how)
	})
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(first.draws))), len(first.records))
	return first.records
}

func TestRecordsAndTheirRandomNumbersAreTheSameAtEveryCut(t *testing.T) {
	const quoted = "id,t\n1,\"x\n2,y\n\"\n3,z\n"
	for _, c := range []struct {
		as, content string
		want        []string
	}{
		{"lines", "ab\r\ncd\r\nef\r\n", []string{"ab", "cd", "ef"}},
		{"lines", rows.Mark + "a\r\nb\n\r\n\rc\r\nd\re", []string{"a", "b", "", "", "c", "d", "e"}},
		{"lines", quoted, []string{"id,t", `1,"x`, "2,y", `"`, "3,z"}},
		{"jsonl", rows.Mark + "1\r\n\r\n \t\n{}\r\n2", []string{"1", "{}", "2"}},
		{"file", "a\r\nb", []string{"a\r\nb"}},
		{"file", "", []string{""}},
		{"fixed:3", "a\nb\n\n\n\r\ncdefg\nh", []string{"a\nb", "\n\n\n", "\r\nc", "def", "g\nh"}},
		{"fixed:7", "\n\n\n\n\n\n\n1\n2\n3\n4", []string{"\n\n\n\n\n\n\n", "1\n2\n3\n4"}},
		{"fixed:2", "\xff\xfea\x00b\x00", []string{"\xff\xfe", "a\x00", "b\x00"}},
		{"csv", quoted, []string{"id/t=1/x\n2,y\n", "id/t=3/z"}},
		{"csv:noheader", "1,\"p\r\"\n2,\"q\"\n", []string{"=1/p\r", "=2/q"}},
		{"csv:noheader", "1,\"a;b\"\n2,\"c;d\"\n", []string{"=1/a;b", "=2/c;d"}},
		{"csv", "", nil},
		{"csv", "a,b", nil},
		{"csv", "a;b\r\nx;1,5\r\ny;2,5", []string{"a/b=x/1,5", "a/b=y/2,5"}},
		{"csv", "a\tb\r1\t\r\t4\r", []string{"a/b=1/", "a/b=/4"}},
		{"csv", rows.Mark + "\"a\nb\",c\n1,2\n3,4\n", []string{"a\nb/c=1/2", "a\nb/c=3/4"}},
		{"csv", "\xff\xfea\x00\t\x00b\x00\r\x00\n\x00\xe9\x00\t\x002\x00", []string{"a/b=é/2"}},
		{"csv", "Sales,\n,\n\na,b\n1,2\n,\n\n3,4\n \n", []string{"a/b=1/2", "a/b=3/4"}},
		{"csv", "By,me\n\na,b,c\n1,2,3\n4,5,6\n", []string{"a/b/c=1/2/3", "a/b/c=4/5/6"}},
		{"csv", "a, b\n1, x y\n2,  \"p, q\"\n3,\" r\"\n", []string{"a/b=1/x y", "a/b=2/p, q", "a/b=3/ r"}},
		{"csv", "a,b\n1, x\n", []string{"a/b=1/ x"}},
		{"csv", "a,\n1,\n2,\n", []string{"a/=1/", "a/=2/"}},
		{"csv", "sep=|\r\na,b|c\r\n1,2|3\r\n", []string{"a,b/c=1,2/3"}},
		{"csv", "a,b\n5\",\"x\"y\"\n\"\"\"\",\"\"\n", []string{`a/b=5"/xy"`, `a/b="/`}},
		{"csv:semicolon", "a,b\n1,\"2\n3,4\"\n", []string{`a,b=1,"2`, `a,b=3,4"`}},
	} {
		require.Equal(t, c.want, alike(t, c.as, c.content), "%q", c.content)
	}
}

func TestEachFileHasItsOwnHeaderAndMark(t *testing.T) {
	ids := []string{"id=1", "id=2", "id=3", "id=4"}
	require.Equal(t, slices.Concat(ids, ids), alike(t, "csv", "id\n1\n2\n3\n4\n", "id\n1\n2\n3\n4\n"))
	require.Equal(t, []string{"a/b=1/2", "b/a=3/4"}, alike(t, "csv", "a,b\n1,2\n", "", "b;a\n3;4\n"))
	require.Equal(t, []string{"k", "k", "k", "k"}, alike(t, "lines", rows.Mark+"k\nk\n", rows.Mark+"k\nk\n"))
}

func TestAnyTextIsTheSameAtEveryCut(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", ",", ",", `"`, `"`, "\n", "\r", "\r\n"}
	for range 15 {
		var text string
		for range 14 {
			text += pieces[random.IntN(len(pieces))]
		}
		if alike(t, "lines", text); (&rows.Scanner{Delimiter: ','}).Quoted([]byte(text)) {
			text += `"`
		}
		merged := false // such a row is refused
		for at, size := 0, 0; at < len(text); at += size {
			_, size = rows.AppendFields(nil, text[at:], ',')
			merged = merged || rows.Merged(text[at:at+size], ',')
		}
		if !merged {
			alike(t, "csv:noheader", text)
		}
	}
}

func TestBrokenFilesAreRefusedAtEveryCut(t *testing.T) {
	for _, c := range []struct{ as, content, want string }{
		{"csv", "a,b\n1,2\n3,\"4\n5,6\n", `a quote is never closed, at line`},
		{"csv", "a,\"b\n1,2\n", "a quote that is never closed"},
		{"fixed:3", "ab\ncd\ne\n", "it ends with 2 bytes that make no record of 3"},
	} {
		atEveryCut(t, c.as, []string{c.content}, func(_ outcome, err error, how string) { require.ErrorContains(t, err, c.want, how) })
	}
}

func TestAStoredCSVFileIsReadABlockToATask(t *testing.T) {
	blocks := store{}
	o, err := read(format.Divider{Open: blocks.open}, []format.File{blocks.put("a.csv", "a;b\n1;\"\n\"\n2;x\n", 1)}, "csv")
	require.NoError(t, err)
	require.Equal(t, 3, o.splits)
}
