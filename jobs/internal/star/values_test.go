package star

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.starlark.net/starlark"
)

func evaluated(t *testing.T, expression string) starlark.Value {
	t.Helper()
	s := New()
	value, err := starlark.EvalOptions(dialect, s.thread, "test", expression, s.predeclared())
	require.NoError(t, err)
	return value
}

func TestKeysSortAsTheyCompare(t *testing.T) {
	for _, rising := range []string{
		`[float("-inf"), -(1<<70)-1, -(1<<70), -(1<<63)-1, -(1<<63), -2, -0.5, 0, 1e-9, 1, 1.5, 10, 1<<53, (1<<53)+1, (1<<63)-1, 1<<63,
			99999999999999999999, 100000000000000000000, float("inf")]`,
		`["", "\x00", "a", "a\x00", "ab", "é"]`,
		`[b"", b"\x00", b"\xff"]`,
		`[False, True]`,
		`[(), ("",), ("a",), ("a", -1), ("a", 2), ("a", 2, None), ("a", 1<<60, 0), ("a", 1<<70, 0), ("a\x00",), ("b", (1, 2))]`,
		`[time.from_timestamp(-1), time.from_timestamp(0), time.from_timestamp(0, 1)]`,
		`[time.second - time.hour, time.second]`,
	} {
		var last datum
		for key := range starlark.Elements(evaluated(t, rising).(starlark.Iterable)) {
			encoded, err := appendKey(nil, key)
			require.NoError(t, err)
			assert.Less(t, string(last), string(encoded), key)
			same, err := starlark.Equal(key, encoded.value())
			assert.True(t, same, "%s comes back as %s (%v)", key, encoded.value(), err)
			last = encoded
		}
	}
}

func TestEqualKeysAreOne(t *testing.T) {
	for _, pair := range []string{"1, 1.0", "0, -0.0", "1<<60, float(1<<60)", "-(1<<80), -float(1<<80)", "(1, 'a'), [1.0, 'a']"} {
		keys := evaluated(t, pair).(starlark.Tuple)
		a, _ := appendKey(nil, keys[0])
		b, _ := appendKey(nil, keys[1])
		assert.Equal(t, a, b, pair)
	}
}

func TestValuesComeBackAsTheyWere(t *testing.T) {
	all := evaluated(t, `[None, True, False, 0, -1, 1<<80, 1.0, -0.0, float("nan"), float("-inf"), "", "a\x00b", b"\x00\xff", (), (1, ("a",)), [[], ""],
		{"b": 1, (1, 2): {"c": None}}, set([2, 1]), time.time(year=2020, nanosecond=1, month=1, day=1, location="UTC"), time.minute]`).(*starlark.List)
	for _, value := range append(slices.Collect(all.Elements()), all) {
		encoded, err := appendValue(nil, value, 0)
		require.NoError(t, err)
		assert.Equal(t, value.String(), encoded.value().String())
	}
}

func TestValuesActAsAList(t *testing.T) {
	const source = "def map(_):\n    for i in range(150): emit(0, i %% 7)\ndef reduce(_, v):\n    %s\n    emit(repr((%s)))"
	for _, expression := range []string{
		"len(v)", "v[0], v[-1], v[8]", "v[1:4], v[::-50], v[9:2]", "3 in v, 9 in v", "bool(v)", "sorted(v), reversed(v)", "min(v), max(v), sum(v), len(v)",
		"list(zip(v, enumerate(v)))", "set(v), tuple(v)", "[a + b for a in v[:2] for b in v]", "str(v)", "json.encode(v)", "v + [1], [1] + v, v + v",
	} {
		want := outcome(t, fmt.Sprintf(source, "v = list(v)", expression), "x")
		require.NotContains(t, want, "job.star")
		assert.Equal(t, want, outcome(t, fmt.Sprintf(source, "pass", expression), "x"), expression)
	}
}

func TestManyValuesAreStreamed(t *testing.T) {
	const start = "def map(_):\n    for i in range(20): emit('k', 'x' * (1 << 20))\ndef reduce(k, v):\n    n = sum([len(x) for x in %s])\n"
	require.Equal(t, "20\t20\n", outcome(t, fmt.Sprintf(start, "v")+"    emit(n >> 20, len(v))", "x"))
	require.Regexp(t, `^job.star:5: at the key "k": .*too many values to go through twice`, outcome(t, fmt.Sprintf(start, "v")+"    max(v)", "x"))
	require.Equal(t, "1048576\n", outcome(t, fmt.Sprintf(start, "list(v)")+"    emit(len(max(v)))", "x"))
}

func TestACombinerRunsWithinAMapThatEmitsMuch(t *testing.T) {
	require.Equal(t, "0\t20\n1\t20\n", outcome(t, `
def map(_):
    for i in range(40): emit(i % 2, (1, "x" * (1 << 20)))
def combine(k, v): emit(k, (sum([n for n, _ in v]), ""))
def reduce(k, v): emit(k, sum([n for n, _ in v]))`, "x"))
}

