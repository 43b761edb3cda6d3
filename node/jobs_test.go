package node_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/node/api"
	"github.com/shoalmr/shoal/node/client"
)

func sortedLines(text string) string { return strings.Join(slices.Sorted(strings.Lines(text)), "") }

func wordCounts(text string) string {
	counts := map[string]int{}
	for word := range strings.FieldsSeq(text) {
		counts[word]++
	}
	var lines strings.Builder
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "%s\t%d\n", word, counts[word])
	}
	return lines.String()
}

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return packed.String()
}

func TestBuiltinsRunWhereTheirBlocksAre(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 5)
	text := generate(t, "words", 2<<20)
	peers[0].put("/in/text", text, 50_000)
	peers[0].put("/in/_notes", "not data\n", 0)

	status := peers[1].run(jobs.Spec{Job: "wordcount", Inputs: []string{"shoal:/in"}, Output: "shoal:/counts", Reducers: 5})
	same(t, wordCounts(text), sortedLines(peers[2].cat("/counts")))
	require.Equal(t, []string{"/counts/_SUCCESS", "/counts/part-00000"}, peers[3].paths("/counts")[:2])
	stat, err := peers[0].Stat(t.Context(), "/in/text")
	require.NoError(t, err)
	require.Equal(t, []int{len(stat.Blocks), len(stat.Blocks), 3}, []int{status.Maps.Total, status.Maps.Done, status.Copies})
	require.GreaterOrEqual(t, status.Maps.Local, status.Maps.Total*7/10, "by chance alone, 6 in 10 would be")
	require.Positive(t, status.ShuffleBytes)
	require.Equal(t, peers[0].node.Peers.View().Nearest(status.ID, 1)[0].String(), status.Coordinator)
	for _, w := range status.Workers {
		require.Equal(t, 1, w.Reduces)
	}

	peers[2].run(jobs.Spec{Job: "sort", Inputs: []string{"/in"}, Output: "/sorted", Reducers: 7, Copies: 1})
	same(t, sortedLines(text), peers[4].cat("/sorted"))
	peers[3].run(jobs.Spec{Job: "grep", Params: map[string]string{"pattern": "^ne "}, Inputs: []string{"/in"}, Output: "/found"})
	matching := slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return !strings.HasPrefix(line, "ne ") })
	same(t, strings.Join(matching, ""), peers[0].cat("/found"))

	for _, p := range peers {
		all, err := p.Jobs(t.Context())
		require.NoError(t, err)
		require.Len(t, all, 3)
		require.Equal(t, status, all[0])
	}
}

func TestLinesAreTheSameAtEveryBlockSize(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	for name, file := range map[string]struct{ content, want string }{
		"crlf":    {"ab\r\ncd\r\nef\r\n", "ab\ncd\nef\n"},
		"cr":      {"b\ra\r\rc", "\na\nb\nc\n"},
		"latin1":  {"caf\xe9\ncaf\xe8\n", "caf\xe8\ncaf\xe9\n"},
		"marked":  {"\xef\xbb\xbfk\nk\n", "k\nk\n"},
		"utf16":   {"\xff\xfeb\x00\r\x00\n\x00\x0a\x01", "b\nĊ\n"},
		"empty":   {"", ""},
		"text.gz": {gzipped(t, "a\nb") + gzipped(t, "") + gzipped(t, "c\nd\n"), "a\nbc\nd\n"},
	} {
		for size := 1; size <= min(len(file.content), 12)+1; size++ {
			peers[0].put("/"+name, file.content, size)
			require.Equal(t, file.content, peers[1].cat("/"+name), "stored bytes are unchanged")
			peers[1].run(jobs.Spec{Job: "sort", Inputs: []string{"/" + name}, Output: "/out", Force: true, Reducers: 2})
			require.Equal(t, file.want, peers[2].cat("/out"), "%s in blocks of %d", name, size)
		}
	}
}

func TestALineLongerThanABlockIsOneRecord(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 2)
	text := "b\n" + strings.Repeat("x", 20<<20) + "\na\n"
	peers[0].put("/long", text, 0)
	peers[1].run(jobs.Spec{Job: "sort", Inputs: []string{"/long"}, Output: "/out"})
	same(t, sortedLines(text), peers[0].cat("/out"))
}

