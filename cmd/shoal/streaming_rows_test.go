//go:build unix

package main

import (
	"archive/tar"
	"archive/zip"
	"cmp"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/split"
)

const (
	// shown makes a line one key, in which its tabs can be seen.
	shown = `"tr '\t' '>'"`
	// adder sums the last fields of the lines that agree before them.
	adder = `#!/bin/sh
exec awk -F '\t' '{ n = $NF; sub(/\t[^\t]*$/, ""); if (NR > 1 && $0 != key) { print key "\t" sum; sum = 0 }; key = $0; sum += n } END { if (NR) print key "\t" sum }'
`
	byFields  = " -partitioner org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner "
	compares  = " -D mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator "
	twoFields = " -D stream.num.map.output.key.fields=2 "
	mapOnly   = " -mapper cat -numReduceTasks 0 "
)

func streamingRows(t *testing.T) []row {
	return slices.Concat(commandLineRows(), shippingRows(t), inputRows(t), pairRows(), orderRows(), aggregateRows(), processRows())
}

func commandLineRows() []row {
	return []row{
		{name: "a generic option after the others", options: "-D a=b", exit: 1, says: "-D is a generic option"},
		{name: "-jobconf is -D", in: "x\n", generic: "-Da.b=1", options: "-jobconf c.d=2=3 -mapper 'printenv a_b c_d'", want: "1\t\n2=3\t\n"},
		{
			name: "-conf yields to -D", in: "x\n", generic: "-D a=1 -conf c.xml", options: "-mapper 'printenv a b'", want: "1\t\n3\t\n",
			files: files{"c.xml": "\xef\xbb\xbf<?xml version='1.0'?><configuration><property><name>a</name><value>2</value></property>\r\n<property><name> b </name><value>3</value></property></configuration>"},
		},
		{name: "inputs are repeated, listed and read twice", files: files{"a": "a\n", "b": "b\n", "c": "c\n"}, options: "-input a b -input a,{b,c} -mapper cat", want: "a\t\na\t\nb\t\nb\t\nc\t\n"},
		{name: "-input is required", options: "-input ''", exit: 1, says: "a path is empty"},
		{name: "an output that exists", in: "x\n", files: files{"out/old": "kept"}, options: "-mapper false", exit: 5, says: "Output directory .*out already exists"},
		{name: "an input that does not", options: "-input in,none", exit: 5, says: "Input path does not exist: .*/none"},
		{name: "no mapper", in: "abcdefgh\nb\nc\n", want: "0\tabcdefgh\n9\tb\n11\tc\n"},
		{name: "offsets are partitioned as numbers", in: "ab\nc\n", options: "-numReduceTasks 2", parts: files{"part-00000": "0\tab\n", "part-00001": "3\tc\n"}},
		{name: "no reducer", in: "b\t1\na\t2\n", options: "-mapper cat", want: "a\t2\nb\t1\n"},
		{name: "the identity classes", in: "b\na\n", options: "-mapper org.apache.hadoop.mapred.lib.IdentityMapper -reducer org.apache.hadoop.mapred.lib.IdentityReducer", want: "0\tb\n2\ta\n"},
		{name: "any other class", options: "-mapper com.example.Tokenizer", exit: 1, says: "com.example.Tokenizer is a Java class"},
		{name: "-numReduceTasks beats the property", generic: "-D mapreduce.job.reduces=3", options: "-numReduceTasks 2", parts: files{"part-00000": "", "part-00001": ""}},
		{name: "0 reducers", files: files{"d/a": "b\na\n", "d/b": "c\n"}, options: "-input d -combiner false -reducer false" + mapOnly, parts: files{"part-00000": "b\t\na\t\n", "part-00001": "c\t\n"}},
		{name: "-reducer NONE", in: "b\na\n", options: "-mapper cat -combiner false -reducer NONE -numReduceTasks 3", want: "b\t\na\t\n"},
		{name: "no shell", in: "x\n", options: `-mapper 'printf [%s] a|b $HOME c\ "d e"f'`, want: `[a|b][$HOME][c\][d e][f]` + "\t\n"},
		{name: "-cmdenv keeps spaces", in: "x\n", options: "-cmdenv 'A=b c=d' -cmdenv E= -mapper 'printenv A E'", want: "\t\nb c=d\t\n"},
		{name: "listed variables may name others", in: "x\n", generic: "-D a=1 -D 'mapred.child.env=A=$a:2,PATH=$PATH:/none' -D mapreduce.reduce.env.A=3", options: "-mapper 'printenv A' -reducer 'sh -c \"cat; echo $A\"'", want: "1:2\t\n3\t\n"},
		{name: "a script that is named like a class", in: "x\n", files: files{"count.Rscript": "#!/bin/sh\ncat\n"}, options: "-file count.Rscript -mapper count.Rscript", want: "x\t\n"},
		{name: "what else is accepted", in: "x\n", generic: "-libjars a.jar -jt local", options: "-mapper cat -verbose -io text -mapdebug d -reducedebug d -outputformat org.apache.hadoop.mapred.TextOutputFormat", want: "x\t\n", says: "WARN .*-libjars"},
		{name: "no output format", in: "x\n", options: "-outputformat org.apache.hadoop.mapred.lib.NullOutputFormat", parts: files{}},
		{name: "an unknown option", options: "-maper cat", exit: 1, says: "there is no option -maper"},
		{name: "an unquoted command", options: "-mapper wc l", exit: 1, says: `unexpected argument "l"`},
		{name: "a host", options: "-input hdfs://namenode:8020/in", exit: 1, says: "names a host"},
		{name: "an unsupported property", generic: "-D mapred.output.value.groupfn.class=x.Y", exit: 1, says: "mapreduce.job.output.group.comparator.class is not supported"},
		{name: "an unsupported format", options: "-outputformat org.apache.hadoop.mapred.SequenceFileOutputFormat", exit: 1, says: "SequenceFileOutputFormat, which is not supported"},
		{name: "tuning", in: "x\n", generic: "-D mapreduce.map.memory.mb=1 -D mapred.map.tasks=99 -D mapreduce.map.speculative=false", options: "-mapper cat", want: "x\t\n"},
	}
}

