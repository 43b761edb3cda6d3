package split

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/block"
)

// cut feeds data to a cutter step bytes at a time.
func cut(rule Rule, target, step int, data []byte) (m Manifest, blocks [][]byte) {
	c, start := NewCutter(rule, target, nil), 0
	m.Rule = rule
	add := func(size int) {
		blocks, m.Blocks = append(blocks, data[start:start+size]), append(m.Blocks, block.RefOf(data[start:start+size]))
		start += size
	}
	for end := 0; end < len(data); {
		end = min(end+step, len(data))
		for size, midRecord := c.Cut(data[start:end]); size > 0; size, midRecord = c.Cut(data[start:end]) {
			if add(size); midRecord {
				m.MidRecord = append(m.MidRecord, len(blocks)-1)
			}
		}
	}
	if start < len(data) {
		add(len(data) - start)
	}
	return m, blocks
}

func lines(count int) (data []byte) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		data = fmt.Appendf(data, "%x%s", random.Uint64()>>random.IntN(64), []string{"\n", "\r\n", "\r"}[random.IntN(3)])
	}
	return data
}

func TestBlocksEndOnLinesHoweverTheBytesArrive(t *testing.T) {
	data := lines(2000)
	for _, target := range []int{1, 2, 3, 10, 100, 1000} {
		_, want := cut(Lines, target, len(data), data)
		require.Equal(t, data, bytes.Join(want, nil))
		for i, b := range want {
			require.Contains(t, "\r\n", string(b[len(b)-1]))
			require.False(t, i > 0 && b[0] == '\n', "a CRLF was cut in two")
		}
		for _, step := range []int{1, 7, 512} {
			_, got := cut(Lines, target, step, data)
			require.Equal(t, want, got)
		}
	}
}

func TestAnEditChangesFewBlocks(t *testing.T) {
	const target = 16 << 10
	data := lines(300_000)
	for _, rule := range []Rule{Lines, Anywhere} {
		before, _ := cut(rule, target, 1<<20, data)
		require.InEpsilon(t, target, len(data)/len(before.Blocks), 0.1)
		after, _ := cut(rule, target, 1<<20, slices.Concat([]byte("a new first line\n"), data[:1e6], data[1e6+500:]))
		changed := slices.DeleteFunc(after.Blocks, func(ref block.Ref) bool { return slices.Contains(before.Blocks, ref) })
		require.LessOrEqual(t, len(changed), 6)
	}
}

func TestARecordLongerThanABlockTiesItsBlocksTogether(t *testing.T) {
	data := slices.Concat([]byte("a\n"), bytes.Repeat([]byte("x"), 20<<20), []byte("\nb\n"))
	m, _ := cut(Lines, DefaultBlockSize, 1<<20, data)
	require.True(t, m.Valid())
	var sizes []int64
	for _, run := range m.Splits(Lines) {
		sizes = append(sizes, SizeOf(run))
	}
	require.Equal(t, []int64{2, 20<<20 + 3}, sizes)
}

func TestAFileCutByAnotherRuleIsOneSplit(t *testing.T) {
	require.Equal(t, Anywhere, RuleFor("/logs/a.GZ", []byte("ab")))
	require.Equal(t, Anywhere, RuleFor("a.txt", []byte("\xff\xfe")))
	require.Equal(t, Lines, RuleFor("a.gz.txt", []byte("ab")))
	m, _ := cut(Anywhere, 100, 100, lines(100))
	require.Greater(t, len(m.Blocks), 5)
	require.Len(t, m.Splits(Lines), 1)
}

func TestAPrefixKeepsOnlyItsOwnMarksAndSharesNothing(t *testing.T) {
	manifest := func() Manifest {
		return Manifest{Rule: Lines, Blocks: []block.Ref{{Size: 1}, {Size: 2}, {Size: 3}, {Size: 4}}, MidRecord: []int{0, 2}}
	}
	whole := manifest()
	for _, c := range []struct {
		blocks    int
		midRecord bool
		marks     []int
	}{{1, false, []int{}}, {1, true, []int{0}}, {2, false, []int{0}}, {2, true, []int{0, 1}}, {3, false, []int{0}}, {4, true, []int{0, 2, 3}}} {
		prefix := whole.Prefix(c.blocks, c.midRecord)
		require.Equal(t, Manifest{Rule: Lines, Blocks: whole.Blocks[:c.blocks], MidRecord: c.marks}, prefix)
		prefix.Blocks = append(prefix.Blocks, block.Ref{Size: 9})
		require.Equal(t, manifest(), whole)
	}
}
