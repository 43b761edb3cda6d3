package star

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/format"
	"github.com/shoalmr/shoal/jobs/internal/kernel"
	"github.com/shoalmr/shoal/jobs/internal/protocol"
	"github.com/shoalmr/shoal/jobs/internal/rehearse"
	"github.com/shoalmr/shoal/jobs/plan"
)

// newCase gives each text a task of its own.
func newCase(t *testing.T, source string, texts ...string) (*rehearse.Case, error) {
	t.Helper()
	c := &rehearse.Case{
		Code: plan.Code{
			Name: "job.star", Builds: map[plan.Target]plan.Hash{plan.Script: "1"}, Files: map[string]plan.Hash{"stop": "2"},
			Params: map[string]string{},
		},
		Files: map[string][]byte{protocol.ScriptFile: []byte(source), protocol.TextPrefix + "stop": []byte("a\nthe\n")},
		Shape: plan.Shape{Reducers: 1, Inputs: []plan.Input{{Splits: len(texts)}}},
	}
	for name, value := range map[string]string{"n": " 7", "yes": "true", "word": "w"} {
		if strings.Contains(source, "param('"+name) || strings.Contains(source, `param("`+name) {
			c.Code.Params[name] = value
		}
	}
	program, err := New().Compile(c.Code, c.Shape, c.ReadFile)
	if err != nil {
		return nil, err
	}
	for i, text := range texts {
		inputs, err := format.FirstRecords([][]format.Stream{{format.TextStream(fmt.Sprint("in", i+1), text)}}, program.Plan.Formats, math.MaxInt)
		require.NoError(t, err)
		c.Splits = append(c.Splits, inputs[0])
	}
	return c, nil
}

func runCase(t *testing.T, c *rehearse.Case) (rehearse.Result, error) {
	t.Helper()
	program, err := New().Compile(c.Code, c.Shape, c.ReadFile)
	require.NoError(t, err)
	copied := *c
	copied.Splits = append([]kernel.Batches(nil), c.Splits...)
	return rehearse.Run(t.Context(), program, &copied, rehearse.Options{})
}

// outcome returns what a script prints, or its error.
func outcome(t *testing.T, source string, texts ...string) string {
	t.Helper()
	c, err := newCase(t, source, texts...)
	if err != nil {
		return err.Error()
	}
	result, err := runCase(t, c)
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	require.NoError(t, result.Print(&text))
	return text.String()
}

const (
	mapWords = "def map(line):\n    for w in line.split(): emit(w, 1)\n"
	addUp    = "def reduce(key, values): emit(key, sum(values))\n"
	mapInts  = "def map(line):\n    for n in line.split(): emit('n', int(n))\n"
)