// archive packs entries, each of which is a name and its content, or "->" or "=>" and where it links softly or hard.
func archive(t *testing.T, entries ...string) (asTar, asZip string) {
	var tarred, zipped strings.Builder
	tars, zips := tar.NewWriter(&tarred), zip.NewWriter(&zipped)
	for pair := range slices.Chunk(entries, 2) {
		header, content := &tar.Header{Name: pair[0], Mode: 0o644, Size: int64(len(pair[1]))}, pair[1]
		if kind := map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink}[content[:2]]; kind != 0 {
			header.Typeflag, header.Size, header.Linkname, content = kind, 0, content[2:], ""
		}
		require.NoError(t, tars.WriteHeader(header))
		_, err := io.WriteString(tars, content)
		require.NoError(t, err)
		zipHeader := &zip.FileHeader{Name: header.Name}
		zipHeader.SetMode(header.FileInfo().Mode())
		entry, err := zips.CreateHeader(zipHeader)
		require.NoError(t, err)
		_, err = io.WriteString(entry, content+header.Linkname)
		require.NoError(t, err)
	}
	require.NoError(t, cmp.Or(tars.Close(), zips.Close()))
	return tarred.String(), zipped.String()
}

func shippingRows(t *testing.T) []row {
	const script = "#!/bin/sh\necho ran $*\n"
	tarred, zipped := archive(t, "./bin/run", script, "lib/data", "d\n", "link", "->lib/data")
	rows := []row{
		{name: "-file rewrites the command", in: "x\n", files: files{"dir/m.sh": script}, options: "-file dir/m.sh -mapper 'dir/m.sh a'", want: "ran a\t\n"},
		{name: "-files does not", in: "x\n", files: files{"dir/m.sh": script}, generic: "-files dir/m.sh", options: "-mapper dir/m.sh", exit: 1, says: `no program "dir/m.sh"`},
		{name: "the task's folder comes before the PATH", in: "x\n", files: files{"sort": script}, generic: "-files sort", options: "-mapper sort", want: "ran\t\n"},
		{name: "a script with no #!", in: "x\n", files: files{"m": "echo ran\n"}, generic: "-files m", options: "-mapper m", want: "ran\t\n"},
		{name: "-files names", in: "x\n", files: files{"a": "", "b": "", "d/e": ""}, generic: "-files 'a,b#c,d'", options: "-mapper 'find -L . -type f'", want: "./a\t\n./c\t\n./d/e\t\n"},
		{name: "files in the cluster", in: "x\n", files: files{"a": "1\n", "d/e": "2\n", "x.tar": tarred}, generic: `-files "hdfs:///user/$HADOOP_USER_NAME/d#f"`, options: "-cacheFile 'a#b' -cacheArchive 'x.tar#x' -mapper 'cat b f/e x/link'", want: "1\t\n2\t\nd\t\n"},
		{name: "a file that is missing", generic: "-files none", exit: 1, says: "the file none does not exist"},
		{name: "a damaged archive", in: "x\n", files: files{"x.zip": tarred}, generic: "-archives x.zip", exit: 1, says: "x.zip: it cannot be unpacked"},
		{name: "no archive", files: files{"in": "", "x.rar": ""}, generic: "-archives x.rar", exit: 1, says: "must be a .zip"},
	}
	gzipped := packed(t, split.Gzip, tarred)
	for name, content := range (files{"x.zip": zipped, "x.jar": zipped, "x.tar": tarred, "x.tar.gz": gzipped, "X.TGZ": gzipped}) {
		rows = append(rows, row{
			name: "-archives " + name, in: "x\n", files: files{name: content}, generic: "-archives '" + name + "#d," + name + "'",
			options: "-mapper d/bin/run -reducer 'cat - " + name + "/link'", want: "ran\t\nd\t\n",
		})
	}
	outside := t.TempDir()
	t.Cleanup(func() { require.Empty(t, readFiles(t, outside)) })
	for way, entries := range map[string][]string{
		"dots": {strings.Repeat("../", 20) + outside + "/x", "xx"}, "an absolute name": {outside + "/x", "xx"},
		"a link": {"l", "->" + outside, "l/x", "xx"}, "a chain of links": {"a", "->.", "a/b", "->..", "b/x", "xx"},
	} {
		tarred, zipped := archive(t, entries...)
		for name, content := range (files{"x.tar": tarred, "x.zip": zipped}) {
			rows = append(rows, row{name: name + " escapes by " + way, in: "x\n", files: files{name: content}, generic: "-archives " + name, exit: 1, says: "would be unpacked outside its folder"})
		}
	}
	overwriting, _ := archive(t, "l", "->"+outside+"/x", "l", "own")
	hard, _ := archive(t, "l", "=>../../x")
	return append(rows,
		row{name: "an entry replaces a link", in: "x\n", files: files{"x.tar": overwriting}, generic: "-archives x.tar", options: "-mapper 'cat x.tar/l'", want: "own\t\n"},
		row{name: "a hard link escapes", in: "x\n", files: files{"x.tar": hard}, generic: "-archives x.tar", exit: 1, says: "outside its folder"},
	)
}

