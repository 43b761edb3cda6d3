// Package enginetest runs a compiled job in one goroutine, for tests of job code.
package enginetest

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

// batches is a split that is one batch.
type batches struct{ text []byte }

func (b *batches) Next() (batch []byte, err error) {
	if batch, b.text = b.text, nil; len(batch) == 0 {
		return nil, io.EOF
	}
	return batch, nil
}

func (*batches) Place() kernel.Place { return kernel.Place{} }

// Run returns the parts that a program makes of splits, which are whole lines.
func Run(ctx context.Context, program *mr.Program, splits []string) (parts []string, err error) {
	var partitioner kernel.Partitioner
	sorter := kernel.NewSorter(1 << 30)
	shuffled := make([][][]byte, len(program.Plan.Stages)) // by stage and partition
	for s, stage := range program.Plan.Stages {
		shuffled[s] = make([][]byte, stage.Partitions)
		for index := range stage.Tasks {
			var file bytes.Buffer
			task := kernel.Task{Context: ctx, Stage: s, Index: index, Shuffle: &partitioner, File: &file}
			if split, ok := program.Plan.SplitOf(s, index); ok {
				task.Text, task.SplitSize = &batches{[]byte(splits[split])}, int64(len(splits[split]))
			} else if task.Sorted, err = sorted(ctx, sorter, shuffled[stage.From][index]); err != nil {
				return nil, err
			}
			for _, from := range stage.Broadcasts {
				task.Broadcasts = append(task.Broadcasts, shuffled[from][0])
			}
			partitioner.Start(stage.Partitions, func(size int, fill func([]byte)) error {
				piece := make([]byte, size)
				fill(piece)
				distribute(piece, shuffled[s])
				return nil
			})
			if err := cmp.Or(program.Run(&task), partitioner.Finish()); err != nil {
				return nil, err
			}
			if stage.Writes == plan.Files {
				parts = append(parts, file.String())
			}
		}
	}
	return parts, nil
}

func sorted(ctx context.Context, sorter *kernel.Sorter, records []byte) (*kernel.Records, error) {
	sorter.Start(ctx, int64(len(records)), nil)
	if err := sorter.Add(len(records), func(into []byte) error { copy(into, records); return nil }); err != nil {
		return nil, err
	}
	return sorter.Sorted()
}

func distribute(piece []byte, partitions [][]byte) {
	start, segments := 0, piece[len(partitions)*kernel.IndexEntry:]
	for i := range partitions {
		end, _ := kernel.ReadIndexEntry(piece[i*kernel.IndexEntry:])
		partitions[i], start = append(partitions[i], segments[start:end]...), end
	}
}
