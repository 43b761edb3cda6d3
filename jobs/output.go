package jobs

import (
	"path"
	"slices"
	"strings"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs/internal/lineage"
	"github.com/shoalmr/shoal/jobs/plan"
)

// SuccessName is the empty file that marks a job's output as whole.
const SuccessName = plan.SuccessName

// outputFile is a file of a job's output, and which of the results has it.
type outputFile struct {
	lineage.Named
	result, ordinal int
}

// outputFiles names the files of a job's results, with their paths in the output.
func outputFiles(p plan.Plan, results []lineage.Result) (files []outputFile, _ error) {
	for i, r := range results {
		stage := p.Stages[r.Stage]
		if !stage.Naming {
			files = append(files, outputFile{lineage.Named{Name: stage.PartName(r.Task), File: r.File}, i, 0})
		}
		for n, named := range r.Named {
			if err := plan.CheckName(named.Name); err != nil {
				return nil, err
			}
			files = append(files, outputFile{lineage.Named{Name: path.Join(stage.Folder, named.Name), File: named.File}, i, n})
		}
	}
	slices.SortStableFunc(files, func(a, b outputFile) int { return strings.Compare(a.Name, b.Name) })
	taken := plan.Names{}
	for _, f := range files {
		if err := taken.Take(f.Name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// errUnprintable refuses to print an output that has more to it than one text.
func errUnprintable(job string) error {
	return fault.Errorf(fault.Invalid, "%s writes several outputs or named files, which cannot be printed; add -o FOLDER", job)
}