func inputRows(t *testing.T) []row {
	const nLine, recursive = " -inputformat org.apache.hadoop.mapred.lib.NLineInputFormat ", "mapreduce.input.fileinputformat.input.dir.recursive"
	tree := files{"d/a1": "a1\n", "d/b1": "b1\n", "d/c2": "c2\n", "d/*": "star\n", "d/_x": "_\n", "d/.x": ".\n", "e/f": "f\n", "e/sub/g": "g\n", "_p/h": "h\n"}
	whole := packed(t, split.Gzip, strings.Repeat("line\n", 99))
	rows := []row{
		{name: "line ends", in: "a\r\nb\rc\n\nd", options: "-mapper 'od -An -c -w99' -reducer NONE", want: `   a  \n   b  \n   c  \n  \n   d  \n` + "\t\n"},
		{name: "line ends on stdout", in: "x\n", options: `-mapper 'printf a\r\nb\rc\n\nd' -reducer NONE`, want: "a\t\nb\t\nc\t\n\t\nd\t\n"},
		{name: "a byte-order mark", in: "\xef\xbb\xbfa\n\xef\xbb\xbfb\n", options: mapOnly, want: "a\t\n\xef\xbb\xbfb\t\n"},
		{name: "one on stdout stays", in: "x\n", options: `-mapper 'printf \357\273\277a'`, want: "\xef\xbb\xbfa\t\n"},
		{name: "any bytes", in: "caf\xe9\n\x00\t\x00\ncaf\xe8\n\n\x00\x00\n", options: "-mapper cat -reducer cat", want: "\t\n\x00\t\x00\n\x00\x00\t\ncaf\xe8\t\ncaf\xe9\t\n"},
		{name: "a delimiter", in: "\xef\xbb\xbfa\rb||||c|", generic: "-D 'textinputformat.record.delimiter=||'", options: `-mapper "tr '\r' R" -reducer NONE`, want: "aRb\t\n\t\nc|\t\n"},
		{name: "its offsets", in: "a||b||", generic: "-D 'textinputformat.record.delimiter=||'", want: "0\ta\n3\tb\n"},
		{name: "XML", in: "<r><p>a</p>x<p>b</p></r>", options: "-inputreader 'StreamXmlRecordReader,begin=<p>,end=</p>' -mapper " + shown, want: "<p>a</p>>\t\n<p>b</p>>\t\n"},
		{name: "XML cut short", in: "<p>a</p><p>b", options: "-inputreader 'StreamXmlRecordReader,begin=<p>,end=</p>'", exit: 1, says: "ends within a record"},
		{name: "splits keep to their files", files: tree, options: "-input d/?1 -mapper 'grep -c .'", want: "1\t\n1\t\n"},
		{name: "an empty file", options: "-mapper 'echo ran' -reducer NONE", want: "ran\t\n"},
		{name: "hidden names", files: tree, options: "-input d _p/h -mapper cat", want: "a1\t\nb1\t\nc2\t\nh\t\nstar\t\n"},
		{name: "a hidden name that is named", files: tree, options: "-input d/_x", exit: 5, says: "d/_x is skipped"},
		{name: "globs", files: tree, options: `-input 'd/[a-b]?' 'd/[^ab]2' 'd/[!ac]*1' '{d/a1,e/f}' 'd/\*' -mapper cat`, want: "a1\t\na1\t\nb1\t\nb1\t\nc2\t\nf\t\nstar\t\n"},
		{name: "a glob with no match", files: tree, options: "-input 'd/z*'", exit: 5, says: "does not exist"},
		{name: "a subdirectory", files: tree, options: "-input e", exit: 5, says: "sub/g in a subdirectory.*" + recursive},
		{name: "or not at all", files: tree, generic: "-D mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs=true -D mapred.input.dir=d/a1", options: "-input e -mapper cat", want: "a1\t\nf\t\n"},
		{name: "LZO", files: files{"in.lzo": "x"}, options: "-input in.lzo", exit: 1, says: "packed with LZO"},
		{name: "recursively", files: tree, generic: "-D " + recursive + "=true", options: "-input e -mapper cat", want: "f\t\ng\t\n"},
		{name: "a codec goes by the suffix", in: packed(t, split.Gzip, "a"), options: "-mapper 'od -An -N2 -tx1'", want: " 1f 8b\t\n"},
		{name: "a truncated .gz", files: files{"in.gz": whole[:len(whole)-12]}, options: "-input in.gz -mapper cat", exit: 1, says: "in.gz is cut short"},
		{name: "a .gz of no bytes", files: files{"in.gz": ""}, options: "-input in.gz -mapper cat", exit: 1, says: "in.gz is cut short"},
		{name: "NLine", in: "a\r\nb\n", options: nLine + "-reducer NONE -mapper " + shown, parts: files{"part-00000": "0>a\t\n", "part-00001": "3>b\t\n"}},
		{
			name: "NLine with more lines", files: files{"d/a": "a\nb\nc\n", "d/b": "d\n", "d/c": ""}, generic: "-D mapred.line.input.format.linespermap=2", options: "-input d" + nLine + mapOnly,
			parts: files{"part-00000": "0\ta\n2\tb\n", "part-00001": "4\tc\n", "part-00002": "0\td\n"},
		},
		{name: "keys and values", in: "a\tb\tc\nd\n", generic: "-D stream.map.input.field.separator==", options: "-inputformat KeyValueTextInputFormat -mapper " + shown, want: "a=b>c\t\nd=\t\n"},
		{name: "keys and values with no mapper", in: "b,1\na,2\n", generic: "-D key.value.separator.in.input.line=,", options: "-inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat", want: "a\t2\nb\t1\n"},
		{name: "the key is wanted", in: "a\nb\n", generic: "-D stream.map.input.ignoreKey=false", options: "-mapper " + shown, want: "0>a\t\n2>b\t\n"},
		{name: "the key is not", in: "a\n", generic: "-D stream.map.input.ignoreKey=true", options: nLine + "-mapper " + shown, want: "a\t\n"},
	}
	for _, c := range []split.Compression{split.Gzip, split.Bzip2, split.Zstd, split.Deflate, split.Snappy, split.LZ4} {
		rows = append(rows, row{name: string(c), files: files{"in" + string(c): packed(t, c, "a\nb", "", "c\nd\n")}, options: "-input in" + string(c) + mapOnly, want: "a\t\nbc\t\nd\t\n"})
	}
	return rows
}

