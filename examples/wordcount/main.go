// This job counts words. Check it with 'shoal try', step through it with 'shoal debug',
// and run it on any files with 'shoal run'.
package main

import (
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int64]) error {
		for word := range strings.FieldsSeq(line) {
			out.Emit(word, 1)
		}
		return nil
	})
	mr.Fold(words, mr.Sum[int64]).Write()

	// 'shoal try' runs the job on this sample, and compares the result.
	p.Sample("one fish two fish\nred fish blue fish\n")
	p.Expect(`
		blue 1
		fish 4
		one 1
		red 1
		two 1
	`)
}
