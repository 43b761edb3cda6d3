package builtin

import (
	"iter"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

// mention is a file that has a word, and those before it in the same task.
type mention struct {
	file    string
	earlier *mention
}

func index(p *mr.Plan) {
	p.Deterministic(mr.UsesFileNames)
	// The word splitter emits counts, so the file is looked up after it.
	words := mr.MapTask(mr.Map(p.Text(0), emitWords), func(words iter.Seq2[[]byte, int64], out *mr.Out[[]byte, *mention]) error {
		current := new(mention)
		words(func(word []byte, _ int64) bool {
			if file := out.FileName(); file != current.file {
				current = &mention{file: file}
			}
			out.Emit(word, current)
			return true
		})
		return nil
	})
	perTask := mr.Combine(words, func(earlier, later *mention) *mention {
		if earlier.file == later.file {
			return earlier
		}
		return &mention{later.file, earlier}
	})
	mentions := mr.MapPairs(perTask, func(word []byte, last *mention, out *mr.Out[[]byte, string]) error {
		for ; last != nil; last = last.earlier {
			out.Emit(word, last.file)
		}
		return nil
	})
	mr.Reduce(mentions, func(word []byte, values *mr.Values[string], out *mr.Out[[]byte, string]) error {
		var few [16]string
		files := few[:0]
		for values.Next() {
			if file := values.Value(); len(files) == 0 || file != files[len(files)-1] {
				files = append(files, file)
			}
		}
		slices.Sort(files)
		out.Emit(word, strings.Join(slices.Compact(files), "\t"))
		return nil
	}).WriteAs("lines", "word", "files")
}