func pairRows() []row {
	const compress = "-D mapreduce.output.fileoutputformat.compress=true "
	rows := []row{
		{name: "a key ends at the first tab", in: "a\tb\tc\n", generic: "-D stream.reduce.input.field.separator==", options: "-mapper cat -reducer " + shown, want: "a=b>c\t\n"},
		{name: "empty keys and values", in: "a\na\t\n\tb\n\n", options: "-mapper cat -reducer cat", want: "\tb\n\t\na\t\na\t\n"},
		{name: "the same with no reducer", in: "a\na\t\n\tb\n\n", options: mapOnly, want: "a\t\na\t\n\tb\n\t\n"},
		{name: "a key of two fields", in: "a\tc\t1\na\tb\t2\na\ta\n", generic: twoFields, options: "-mapper cat", want: "a\ta\t\na\tb\t2\na\tc\t1\n"},
		{name: "another separator", in: "a.b.c\n", generic: "-D stream.map.output.field.separator=.", options: "-mapper cat -reducer " + shown, want: "a>b.c\t\n"},
		{name: "one of several bytes", in: "a→b→c→d\n", generic: twoFields + "-D stream.map.output.field.separator=→", options: "-mapper cat", want: "a→b\tc→d\n"},
		{name: "the reducer's", in: "a,b,c\n", generic: "-D stream.reduce.output.field.separator=, -D stream.num.reduce.output.key.fields=2", options: "-mapper cat -reducer 'cut -f1'", want: "a,b\tc\n"},
		{name: "are the combiner's too", in: "a,b,c\n", generic: "-D stream.reduce.output.field.separator=, -D stream.num.reduce.output.key.fields=2", options: "-mapper cat -combiner 'cut -f1'", want: "a,b\tc\n"},
		{name: "the part's separator", in: "a\tb\tc\nd\n", generic: "-D mapred.textoutputformat.separator=,", options: "-mapper cat -reducer cat", want: "a,b\tc\nd,\n"},
		{name: "keys only", in: "b\na\tc\n", generic: "-D stream.reduce.output=keyonlytext", options: "-mapper cat -reducer 'cut -f1'", want: "a\nb\n"},
		{name: "unsigned bytes", in: "é\nz\nZ\n\x7f\nza\n", options: "-mapper cat", want: "Z\t\nz\t\nza\t\n\x7f\t\né\t\n"},
		{name: "repeats keep their order", in: "a\t1\nb\t1\na\t1\na\t2\na\t1\n", options: "-mapper cat -reducer cat", want: "a\t1\na\t1\na\t2\na\t1\nb\t1\n"},
		{name: "a combiner", files: files{"add": adder, "d/1": "a\t1\nb\t1\na\t1\n", "d/2": "a\t5\n", "d/3": ""}, generic: "-files add", options: "-input d -mapper cat -combiner add -reducer cat", want: "a\t2\na\t5\nb\t1\n"},
		{name: "one that changes its keys", in: "a\t1\nb\t2\nc\t3\n", files: files{"add": adder}, generic: "-files add", options: "-mapper cat -combiner 'tr abc cbc' -reducer add -numReduceTasks 4", parts: files{"part-00000": "", "part-00001": "b\t2\n", "part-00002": "c\t4\n", "part-00003": ""}},
		{name: "one with keys of two fields", files: files{"add": adder, "d/1": "a\tx\t1\na\ty\t1\n", "d/2": "a\tx\t1\n"}, generic: "-files add" + twoFields, options: "-input d -mapper cat -combiner add -reducer add", want: "a\tx\t2\na\ty\t1\n"},
		{
			name: "one whose lines have no tabs", files: files{"add": "#!/bin/sh\nawk '{ n[$1] += $2 } END { for (w in n) print w, n[w] }' | sort\n", "d/1": "a 1\na 1\nb 1\n", "d/2": "a 1\nb 1\nb 1\nb 1\n"},
			generic: "-files add", options: "-input d -mapper cat -combiner add -reducer add -numReduceTasks 2", parts: files{"part-00000": "b 4\t\n", "part-00001": "a 3\t\n"},
		},
		{name: "one that gives such lines other keys", in: "a\nb\n", options: "-mapper cat -combiner 'tr b a' -numReduceTasks 2 -lazyOutput", want: "a\t\na\t\n"},
		{name: "one that stops early", in: strings.Repeat("a\nb\n", 500_000), options: "-mapper cat -combiner 'head -1' -numReduceTasks 2", parts: files{"part-00000": "a\t\n", "part-00001": "b\t\n"}},
		{
			name: "one that is cut as the reducer is", files: files{"add": adder, "d/1": "a\t1\n", "d/2": "a\t1\na\t1\n"}, generic: "-files add -D stream.num.reduce.output.key.fields=2",
			options: "-input d -mapper cat -combiner add -reducer cat -numReduceTasks 2 -lazyOutput", want: "a\t1\t\na\t2\t\n",
		},
		{name: "a reducer without input", options: "-mapper cat -reducer 'wc -l'", want: "0\t\n"},
		{name: "whose exit counts", options: "-mapper cat -reducer false", exit: 1, says: "the reducer `false` exited with status 1"},
		{name: "lazy output", in: "a\n", options: "-mapper cat -numReduceTasks 3 -lazyOutput", parts: files{"part-00002": "a\t\n"}},
		{name: "compressed", in: "a\n", generic: compress, options: "-mapper cat -numReduceTasks 2", parts: files{"part-00000.deflate": "a\t\n", "part-00001.deflate": ""}},
		{
			name: "side effects", in: "a\n", files: files{"m": "#!/bin/sh\necho $0 >x; hadoop fs -put x $mapreduce_task_output_dir/$mapreduce_task_ismap; cat\n"}, generic: "-files m", options: "-mapper 'sh m' -reducer 'sh m'",
			parts: files{"part-00000": "a\t\n", "true": "m\n", "false": "m\n"},
		},
	}
	for codec, suffix := range map[string]string{"Gzip": "gz", "BZip2": "bz2", "ZStandard": "zst", "Snappy": "snappy", "Lz4": "lz4"} {
		rows = append(rows, row{name: codec, in: "a\n", generic: compress + "-D mapred.output.compression.codec=org.apache.hadoop.io.compress." + codec + "Codec", options: mapOnly, parts: files{"part-00000." + suffix: "a\t\n"}})
	}
	return rows
}

