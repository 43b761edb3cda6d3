package streaming

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/internal/command"
	"github.com/shoalmr/shoal/jobs/plan"
)

func jobWith(t *testing.T, properties Properties) *command.Job {
	t.Helper()
	properties[Mapper] = "cat"
	job, err := Job(plan.Code{Params: properties})
	require.NoError(t, err)
	return job
}

func TestHashesAreHadoops(t *testing.T) {
	byRange := hashRanges([]keyRange{{field: 1, start: 1}}, []byte("\t"))
	for key, want := range map[string][2]int32{"a": {128, 97}, "hello": {127791473, 99162322}, "é": {-1017, -1978}, "": {1, 0}} {
		require.Equal(t, want, [2]int32{hashBytes(1, []byte(key)), byRange([]byte(key))}, key)
	}
	// These are the partitions that Hadoop 3.4.2 gives, without options and with -k1,1.
	plain := jobWith(t, Properties{Partitioner: "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"})
	ranged := jobWith(t, Properties{Partitioner: "KeyFieldBasedPartitioner", "mapreduce.partition.keypartitioner.options": "-k1,1"})
	for key, want := range map[string][2]int{
		"hello": {783, 783}, "é": {233, 5553}, "😀": {7678, 2767}, "a\xffb": {589, 1621}, "a\xe2\x82b": {589, 1621}, "\xed\xa0\x80": {5695, 9058}, "": {0, 0},
	} {
		require.Equal(t, want, [2]int{plain.Partition([]byte(key), 9973), ranged.Partition([]byte(key), 9973)}, "%q", key)
	}
}

func TestAPartitionersRangesRunOnThroughSeparatorsAndSkipWhatIsMissing(t *testing.T) {
	for options, same := range map[string]string{"-k1,2": "ab.cd", "-k2": "cd.ef", "-k3,3 -k1,1": "efab", "-k9,9 -k2,2": "cd", "-k1.2,2.1": "b.c", "-k 2,9": "cd.ef"} {
		job := jobWith(t, Properties{Partitioner: "KeyFieldBasedPartitioner", "mapred.text.key.partitioner.options": options, "map.output.key.field.separator": "."})
		require.Equal(t, int(hashBytes(0, []byte(same))&math.MaxInt32)%9973, job.Partition([]byte("ab.cd.ef"), 9973), options)
	}
	job := jobWith(t, Properties{Partitioner: "KeyFieldBasedPartitioner", "num.key.fields.for.partition": "1", "mapred.text.key.partitioner.options": "-k2,2"})
	require.Equal(t, 97, job.Partition([]byte("a\tb"), 9973))
}

func TestTheComparatorOrdersKeys(t *testing.T) {
	// The keys of a group tie.
	for options, groups := range map[string][][]string{
		"-n":               {{"-100000000000000000000001"}, {"-10"}, {"-9.5"}, {"-9", "-09.00"}, {"-.5"}, {"0", "-0.0", "+7", " 7", "x", "-"}, {"0.05"}, {".5", "0.50"}, {"1", "001", "1e9", "1.x"}, {"10"}},
		"-nr":              {{"10"}, {"9.5"}, {"9"}, {"-1"}, {""}},
		"-r":               {{"b"}, {"ab"}, {"a\x00"}, {"a"}},
		"-k2,2":            {{"z", "y\t"}, {"z\t\ta"}, {"z\ta", "y\ta\tb"}, {"a\tab"}},
		"-k2,2r":           {{"a\tb"}, {"b\ta"}, {"c"}},
		"-k2":              {{"z\ta\ta"}, {"y\ta\tb"}},
		"-k1.2,1.3":        {{"z"}, {"zab", "yabz"}, {"aac"}},
		"-nr -k2,2 -k1,1r": {{"9\t10"}, {"10\t10"}, {"9\t9"}},
		"-k2n,2 -k1,1":     {{"a\t9"}, {"b\t9"}, {"a\t10"}},
	} {
		order := jobWith(t, Properties{"mapred.output.key.comparator.class": "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator", "mapred.text.key.comparator.options": options}).Order
		var last []byte
		for _, group := range groups {
			first := order(nil, []byte(group[0]))
			require.Negative(t, bytes.Compare(last, first), "%s: %q", options, group[0])
			for _, key := range group[1:] {
				require.Equal(t, first, order(nil, []byte(key)), "%s: %q", options, key)
			}
			last = first
		}
	}
}

func TestCommandsAreCutAtSpacesAndQuotes(t *testing.T) {
	for text, want := range map[string][]string{
		`cut  -f 1`:           {"cut", "-f", "1"},
		`awk '{print "a b"}'`: {"awk", `{print "a b"}`},
		`x"it's"y 'z'w`:       {"x", "it's", "y", "z", "w"},
		`a\ b $HOME | '' c`:   {`a\`, "b", "$HOME", "|", "c"},
		`say 'unclosed text`:  {"say", "unclosed text"},
	} {
		require.Equal(t, want, words(text))
	}
}

func TestDoublesAreWrittenAsInJava(t *testing.T) {
	for f, want := range map[float64]string{
		0: "0.0", 3: "3.0", -2.5: "-2.5", 9999999: "9999999.0", 1e7: "1.0E7", 0.001: "0.001", 0.00012: "1.2E-4", -1.25e300: "-1.25E300", math.Inf(-1): "-Infinity", math.NaN(): "NaN",
	} {
		require.Equal(t, want, javaDouble(f))
	}
}

func TestPropertiesThatWouldChangeTheResultAreRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"mapreduce.job.output.group.comparator.class": "org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
		"mapreduce.input.pathFilter.class":            "com.example.Filter",
		"mapreduce.map.failures.maxpercent":           "5",
		"mapreduce.job.output.key.comparator.class":   "com.example.KeyFieldBasedComparator",
		"stream.map.output":                           "typedbytes",
		"stream.num.map.output.key.fields":            "two",
		"stream.map.output.field.separator":           "",
		"stream.non.zero.exit.is.failure":             "no",
		Reducers:                                      "-1",
		InputFormat:                                   "org.apache.hadoop.mapred.SequenceFileAsTextInputFormat",
	} {
		_, err := Job(plan.Code{Params: Properties{name: value}})
		require.ErrorContains(t, err, name)
	}
	_, err := Job(plan.Code{Params: Properties{"mapred.max.map.failures.percent": "1"}})
	require.ErrorContains(t, err, "mapreduce.map.failures.maxpercent")
	jobWith(t, Properties{
		"mapreduce.map.memory.mb": "4096", "mapreduce.task.io.sort.mb": "1", "mapreduce.map.output.compress": "true", "mapreduce.job.queuename": "x",
		"mapreduce.map.failures.maxpercent": "0", "mapreduce.map.output.key.class": "org.apache.hadoop.io.Text", "my.own.class": "a",
	})
}