func TestOutputDoesNotDependOnWhereAJobRuns(t *testing.T) {
	t.Parallel()
	peers, dir := cluster(t, 3), t.TempDir()
	for i := range 12 {
		content := fmt.Sprintf("key other%d\n", i)
		peers[i%3].put(fmt.Sprint("/in/", i), content, 0)
		require.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte(content), 0o600))
	}
	peers[0].run(jobs.Spec{Job: "wordcount", Inputs: []string{"/in"}, Output: "/out", Reducers: 5})
	require.Equal(t, 1, strings.Count(peers[1].cat("/out"), "key\t12\n"))

	local, err := jobs.Machine{Slots: 2, Memory: 1 << 30}.Plan(t.Context(), jobs.Spec{Job: "wordcount", Inputs: []string{dir}, Reducers: 5}, 1<<20)
	require.NoError(t, err)
	out := t.TempDir()
	status, parts := local.Run(t.Context(), jobs.LocalOptions{Dir: out})
	require.Equal(t, jobs.Done, status.State)
	require.Len(t, parts.Names, 5)
	for _, part := range parts.Names {
		want, err := os.ReadFile(filepath.Join(out, part))
		require.NoError(t, err)
		require.Equal(t, string(want), peers[2].cat("/out/"+part))
	}
}

func TestPeersWithLittleMemoryShuffleThroughDisk(t *testing.T) {
	t.Parallel()
	var peers []*testPeer
	for token := ""; len(peers) < 2; token = peers[0].token("member") {
		config := newConfig(t, token)
		config.Settings.Memory = jobs.LeastMemory // leaves none for map output
		peers = append(peers, start(t, config))
	}
	peers[0].sees(2)
	text := generate(t, "records", 24<<20)
	peers[0].put("/in", text, 2<<20)
	peers[1].run(jobs.Spec{Job: "sort", Inputs: []string{"/in"}, Output: "/out", Reducers: 2})
	same(t, sortedLines(text), peers[0].cat("/out"))
}

func TestAJobReadsTheDataFilesThatAGlobMatches(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	for _, path := range []string{"/logs/a/1.log", "/logs/a/2.txt", "/logs/b/_3.log", "/logs/b/4.log/part", "/logs/b/4.log/_SUCCESS", "/logs/5.log"} {
		p.put(path, path+"\n", 0)
	}
	p.run(jobs.Spec{Job: "sort", Inputs: []string{"/logs/*/*.log"}, Output: "/out"})
	require.Equal(t, "/logs/a/1.log\n/logs/b/4.log/part\n", p.cat("/out"))

	_, err := p.Submit(t.Context(), jobs.Spec{Job: "sort", Inputs: []string{"/logs/*.csv"}})
	require.ErrorContains(t, err, "nothing matches shoal:/logs/*.csv")
	_, err = p.Submit(t.Context(), jobs.Spec{Job: "sort", Inputs: []string{"/*/a"}, Output: "/logs", Force: true})
	require.ErrorContains(t, err, "destroy the job's own input")
}

func TestBadJobsAreRefusedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.put("/in/text", "a\n", 0)
	in := []string{"/in/text"}
	for want, spec := range map[string]jobs.Spec{
		"shoal:/nowhere does not exist": {Job: "sort", Inputs: []string{"/nowhere"}},
		"shoal:/in already exists":      {Job: "sort", Inputs: in, Output: "/in"},
		"destroy the job's own input":   {Job: "sort", Inputs: in, Output: "/in", Force: true},
		"replacing shoal:/in would":     {Job: "sort", Inputs: []string{"/"}, Output: "/in", Force: true},
		"output cannot be shoal:/":      {Job: "sort", Inputs: in, Output: "/", Force: true},
		"bad pattern":                   {Job: "grep", Inputs: in, Params: map[string]string{"pattern": "("}},
		"no job called":                 {Job: "srot", Inputs: in},
		"number of reducers":            {Job: "sort", Inputs: in, Reducers: -1},
		"number of copies":              {Job: "sort", Inputs: in, Copies: -1},
	} {
		_, err := p.Submit(t.Context(), spec)
		require.ErrorContains(t, err, want)
	}
	all, err := p.Jobs(t.Context())
	require.NoError(t, err)
	require.Empty(t, all)
}

func TestAFailedJobNamesTheFileAndLeavesTheOldOutput(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	text := generate(t, "words", 1<<20)
	packed := gzipped(t, text)
	peers[0].put("/in/a", text, 200_000)
	peers[0].put("/in/b.gz", packed[:len(packed)-12], 0)
	peers[0].put("/out/old", "old", 0)
	status := peers[1].wait(peers[1].submit(jobs.Spec{Job: "grep", Params: map[string]string{"pattern": "a"}, Inputs: []string{"/in"}, Output: "/out", Force: true}).ID)
	require.Equal(t, jobs.Failed, status.State)
	require.Contains(t, status.Error, "shoal:/in/b.gz is cut short")
	require.Equal(t, []string{"/out/old"}, peers[2].paths("/out"))
}