func orderRows() []row {
	return []row{
		// 128, 127791473 and 2147482631 are 3, 3 and 1 modulo 5, and 97, 99162322 and 2147481670 are 2, 2 and 0.
		{name: "the default partitioner", in: "a\nhello\né\n", options: "-mapper cat -numReduceTasks 5 -lazyOutput", parts: files{"part-00003": "a\t\nhello\t\n", "part-00001": "é\t\n"}},
		{
			name: "a secondary sort", in: "a\t2\tx\nhello\t1\tx\né\t1\tx\na\t1\ty\n", generic: twoFields + "-D mapreduce.partition.keypartitioner.options=-k1,1", options: byFields + "-mapper cat -numReduceTasks 5 -lazyOutput",
			parts: files{"part-00002": "a\t1\ty\na\t2\tx\nhello\t1\tx\n", "part-00000": "é\t1\tx\n"},
		},
		{name: "ranges keep to the key", in: "a\tx\n", generic: "-D mapreduce.partition.keypartitioner.options=-k2,2", options: byFields + "-mapper cat -numReduceTasks 7 -lazyOutput", want: "a\tx\n"},
		{name: "the comparator", in: "a\t9\nb\t10\nc\nd\t-1\n", generic: compares + twoFields + "-D mapreduce.partition.keycomparator.options=-k2,2nr", options: "-mapper cat", want: "b\t10\t\na\t9\t\nd\t-1\t\nc\t\n"},
		{name: "ties keep their own keys", in: "b\t1\tx\na\t1\ty\nb\t1\tz\n", generic: compares + twoFields + "-D mapreduce.partition.keycomparator.options=-k2,2", options: "-mapper cat -combiner cat -reducer cat", want: "b\t1\tx\na\t1\ty\nb\t1\tz\n"},
		{
			name: "old names", in: "1.9\n1.10\n2.1\n", options: byFields + "-mapper cat", parts: files{"part-00000": "2.1\t\n", "part-00001": "1.10\t\n1.9\t\n"},
			generic: "-D mapred.reduce.tasks=2 -D map.output.key.field.separator=. -D mapred.text.key.partitioner.options=-k1,1 -D mapred.text.key.comparator.options=-k2,2nr" +
				" -D mapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator",
		},
		{name: "options that make no sense", generic: compares + "-D mapreduce.partition.keycomparator.options=-k2,2g", exit: 1, says: `keycomparator.options: "-k2,2g" is not an option`},
	}
}

