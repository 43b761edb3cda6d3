package mr_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/mr/mrtest"
)

type sale struct {
	ItemName string
	Count    int
	Day      *time.Time
}

func TestCSVIntoStructs(t *testing.T) {
	for _, c := range []struct {
		format      string
		files       []string
		want, error string
	}{
		{files: []string{"item_name,count\ncod,1\n", "COUNT;Other;Item Name\r\n 2 ;x;eel\r\n"}, want: "cod\t1\t\neel\t2\t\n"},
		{files: []string{"ItemName,Count,Day\ncod,1,31 Jan 2027\neel,2,\n"}, want: "cod\t1\t2027-01-31T00:00:00Z\neel\t2\t\n"},
		{files: []string{"ItemName,Count,\ncod,1\neel,2,,\n"}, want: "cod\t1\t\neel\t2\t\n"},
		{files: []string{"", "ItemName,Count"}},
		{format: "csv:noheader", files: []string{"cod,1\n"}, want: "cod\t1\t\n"},
		{files: []string{"ItemName,Count\ncod,1\neel,two\n"}, error: `at line 3 of file0, "eel,two": the column Count: "two" is not a whole number`},
		{files: []string{"ItemName,Count\ncod,1\neel,2,3\n"}, error: "the row has 3 fields"},
		{files: []string{"ItemName,Total\ncod,1\n"}, error: `there is no column "Count"; the header has "ItemName, Total"`},
		{files: []string{"ItemName,Count,Count\ncod,1,2\n"}, error: `two columns called "Count"`},
		{files: []string{"ItemName,Count,Day\ncod,1,01/02/2027\n"}, error: "is not a time"},
		{files: []string{"Count, ItemName\n1, \"cod,\"\n2, \"eel\"\n"}, error: "a space before a quote"},
		{files: []string{"Count, ItemName\n1, \"cod\nroe\"\n"}, error: "a space before a quote"},
		{format: "jsonl", files: []string{""}, error: "cannot take --format jsonl"},
	} {
		result, err := mrtest.Run(func(p *mr.Plan) { mr.CSV[sale](p, 0).Write() }, mrtest.Case{Inputs: filesOf(c.files...), Format: c.format})
		if c.error != "" {
			require.ErrorContains(t, err, c.error)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, c.want, result.Text)
	}
}

func filesOf(texts ...string) [][]mrtest.File {
	var files []mrtest.File
	for i, text := range texts {
		files = append(files, mrtest.File{Name: fmt.Sprint("file", i), Content: text})
	}
	return [][]mrtest.File{files}
}

func TestOutputFormats(t *testing.T) {
	type value struct {
		Share  float32 `json:"share"`
		Tags   []string
		Hidden int `csv:"-"`
		Fresh  *bool
	}
	job := func(p *mr.Plan) { mr.Sort(emitting(p, "=A1;é", value{0.1, []string{}, 1, new(true)})).Write() }
	for format, want := range map[string]string{
		"":                       "=A1;é\t0.1\t[]\ttrue\n",
		"csv":                    "key,share,Tags,Fresh\n'=A1;é,0.1,[],true\n",
		"csv:raw:noheader":       "=A1;é,0.1,[],true\n",
		"csv:semicolon:noheader": "\"'=A1;é\";0.1;[];true\n",
		"jsonl":                  `{"key":"=A1;é","share":0.1,"Tags":[],"Fresh":true}` + "\n",
		"fixed:15":               "=A1;é0.1[]true",
	} {
		result, err := mrtest.Run(job, mrtest.Case{Inputs: oneFile("\n"), OutputFormat: format})
		require.NoError(t, err)
		require.Equal(t, want, result.Text, format)
	}
}

func TestEachPartHasAHeaderThatIsPrintedOnce(t *testing.T) {
	job, texts := func(p *mr.Plan) { p.Rows(0).WriteCSV() }, []string{"a,b\n1,2\n", "a,b\n", "a;b\n3;4\n"}
	require.Equal(t, []string{"a,b\n1,2\n", "", "a,b\n3,4\n"}, run(t, job, 0, texts...))
	require.Equal(t, []string{"a,b\n1,2\n3,4\n"}, run(t, job, 1, texts...))
	result, err := mrtest.Run(job, mrtest.Case{Inputs: filesOf(texts...)})
	require.NoError(t, err)
	require.Equal(t, "a,b\n1,2\n3,4\n", result.Text)
}
