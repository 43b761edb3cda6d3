package command

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/plan"
)

// DefaultReporter is Hadoop's, so that its scripts' counters work anywhere.
const DefaultReporter = "reporter:"

// Exec returns the job that the built-in of that name is with these parameters.
func Exec(code plan.Code) (*Job, error) {
	input, err := plan.ParseFormat(code.Format)
	if err != nil {
		return nil, err
	}
	env, job := maps.Clone(code.Params), &Job{
		Format: input, Division: format.Division{Apart: true}, Lazy: input.Kind == plan.File,
		Reporter: DefaultReporter, Advice: Advice{Ship: "--file", Timeout: "--task-timeout", AnyExit: "add '|| test $? = 1' after it"},
		Partition: func(key []byte, partitions int) int { return kernel.HashPartition(kernel.Hash(key), partitions) },
	}
	job.Format.Piecemeal = input.Kind == plan.File
	for _, name := range slices.Sorted(maps.Keys(code.Params)) {
		text := code.Params[name]
		if err := CheckVariable(name, text); err != nil {
			return nil, err
		} else if step := map[string]*Step{"map": &job.Map, "combine": &job.Combine, "reduce": &job.Reduce}[name]; step != nil {
			if delete(env, name); strings.TrimSpace(text) == "" {
				return nil, fmt.Errorf("-p %s= is empty; give it a command", name)
			}
			*step = Step{Text: text, Out: Splitter{Separator: []byte("\t"), Fields: 1, Verbatim: true}, Env: env}
		} else if meant := map[string]string{"combiner": "combine", "reducer": "reduce"}[name]; meant != "" && code.Params[meant] == "" {
			job.Warnings = append(job.Warnings, fmt.Sprintf("-p %s= only sets a variable; to run that command, write -p %s=", name, meant))
		}
	}
	switch {
	case job.Map.Text == "":
		return nil, errors.New("exec needs a command, as in -p map='grep -c error'; for a reducer alone, use -p map=cat")
	case job.Combine.Text != "" && job.Reduce.Text == "":
		return nil, errors.New("a combiner needs a reducer after it; add -p reduce=COMMAND")
	case code.Output != "":
		return nil, errors.New("exec writes what its commands print, and takes no --output-format")
	}
	job.Reducers = func(shape plan.Shape) int {
		if job.Reduce.Text == "" {
			return shape.Reducers
		}
		return shape.HashedPartitions(plan.GroupedPerPartition)
	}
	return job, nil
}
