package mr_test

import (
	"fmt"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

func ExampleFold() {
	longestByInitial := func(p *mr.Plan) {
		words := mr.Map(p.Lines(0), func(line string, out *mr.Out[string, int]) error {
			for word := range strings.FieldsSeq(line) {
				out.Emit(word[:1], len(word))
			}
			return nil
		})
		mr.Fold(words, func(a, b int) int { return max(a, b) }).Write()
	}
	printResult(longestByInitial, "cod carp\nhake herring\n")
	// Output:
	// c	4
	// h	7
}

func printResult(job func(*mr.Plan), text string) {
	result, err := mrtest.Text(job, text)
	if err != nil {
		panic(err)
	}
	fmt.Print(result)
}