func TestJobs(t *testing.T) {
	for _, c := range []struct{ name, source, input, want string }{ // | parts an input's files
		{"word count", mapWords + addUp, "b a\nb|a b", "a\t2\nb\t3\n"},
		{"combiner", mapWords + addUp + "combine = reduce", "b a\nb|a b", "a\t2\nb\t3\n"},
		{"combiner keeps order", mapInts + "def reduce(k, v): emit(k, ''.join([str(x) for x in v]))\ncombine = reduce", "1 2 3|4|5 6", "n\t123456\n"},
		{"combiner emits several", mapInts + "def reduce(k, v):\n    for x in sorted(v)[-2:]: emit(k, x)\ncombine = reduce", "1 9 3|4|5 6", "n\t6\nn\t9\n"},
		{"combiner keeps runs", mapInts + "def reduce(k, v): emit(k, ''.join([str(x) for x in v]))\ncombine = reduce", "1 1 2 2 2 1|1 1", "n\t11222111\n"},
		{"sum of all kinds", "def map(l):\n    for n in [1, 1 << 62, 1 << 62, 1 << 70, 2]: emit('n', n)\n" + addUp, "x", "n\t1189814992754266079235\n"},
		{"columns go by name", "output, columns = 'csv', ['id', 'a', 'b']\ndef map(l): emit(l, {'b': 2, 'a': 1})", "x", "id,a,b\nx,1,2\n"},
		{"mean", mapInts + "def reduce(k, v): emit(k, sum(v) / len(v))", "1 2 3|10", "n\t4\n"},
		{"no input", mapWords + addUp, "", ""},
		{"bytes are kept", mapWords + addUp, "caf\xe9\ncaf\xe8\n", "caf\xe8\t1\ncaf\xe9\t1\n"},
		{"pairs are sorted", mapWords, "b a b", "a\t1\nb\t1\nb\t1\n"},
		{"records are not", "def map(line): emit(line)", "b\na|c", "b\na\nc\n"},
		{"records as keys", "def map(line): emit(line)\ndef reduce(k, v): emit(k, list(v))", "b\na\nb", "a\t[null]\nb\t[null,null]\n"},
		{"spread arguments", "map = lambda line: emit(*line.split())", "b 1\na\n", "a\nb\t1\n"},
		{"while", "def map(line):\n    while line:\n        emit(line)\n        line = line[1:]", "ab", "ab\nb\n"},
		{"file names", "def map(line): emit(file_name(), line)", "a|b", "in1\ta\nin2\tb\n"},
		{"side file", "stop = set(side_file('stop').split())\ndef map(w):\n    if w not in stop: emit(w)", "a\nfox\nthe", "fox\n"},
		{"csv", "format = 'csv'\ndef map(r): emit(r['id'], (r[-1], r.get('no', 0), len(r), 't' in r, r.keys()))", "id,t\n1,\"x\n2,y\"\n|id,t\n3,z", "1\tx\n2,y\t0\t2\tTrue\t[\"id\",\"t\"]\n3\tz\t0\t2\tTrue\t[\"id\",\"t\"]\n"},
		{"csv to csv", "format, output = 'csv', 'csv'\ndef map(r): emit(r)", "id;t\n1;a,b\n", "id,t\n1,\"a,b\"\n"},
		{"csv through a shuffle", "format, output = 'csv', 'jsonl'\ndef map(r): emit(r[1], r)\ndef reduce(k, v): emit(v[0])", "id,t\n1,a\n", `{"id":"1","t":"a"}` + "\n"},
		{"jsonl", "format = 'jsonl'\ndef map(r): emit(r['k'], r['v'])", "{\"k\":2,\"v\":[1.5,null]}\n\n{\"k\":1,\"v\":{}}", "1\t{}\n2\t[1.5,null]\n"},
		{"files in", "format = 'file'\ndef map(f): emit(f.name, len(f.data))", "a\r\nb|", "in1\t4\nin2\t0\n"},
		{"fixed", "format = 'fixed:2'\ndef map(r): emit(repr(r))", "a\nbc", "\"a\\n\"\n\"bc\"\n"},
		{"text", "def map(_): emit(('a', 1), (0.5, None, b'b', {'z': 1, 'a': ()}))", "x", "a\t1\t0.5\tNone\tb\t{\"z\":1,\"a\":[]}\n"},
		{"csv out", "output = 'csv'\ndef map(w): emit((w, 1), None)", "a\"b", "key1,key2,value\n\"a\"\"b\",1,\n"},
		{"columns", "output, columns = 'csv', ['word', 'n']\n" + mapWords + addUp, "a a", "word,n\na,2\n"},
		{"jsonl out", "output = 'jsonl'\n" + mapWords, "a", `{"key":"a","value":1}` + "\n"},
		{"jsonl records", "output = 'jsonl'\ndef map(w):\n    for r in [w, (1, 2), {'b': 1, 'a': [w]}, {}]: emit(r)", "a", "\"a\"\n[1,2]\n{\"b\":1,\"a\":[\"a\"]}\n{}\n"},
		{"files out", "output = 'files'\ndef map(w): emit('d/' + w, w * 3)", "a\nbc", "d/a (3 bytes)\nd/bc (6 bytes)\n"},
		{"files from reduce", "output = 'files'\n" + mapWords + "def reduce(k, v): emit(k, b'x' * len(v))", "a a", "a (2 bytes)\n"},
	} {
		assert.Equal(t, c.want, outcome(t, c.source, strings.Split(c.input, "|")...), c.name)
	}
}