func aggregateRows() []row {
	const aggregate = "-mapper cat -reducer aggregate"
	first := "LongValueSum:z:z\t1\nLongValueMax:b\t-3\nLongValueMin:c\t4\nDoubleValueSum:d\t1\nDoubleValueSum:e\t5e6\nStringValueMax:f\t10\nStringValueMin:g\t10\n" +
		"UniqValueCount:h\tx\nUniqValueCount:h\ty\nValueHistogram:i\tx\nValueHistogram:i\ty\t4\nlongvaluesum:a\t1\n"
	second := "LongValueSum:z:z\t+2\nLongValueMax:b\t-7\nLongValueMin:c\t9\nDoubleValueSum:d\t2\nDoubleValueSum:e\t5e6\nStringValueMax:f\t9\nStringValueMin:g\t9\n" +
		"UniqValueCount:h\tx\nValueHistogram:i\tx\n"
	const most = "LongValueSum:a\t9223372036854775807\n"
	return []row{
		{
			name: "every aggregator", files: files{"d/1": first, "d/2": second}, options: "-input d -combiner false " + aggregate,
			want: "d\t3.0\ne\t1.0E7\nb\t-3\nc\t4\nz:z\t3\nf\t9\ng\t10\nh\t2\ni\t2\t2\t4\t4\t3.0\t1.0\na\t1\n",
		},
		{name: "partitions go by the prefix too", in: "LongValueSum:a\t1\nLongValueMax:a\t2\n", options: aggregate + " -numReduceTasks 2", parts: files{"part-00000": "a\t1\n", "part-00001": "a\t2\n"}},
		{name: "with a comparator", in: "LongValueSum:a\t1\nLongValueSum:b\t1\nLongValueSum:a\t1\n", generic: compares + "-D mapred.text.key.comparator.options=-r", options: aggregate, want: "b\t1\na\t2\n"},
		{name: "no colon", in: "a\t1\n", options: aggregate, exit: 1, says: `cannot take the key "a"`},
		{name: "an unknown type", in: "Mean:a\t1\n", options: aggregate, exit: 1, says: `cannot take the key "Mean:a"`},
		{name: "a bad number", in: "LongValueSum:a\t1.5\n", options: aggregate, exit: 1, says: `cannot take the value "1.5"`},
		{name: "a sum that comes back in range", in: most + "LongValueSum:a\t5\nLongValueSum:a\t-6\n", options: aggregate, want: "a\t9223372036854775806\n"},
		{name: "a sum that does not", in: most + "LongValueSum:a\t1\n", options: aggregate, exit: 1, says: "does not fit 64 bits"},
	}
}

