package plan

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/wire"
)

func FuzzAValidPlanRefersOnlyToWhatItHas(f *testing.F) {
	format, err := ParseFormat("csv")
	require.NoError(f, err)
	seed := Plan{Shape: Shape{Inputs: []Input{{Splits: 3}}}, Formats: []Format{format}, Stages: []Stage{
		{Tasks: 2, Reads: Samples, Writes: Shuffle, Partitions: 1},
		{Tasks: 3, Reads: Splits, Broadcasts: []int{0}, Writes: Shuffle, Partitions: 2},
		{Tasks: 2, Reads: Partition, From: []int{1}, Writes: Files},
	}}
	require.NoError(f, seed.Validate())
	f.Add(wire.Encode(seed))
	seed.Shape.Inputs = []Input{{Splits: -5}, {Splits: 3}}
	seed.Formats, seed.Stages[0].Input, seed.Stages[1].Input = []Format{format, format}, 1, 1
	f.Add(wire.Encode(seed))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := wire.Decode[Plan](data)
		if err != nil || p.Validate() != nil {
			return
		}
		for i, stage := range p.Stages {
			for _, needed := range stage.Needs() {
				require.True(t, needed >= 0 && needed < i)
			}
			if split, reads := p.SplitOf(i, stage.Tasks-1); reads && stage.Tasks > 0 {
				require.True(t, split >= 0 && split < p.Shape.Total().Splits, "split %d", split)
			}
		}
	})
}