func TestAnUnnamedOutputIsCollectedAndFreed(t *testing.T) {
	t.Parallel()
	peers := cluster(t, 3)
	text := generate(t, "records", 1<<20)
	peers[0].put("/in", text, 0)
	before := peers[2].packs()
	status := peers[1].run(jobs.Spec{Job: "sort", Inputs: []string{"/in"}, Reducers: 2})
	var got strings.Builder
	for part := range status.Parts {
		require.NoError(t, peers[1].CopyPart(t.Context(), &got, status.ID, part))
	}
	same(t, sortedLines(text), got.String())
	require.Equal(t, []string{"/in"}, peers[0].paths("/"))
	require.NoError(t, peers[1].Discard(t.Context(), status.ID))
	require.Eventually(t, func() bool { return slices.Equal(before, peers[2].packs()) }, patience, 10*time.Millisecond)
}

// longJob submits a sort that is still running when it returns.
func longJob(t *testing.T, peers []*testPeer) (status jobs.Status, want string, coordinator *testPeer, others []*testPeer) {
	text := generate(t, "records", 100_000)
	const times = 40
	peers[0].put("/in", text, 1000) // thousands of tasks, each with its round trip
	want = sortedLines(strings.Repeat(text, times))
	status = peers[0].submit(jobs.Spec{Job: "sort", Inputs: slices.Repeat([]string{"/in"}, times), Output: "/out", Reducers: 8})
	for _, p := range peers {
		if p.id() == status.Coordinator {
			coordinator = p
		} else {
			others = append(others, p)
		}
	}
	return status, want, coordinator, others
}

func TestAJobOutlivesAWorker(t *testing.T) {
	t.Parallel()
	status, want, coordinator, others := longJob(t, cluster(t, 4))
	require.Eventually(t, func() bool {
		now, err := coordinator.Job(t.Context(), status.ID, 0)
		return err == nil && slices.ContainsFunc(now.Workers, func(w jobs.Worker) bool { return w.ID == others[0].id() && w.Maps > 0 })
	}, patience, time.Millisecond)
	require.NoError(t, others[0].node.Peers.Close())
	status = others[1].wait(status.ID)
	require.Equal(t, jobs.Done, status.State, status.Error)
	require.Positive(t, status.Maps.Rerun)
	same(t, want, others[2].cat("/out"))
}

func TestAnyPeerCanCancelAJob(t *testing.T) {
	t.Parallel()
	status, _, _, others := longJob(t, cluster(t, 3))
	status, err := others[0].Cancel(t.Context(), status.ID)
	require.NoError(t, err)
	require.Equal(t, jobs.Cancelled, status.State)
	require.Equal(t, jobs.Cancelled, others[1].wait(status.ID).State)
	_, err = others[1].List(t.Context(), client.Path("/out"), api.Self)
	require.True(t, fault.Is(err, fault.NotFound), err)
}

func TestAJobOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	first, want, coordinator, others := longJob(t, cluster(t, 3))
	require.NoError(t, coordinator.node.Peers.Close())
	status := others[0].wait(first.ID)
	require.Equal(t, jobs.Done, status.State, status.Error)
	require.Equal(t, others[0].node.Peers.View().Trusted().Nearest(first.ID, 1)[0].String(), status.Coordinator)
	same(t, want, others[1].cat("/out"))
	log, err := others[1].JobLog(t.Context(), first.ID)
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(log), "takes over from")
}

func TestAJobOnEditedInputReusesMostMapsAndIsRight(t *testing.T) {
	t.Parallel()
	peers, text := cluster(t, 3), generate(t, "words", 4<<20)
	spec := jobs.Spec{Job: "wordcount", Inputs: []string{"/in"}, Output: "/out", Force: true, Reducers: 2}
	for i, version := range []string{text, text + "the end\n", text[:1<<20] + " an edit " + text[1<<20+500:]} {
		peers[0].put("/in", version, 100_000)
		status := peers[i].run(spec)
		same(t, wordCounts(version), sortedLines(peers[0].cat("/out")))
		require.Equal(t, i > 0, status.Maps.Cached >= status.Maps.Total*8/10, status.Maps)
	}

	for i, p := range peers { // damage costs only time
		p.stop()
		cached, err := filepath.Glob(filepath.Join(p.home.Cache(), "*"))
		require.NoError(t, err)
		require.NotEmpty(t, cached)
		for _, path := range cached {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			data[len(data)-1]++
			require.NoError(t, os.WriteFile(path, data, 0o600))
		}
		peers[i] = p.restart()
	}
	peers[0].sees(3)
	peers[0].put("/in", text, 100_000)
	require.Zero(t, peers[0].run(spec).Maps.Cached)
	same(t, wordCounts(text), sortedLines(peers[0].cat("/out")))
}
