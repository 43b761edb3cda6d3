package mrtest_test

import (
	"fmt"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

func ExampleRun() {
	job := func(p *mr.Plan) {
		mr.Distinct(mr.Filter(p.Lines(0), func(fish string) bool { return fish != p.Param("except") })).Write()
	}
	result, err := mrtest.Run(job, mrtest.Case{
		Inputs: [][]mrtest.File{{{Name: "monday", Content: "hake\ncod\n"}, {Name: "tuesday", Content: "cod\neel\n"}}},
		Params: map[string]string{"except": "eel"},
	})
	fmt.Printf("%q %v %v\n", result.Text, result.Counters, err)
	// Output: "cod\nhake\n" map[input_records:4 output_records:2] <nil>
}