func TestErrors(t *testing.T) {
	const inMap, atLine = "def map(line):\n    ", `job.star:2: at line 1 of in1, "a a": `
	for source, want := range map[string][2]string{
		"x = 1":                                                  {"job.star: ", "must define map(record)"},
		"map = 1":                                                {"job.star: ", "must be a function"},
		"def map(a, b): pass":                                    {"job.star:1: ", "defined as map(record)"},
		mapWords + "def reduce(k): pass":                         {"job.star:3: ", "reduce(key, values)"},
		mapWords + "def combine(k, v): pass":                     {"job.star: ", "needs a reduce"},
		mapWords + "format = 'xml'":                              {"job.star: ", `no format "xml"`},
		mapWords + "columns = [1]":                               {"job.star: ", "list of strings"},
		mapWords + "emit(1)":                                     {"job.star:3: ", "only within map"},
		mapWords + "random.random()":                             {"job.star:3: ", "only within map"},
		mapWords + "param('k')":                                  {"job.star:3: ", "add -p k=VALUE"},
		mapWords + "param('word', 1)":                            {"job.star:3: ", "must be of type int"},
		mapWords + "side_file('other')":                          {"job.star:3: ", "--file gave only stop"},
		mapWords + "load('x', 'y')":                              {"job.star:3: ", "a script is one file"},
		inMap + "nothing()":                                      {"job.star:2: ", "undefined: nothing"},
		"import re":                                              {"job.star:1: ", "needs no imports"},
		inMap + "try: pass":                                      {"job.star:2: ", "no exceptions"},
		inMap + "yield line, 1":                                  {"job.star:2: ", "emit(key, value)"},
		inMap + "emit(f'{line}')":                                {"job.star:2: ", "no f-strings"},
		inMap + "if line is None: pass":                          {"job.star:2: ", "use == or !="},
		inMap + "emit(2 ** 3)":                                   {"job.star:2: ", "math.pow"},
		inMap + "emit((1 + 2) ** 3)":                             {"job.star:2: ", "math.pow"},
		inMap + `re.findall("\d", line)`:                         {"job.star:2: ", "raw string"},
		inMap + `re.split("is\s", line)`:                         {"job.star:2: ", "raw string"},
		inMap + "sum(1 for c in line)":                           {"job.star:2: ", "no generators"},
		inMap + "global n":                                       {"job.star:2: ", "globals cannot change"},
		inMap + "int(line)":                                      {atLine, "invalid literal"},
		inMap + "side_file('other')":                             {atLine, "--file gave only stop"},
		inMap + "counter('x' * 201)":                             {atLine, "names of up to"},
		inMap + "seen.append(1)\nseen = []":                      {atLine, "globals cannot change"},
		inMap + "emit(1, 2, 3)":                                  {atLine, "put more in a tuple"},
		inMap + "emit({}, 1)":                                    {atLine, "a dict cannot be a key"},
		inMap + "emit(1, map)":                                   {atLine, "a function cannot be emitted"},
		inMap + "emit(map)":                                      {atLine, "cannot be written"},
		inMap + "emit(1)\ncolumns = ['a', 'b']":                  {atLine, "columns names 2"},
		inMap + "emit(1)\noutput = 'files'":                      {atLine, "emit(name, content)"},
		inMap + "emit('../a', '')\noutput = 'files'":             {atLine, "cannot name a file"},
		inMap + "l = []; l.append(l); emit(1, l)":                {atLine, "contains itself"},
		inMap + "time.now()":                                     {atLine, "no clock"},
		inMap + "re.search('(?=a)', line)":                       {atLine, "RE2"},
		inMap + "re.search(None, line)":                          {atLine, "want a string"},
		inMap + "return 1":                                       {`job.star:1: at line 1 of in1, "a a": `, "would be lost"},
		inMap + "pass\nformat = 'jsonl'":                         {`job.star:1: at line 1 of in1, "a a": `, "not JSON"},
		mapWords + "def reduce(k, v): v[2]":                      {`job.star:3: at the key "a": `, "out of range"},
		mapWords + addUp + "def combine(k, v): emit(k + '!', 1)": {"job.star:4: in combine", `must keep its key, and this one emits "a!"`},
	} {
		got := outcome(t, source, "a a")
		assert.True(t, strings.HasPrefix(got, want[0]) && strings.Contains(got, want[1]), "%s\ngives %s", source, got)
	}
}

func TestCounters(t *testing.T) {
	c, err := newCase(t, "def map(line):\n    counter('lines')\n    counter('bytes', len(line))", "ab\nc", "def")
	require.NoError(t, err)
	result, err := runCase(t, c)
	require.NoError(t, err)
	require.Subset(t, result.Counters, map[string]int64{"lines": 3, "bytes": 6})
}

func TestEachRecordHasItsOwnSeededStream(t *testing.T) {
	c, err := newCase(t, "def map(_): emit(random.random())", "x\nx\nx\n")
	require.NoError(t, err)
	draw := func() []string {
		result, err := runCase(t, c)
		require.NoError(t, err)
		return strings.Fields(string(result.Text()))
	}
	whole := draw()
	require.NotEqual(t, whole[0], whole[1])
	c.Splits = c.Splits[0].Cut(0.5)
	c.Shape.Inputs[0].Splits = len(c.Splits)
	require.Equal(t, whole, draw(), "however the input is cut")
	c.Code.Seed = 1
	require.NotEqual(t, whole[0], draw()[0])
}
