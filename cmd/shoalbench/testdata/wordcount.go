package main

import (
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

func main() {
	mr.Main(func(p *mr.Plan) {
		words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int64]) error {
			for w := range strings.FieldsSeq(line) {
				out.Emit(w, 1)
			}
			return nil
		})
		mr.Fold(words, mr.Sum[int64]).Write()
	})
}