// The results for re are those in Python's documentation.
func TestBuiltins(t *testing.T) {
	for _, c := range [][2]string{
		{`sum([]), sum([1, 2.5]), sum([[1]], []), sum(range(4), start=1)`, `0, 3.5, [1], 7`},
		{`round(0.5), round(1.5), round(-2.5), round(2.675, 2), round(1.0, 0), round(2.5, None)`, `0, 2, -2, 2.67, 1.0, 2`},
		{`round(7, 2), round((1<<60) + 1), round(1250, -2), round(-1350, -2), round(1234.5, -2), round(5, -999)`, `7, (1<<60) + 1, 1200, -1400, 1200.0, 0`},
		{`param("n", 0), param("n", 0.5), param("yes", False), param("word"), param("no", None), param("no", 3)`, `7, 7.0, True, "w", None, 3`},
		{`json.decode(json.encode({"a": [1, None]})), math.sqrt(16), math.floor(2.5)`, `{"a": [1, None]}, 4.0, 2`},
		{`time.parse_time("2020-01-02T03:04:05Z").in_location("Asia/Tokyo").hour, time.parse_duration("90s").seconds`, `12, 90.0`},
		{`re.split(r"\W+", "Words, words, words.")`, `["Words", "words", "words", ""]`},
		{`re.split(r"(\W+)", "Words, words.")`, `["Words", ", ", "words", ".", ""]`},
		{`re.split(r"\W+", "Words, words, words.", maxsplit=1)`, `["Words", "words, words."]`},
		{`re.split("[a-f]+", "0a3B9", flags=re.IGNORECASE)`, `["0", "3", "9"]`},
		{`re.split(r"\b", "Words, words.")`, `["", "Words", ", ", "words", "."]`},
		{`re.findall(r"\bf[a-z]*", "which foot or hand fell fastest")`, `["foot", "fell", "fastest"]`},
		{`re.findall(r"(\w+)=(\d+)", "set width=20 and height=10")`, `[("width", "20"), ("height", "10")]`},
		{`[m.span() for m in re.finditer(r"\w+ly\b", "He was carefully disguised but captured quickly")]`, `[(7, 16), (40, 47)]`},
		{`re.sub(r"\sAND\s", " & ", "Baked Beans And Spam", flags=re.I)`, `"Baked Beans & Spam"`},
		{`re.sub("-{1,2}", lambda m: " " if m.group(0) == "-" else "-", "pro----gram-files")`, `"pro--gram files"`},
		{`re.sub(r"(?P<a>\w)(\d)", r"\2\g<a>\g<0>$1\n\\", "a1 b2", 1)`, `"1aa1$1\n\\ b2"`},
		{`re.match("c", "abcdef"), re.search("^c", "abcdef"), re.match("X", "A\nX", re.M), re.search("^X", "A\nX", re.M)[0]`, `None, None, None, "X"`},
		{`re.fullmatch("a|ab", "ab")[0], re.fullmatch("p.*n", "python!"), re.compile("a.b", re.S | re.I).match("A\nb").end()`, `"ab", None, 3`},
		{`re.match(r"(\w+) (\w+)", "Isaac Newton, physicist").group(0, 1, 2)`, `"Isaac Newton", "Isaac", "Newton"`},
		{`[(m.groups(), m.groups("0"), m.start(2)) for m in [re.match(r"(\d+)\.?(\d+)?", "24")]]`, `[(("24", None), ("24", "0"), -1)]`},
		{`re.match(r"(?P<first>\w+) (?P<last>\w+)", "Malcolm Reynolds").groupdict()`, `{"first": "Malcolm", "last": "Reynolds"}`},
		{`re.escape("https://www.python.org"), re.findall("[" + re.escape("a-c") + "]", "ab-c")`, `r"https://www\.python\.org", ["a", "-", "c"]`},
		{`sorted(set([random.randint(-1, 1) for _ in range(99)])), sorted(set([random.choice("ab") for _ in range(99)]))`, `[-1, 0, 1], ["a", "b"]`},
		{`[round(sum([f() for _ in range(2000)]) / 2000) for f in (lambda: random.uniform(2, 4), lambda: random.gauss(5), lambda: random.expovariate(0.5))]`, `[3, 5, 2]`},
		{`[(random.shuffle(l), l == list(range(20)), sorted(l) == list(range(20))) for l in [list(range(20))]]`, `[(None, False, True)]`},
	} {
		got := outcome(t, "def map(_): emit(repr(("+c[0]+")))", "x")
		assert.Equal(t, evaluated(t, c[1]).String(), strings.TrimSuffix(got, "\n"), c[0])
	}
}