func processRows() []row {
	script := func(name, text string, r row) row {
		r.name, r.in, r.files = name, cmp.Or(r.in, "x\n"), files{"m": text}
		r.generic, r.options = r.generic+" -files m", r.options+" -mapper m"
		return r
	}
	const sh = "#!/bin/sh\n"
	many := strings.Repeat("a line of a large input\n", 200_000)
	return []row{
		script("counters", sh+"for c in G,C,2 G,C,3 'G,D, 1' G,1 G,C,x,1 'H h,C,-1'; do echo reporter:counter:$c; done >&2", row{says: `Counters: 5\n\tG\n\t\tC=5\n\tH h\n\t\tC=-1\n\tMap-Reduce Framework\n\t\tMap input records=1\n`}),
		script("a bad counter", sh+"echo reporter:counter:G,1 >&2", row{says: "this one is left out: G,1"}),
		script("status and log", sh+"echo reporter:status:half way >&2; echo a remark >&2", row{says: "Status of map 0: half way.*a remark|a remark.*Status of map 0: half way"}),
		script("the task's environment", sh+`echo "$mapreduce_map_input_start $mapreduce_map_input_length $mapreduce_task_partition $mapreduce_task_ismap $mapreduce_job_reduces $my_own_1 ${SECRET-clean}"
test -d "$TMPDIR" -a "$map_input_file" = "$mapreduce_map_input_file" -a "$mapred_task_partition" = 0 -a "$mapred_task_id" = "$mapreduce_task_attempt_id" &&
test "$mapreduce_task_id" = "task_${mapreduce_job_id#job_}_m_000000" -a "$mapred_task_id" = "attempt_${mapreduce_task_id#task_}_0" && hadoop fs -cat "$map_input_file"`,
			row{generic: "-D my.own-1=v", options: "-reducer 'sh -c \"cat; echo $mapreduce_task_ismap ${map_input_file-none}\"'", want: "0 2 0 true 1 v clean\t\nx\t\nfalse none\t\n"}),
		{name: "grep without a match", in: "x\n", options: "-mapper 'grep y'", exit: 1, says: "exited with status 1 .*stream.non.zero.exit.is.failure=false"},
		{name: "unless any exit will do", in: "x\n", generic: "-D stream.non.zero.exit.is.failure=false", options: "-mapper 'grep y'"},
		script("a fourth attempt, in a new folder", sh+"test -e left && exit 0; touch left; echo $mapred_task_id | tail -c2; echo reporter:counter:G,C,1 >&2; test $SHOAL_ATTEMPT = 3", row{want: "3\t\n", says: `\tC=1\n`}),
		script("no fifth", sh+"echo first >&2; printf 'last \\377 words' >&2; test $SHOAL_ATTEMPT = 4", row{exit: 1, says: "the mapper `m` exited with status 1 on .*in; its stderr ends: first . last \uFFFD words"}),
		script("fewer attempts", sh+"test $SHOAL_ATTEMPT = 1", row{generic: "-D mapreduce.map.maxattempts=1", exit: 1}),
		script("hadoop fs is the job's", sh+"case $map_input_file in file:*) echo here >own; hadoop fs -cat own;; *) hadoop fs -cat in;; esac", row{in: "here\n", want: "here\t\n"}),
		script("silence", sh+"echo stuck >&2; sleep 100", row{generic: "-D mapred.task.timeout=300", exit: 1, says: "neither read nor printed for 300ms .*mapreduce.task.timeout.*stuck"}),
		script("stderr is progress", sh+"for i in $(seq 40); do echo . >&2; sleep 0.1; done; cat", row{generic: "-D mapreduce.task.timeout=3000", want: "x\t\n"}),
		script("a missing interpreter", "#!/usr/bin/env python9\n", row{exit: 1, says: "names the interpreter python9, which this machine lacks"}),
		script("one with a path", "#!/opt/python9\n", row{exit: 1, says: "cannot start .*names the interpreter /opt/python9"}),
		script("CRLF after #!", "#!/bin/sh\r\ncat\r\n", row{exit: 1, says: "m has Windows line ends"}),
		script("a signal", sh+"kill -SEGV $$", row{exit: 1, says: "ended with the signal segmentation fault"}),
		script("a flood on stderr", sh+"head -c 1048576 /dev/zero | tr '\\0' e >&2; seq 200000 >&2; wc -l", row{in: many, want: "200000\t\n"}),
		{name: "a mapper that stops early", in: many, generic: "-D stream.minRecWrittenToEnableSkip_=0", options: "-mapper 'head -1'", want: "a line of a large input\t\n"},
		{name: "a reducer that does", in: many, options: "-mapper cat -reducer 'head -1'", want: "a line of a large input\t\n"},
		{name: "a mapper that reads nothing", in: many, options: "-mapper true"},
	}
}
