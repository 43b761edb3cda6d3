package builtin

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr/mrtest"
	"github.com/shoalmr/shoal/jobs/plan"
)

func run(t *testing.T, code plan.Code, reducers int, splits ...string) []string {
	t.Helper()
	c := mrtest.Case{Inputs: make([][]mrtest.File, 1), Params: code.Params, Reducers: reducers, Format: code.Format}
	for i, text := range splits {
		c.Inputs[0] = append(c.Inputs[0], mrtest.File{Name: fmt.Sprint("file", i), Content: text})
	}
	result, err := mrtest.Run(Jobs[slices.IndexFunc(Jobs, func(job Job) bool { return job.Name == code.Name })].define, c)
	require.NoError(t, err)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(result.Files)) {
		parts = append(parts, result.Files[name])
	}
	return parts
}

// randomText joins random pieces, and ends with a line's end.
func randomText(random *rand.Rand, count int, pieces []string) string {
	var text strings.Builder
	for range count {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String() + "\n"
}

func TestWordCountAgreesWithAPlainCount(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{strings.Repeat("long", 40)}
	for b := range 256 {
		pieces = append(pieces, string([]byte{byte(b)}), []string{" ", "a"}[b%2])
	}
	for _, count := range []int{0, 1, 30, 62, 63, 64, 65, 127, 50_000} {
		text, counts := randomText(random, count, pieces[min(1, 50_000-count):]), map[string]int{}
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) }) {
			counts[word] += 2
		}
		var want strings.Builder
		for _, word := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(&want, "%s\t%d\n", word, counts[word])
		}
		require.Equal(t, []string{want.String()}, run(t, plan.Code{Name: "wordcount"}, 1, text, text))
	}
	dense := strings.Repeat("a ", 10_000) + "\n"
	require.Equal(t, []string{"a\t20000\n"}, run(t, plan.Code{Name: "wordcount"}, 1, dense, " "+dense))
}

func TestSortIsRightAndEvenUnderSkew(t *testing.T) {
	const splits, each, reducers = 16, 2000, 8
	random := rand.New(rand.NewPCG(1, 1))
	for name, line := range map[string]func(i int) string{
		"random":        func(int) string { return fmt.Sprintf("%040x", random.Uint64()) },
		"sorted":        func(i int) string { return fmt.Sprintf("%040d", i) },
		"reversed":      func(i int) string { return fmt.Sprintf("%040d", splits*each-i) },
		"shared prefix": func(int) string { return strings.Repeat("x", 100) + fmt.Sprint(random.Uint32()) },
		"all equal":     func(int) string { return "the same" },
		"all blank":     func(int) string { return "" },
		"one hot key": func(int) string {
			return fmt.Sprintf("%040d", []int{500, 500, 500, random.IntN(1000)}[random.IntN(4)])
		},
	} {
		var lines, texts []string
		for i := range splits * each {
			lines = append(lines, line(i))
		}
		for chunk := range slices.Chunk(lines, each) {
			texts = append(texts, strings.Join(chunk, "\n")+"\n")
		}
		slices.Sort(lines)
		// A compressed file is one split, however large.
		for _, input := range [][]string{texts, {strings.Join(texts, "")}} {
			parts := run(t, plan.Code{Name: "sort"}, reducers, input...)
			require.True(t, strings.Join(lines, "\n")+"\n" == strings.Join(parts, ""), name)
			for _, part := range parts {
				require.LessOrEqual(t, strings.Count(part, "\n"), 2*len(lines)/reducers, name)
			}
		}
	}
}

func TestGrepAgreesWithTheRegularExpressionAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "b", "c", "ab", "A", "B", "k", "K", "s", "S", "é", "É", "\xff", "\ufffd", "1", " ", "\n", "\n"}
	texts := []string{
		randomText(random, 3000, pieces),
		randomText(random, 3000, append(pieces, "\u212a", "\u017f")),
		strings.Repeat("a", 500) + "b\n" + strings.Repeat("ba", 500) + "\n",
	}
	for _, pattern := range []string{
		"ab", "^ab|c1", "a+b", "(ab){2,}", "(ab){0,2}c", "a|b*", "ab$", "^$", ".", `\bab\b`, "[ab]c", "[^a]b", `\d`, "a\nb", "aab",
		"(?i)ab", "(?i)KS", "(?i)aéb", "(?i:a)B", "(?i)[k]a", `\x{fffd}`, `a\x{fffd}b`, "é|É1", "(?s)a.b", "(?m)^a", `\Aab\z`, "x",
	} {
		var want strings.Builder
		expression := regexp.MustCompile(pattern)
		for line := range strings.Lines(strings.Join(texts, "")) {
			if expression.MatchString(line[:len(line)-1]) {
				want.WriteString(line)
			}
		}
		got := run(t, plan.Code{Name: "grep", Params: map[string]string{"pattern": pattern}}, 0, texts...)
		require.Equal(t, want.String(), strings.Join(got, ""), pattern)
	}
}

func TestRequiredLiterals(t *testing.T) {
	for pattern, want := range map[string][]literal{
		`spin_lock_irq[a-z]*\(`: {{text: "spin_lock_irq"}},
		`^ab|ff0`:               {{text: "ab"}, {text: "ff0"}},
		`\d+ (?i:Error)s?`:      {{text: "error", folded: true}},
		`(needle)+.*x`:          {{text: "needle"}},
		`(needle)?`:             nil,
		`needle|\w`:             nil,
	} {
		parsed, err := syntax.Parse(pattern, syntax.Perl)
		require.NoError(t, err)
		require.Equal(t, want, requiredLiterals(parsed), pattern)
	}
}

func TestBuiltinsAllocateNothingPerRecord(t *testing.T) {
	const records = 100_000
	text := randomText(rand.New(rand.NewPCG(1, 1)), 8*records, strings.Split("abcdef \n", ""))
	for _, code := range []plan.Code{{Name: "wordcount"}, {Name: "sort"}, {Name: "grep", Params: map[string]string{"pattern": "abc"}}} {
		require.Less(t, testing.AllocsPerRun(1, func() { run(t, code, 2, text) }), records/50.0, code.Name)
	}
}

func TestSortAndGrepTakeWholeRecordsOfAnyFormat(t *testing.T) {
	for _, c := range []struct{ format, text, sorted, matching string }{
		{"csv", "k,v\r\nc,\"x\ny\"\r\n\r\na,z\r\n", "a,z\nc,\"x\ny\"\n", "c,\"x\ny\"\n"},
		{"fixed:3", "y\n1a\n2b\ny", "a\n2b\nyy\n1", "y\n1b\ny"},
		{"jsonl", "\"y\"\n\n\"a\"", "\"a\"\n\"y\"\n", "\"y\"\n"},
	} {
		for reducers := range 3 {
			require.Equal(t, c.sorted, strings.Join(run(t, plan.Code{Name: "sort", Format: c.format}, reducers, c.text), ""))
			grep := plan.Code{Name: "grep", Format: c.format, Params: map[string]string{"pattern": "y"}}
			require.Equal(t, c.matching, strings.Join(run(t, grep, reducers, c.text), ""))
		}
	}
}
