package mr_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

func TestAppendingToARecordSparesTheNext(t *testing.T) {
	text, err := mrtest.Text(func(p *mr.Plan) {
		mr.Map(p.Fixed(0, 2), func(record []byte, out *mr.Out[[]byte, mr.None]) error {
			out.Emit(append(record, '!'), mr.None{})
			return nil
		}).Write()
	}, "aabbccddeeffgghh")
	require.NoError(t, err)
	require.Equal(t, "aa!\nbb!\ncc!\ndd!\nee!\nff!\ngg!\nhh!\n", text)
}

func TestAFoldOwnsItsValues(t *testing.T) {
	require.Equal(t, []string{"a\t[4]\nb\t[2]\n"}, run(t, func(p *mr.Plan) {
		reused := []int{0}
		mr.Fold(mr.Map(p.Lines(0), func(line string, out *mr.Out[string, []int]) error {
			reused[0]++
			out.Emit(line, reused)
			return nil
		}), func(a, b []int) []int { a[0] += b[0]; return a }).Write()
	}, 1, "a\nb\na\n"))
}

func TestPartitionByLastsThroughAFilter(t *testing.T) {
	require.Equal(t, []string{"", "", "a\nb\nc\n"}, run(t, func(p *mr.Plan) {
		last := p.Lines(0).PartitionBy(func(_ string, n int) int { return n - 1 })
		mr.Distinct(mr.Filter(last, func(string) bool { return true })).Write()
	}, 3, "a\nb\nc\n"))
}

func TestAFormatForOneInputLeavesTheLinesOfAnother(t *testing.T) {
	result, err := mrtest.Run(func(p *mr.Plan) {
		p.Lines(0).Named("lines").Write()
		p.Rows(1).Named("rows").Write()
	}, mrtest.Case{Format: "csv:semicolon", Inputs: [][]mrtest.File{{{Content: "first\nsecond\n"}}, {{Content: "a;b\n1;2\n"}}}})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"lines/part-00000": "first\nsecond\n", "rows/part-00000": "1\t2\n"}, result.Files)
}

func TestEachStepDrawsItsOwnNumbers(t *testing.T) {
	draw := func(_ string, out *mr.Out[uint64, mr.None]) error {
		out.Emit(out.Rand().Uint64(), mr.None{})
		return nil
	}
	parts := run(t, func(p *mr.Plan) {
		first := mr.Map(p.Lines(0), draw)
		first.Named("a").Write()
		first.Named("b").Write()
		mr.Map(p.Lines(0), draw).Named("c").Write()
	}, 0, "x\n")
	require.Equal(t, parts[0], parts[1])
	require.NotEqual(t, parts[0], parts[2])
}

func TestCSVThatWouldLoseRowsIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"w\tn\n\"Hello\t1\nand\t5\n\"Hi\t2\nx\t3\n": "ends within another",
		"amount\n1,5\n2,5\n":                        "the row has 2 fields",
		"tags\na;b\n":                               "the row has 2 fields",
	} {
		_, err := mrtest.Text(func(p *mr.Plan) { p.Rows(0).Write() }, text)
		require.ErrorContains(t, err, want)
	}
}
