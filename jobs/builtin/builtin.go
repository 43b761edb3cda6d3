// Package builtin holds the jobs that come with Shoal. They are written on
// package mr, as users' jobs are.
package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// Job is one built-in.
type Job struct {
	Name    string
	Summary string
	Params  []string // those that it takes
	define  func(*mr.Plan)
}

// Jobs lists the built-ins.
var Jobs = []Job{
	{Name: "wordcount", Summary: "each word and its count; words are split at ASCII white space", define: wordCount},
	{Name: "sort", Summary: "the records in byte order, across all parts", define: sortLines},
	{Name: "grep", Summary: "the lines that match -p pattern=RE, in input order", Params: []string{"pattern"}, define: grep},
	{Name: "index", Summary: "each word and the files that contain it", define: index},
	{Name: "pagerank", Summary: "each node of 'from to' lines and its rank; -p rounds=10 -p damping=0.85", Params: []string{"rounds", "damping"}, define: pageRank},
	{Name: plan.Exec, Summary: "what -p map=COMMAND, and then any -p reduce=COMMAND, print"}, // the engine runs it
}

// Compile plans the built-in that code names.
func Compile(code plan.Code, shape plan.Shape) (*mr.Program, error) {
	i := slices.IndexFunc(Jobs, func(job Job) bool { return job.Name == code.Name })
	if i < 0 || Jobs[i].define == nil {
		var names []string
		for _, job := range Jobs {
			names = append(names, job.Name)
		}
		return nil, fmt.Errorf("there is no job called %q; choose from %s, or name a .star or .go file", code.Name, strings.Join(names, ", "))
	}
	for _, name := range slices.Sorted(maps.Keys(code.Params)) {
		if !slices.Contains(Jobs[i].Params, name) {
			return nil, fmt.Errorf("%s takes no parameter %q; see 'shoal run --help'", code.Name, name)
		}
	}
	return mr.Compile(func(p *mr.Plan) {
		p.Deterministic()
		Jobs[i].define(p)
	}, code, shape, nil)
}

func sortLines(p *mr.Plan) { writeRecords(p, mr.Sort(p.ByteLines(0))) }

// writeRecords puts nothing between records that had nothing between them.
func writeRecords(p *mr.Plan, records mr.Data[[]byte, mr.None]) {
	if format := p.Format(); format.Kind == plan.Fixed {
		records.WriteAs(fmt.Sprint("fixed:", format.Size))
	} else {
		records.Write()
	}
}
