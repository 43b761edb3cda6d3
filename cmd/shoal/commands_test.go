//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/node/home"
)

// family is a mapper that notes in $NOTES its folder, itself, a child and, where that can be ended, a daemon.
const family = `#!/bin/sh
sleep 300 &
child=$!
daemon=$(if [ "$(uname)" = Linux ]; then setsid sleep 300 >/dev/null 2>&1 & echo $!; fi)
echo $PWD $$ $child $daemon >"$NOTES.new" && mv "$NOTES.new" "$NOTES"
`

// awaitFamily returns a check that all of a family is gone.
func awaitFamily(t terminal) (gone func() bool) {
	var notes []byte
	require.Eventually(t, func() bool {
		notes, _ = os.ReadFile(filepath.Join(t.dir, "notes"))
		return notes != nil
	}, time.Minute, 10*time.Millisecond)
	noted := strings.Fields(string(notes))
	if runtime.GOOS == "linux" {
		require.Len(t, noted, 4)
	}
	return func() bool {
		for _, text := range noted[1:] {
			if id, _ := strconv.Atoi(text); syscall.Kill(id, 0) == nil {
				return false
			}
		}
		_, err := os.Stat(noted[0])
		return err != nil
	}
}

func withFamily(t *testing.T) terminal {
	here := newTerminal(t)
	files{"family": family, "in": "x\n"}.write(t, here.dir)
	return here
}

const familyFlags = " --file family -p NOTES=$PWD/notes "

func TestAnAttemptsProcessesEndWithIt(t *testing.T) {
	t.Parallel()
	here := withFamily(t)
	require.Contains(t, here.run("shoal run exec in -p 'map=. ./family; cat'"+familyFlags), "x\n")
	require.True(t, awaitFamily(here)())
	here.run("rm notes")
	code, _ := here.try("shoal run exec in -p 'map=. ./family; exit 3'" + familyFlags)
	require.Equal(t, 1, code)
	require.True(t, awaitFamily(here)())
}

func TestCommandsEndWithALocalRunHoweverThatEnds(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		here := withFamily(t)
		run := here.command("exec shoal run exec in -p 'map=. ./family; trap \"\" INT TERM HUP; wait'" + familyFlags)
		require.NoError(t, run.Start())
		gone := awaitFamily(here)
		require.False(t, gone())
		require.NoError(t, run.Process.Signal(signal))
		require.Error(t, run.Wait())
		require.Eventually(t, gone, time.Minute, 10*time.Millisecond, signal)
	}
}

func TestCommandsEndWithAKilledPeerAndTheJobGoesOn(t *testing.T) {
	t.Parallel()
	here := withFamily(t)
	here.run(upOnLoopback + "&& token=$(shoal invite) && " + upOnLoopback + "--home b --allow-exec --join $token && shoal put in /in")
	id := here.run(`shoal run exec shoal:/in -d -o shoal:/out -p 'map=test -e $NOTES || { . ./family; wait; }; cat'` + familyFlags)
	gone := awaitFamily(here)
	require.False(t, gone())
	access, _, err := home.Home(filepath.Join(here.dir, "b")).Access()
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(access.PID, syscall.SIGKILL))
	require.Eventually(t, gone, time.Minute, 10*time.Millisecond)
	here.run(upOnLoopback + "--home c --allow-exec --join $(shoal invite) && shoal wait " + id)
	require.Equal(t, "x\n", here.run("shoal cat /out 2>/dev/null"))
}

// TestTheLinksAnswerAsMrjobNeeds takes the steps of its hadoop runner, for a job that has
// a manifest as its input and sorts its values.
func TestTheLinksAnswerAsMrjobNeeds(t *testing.T) {
	t.Parallel()
	const temp = "hdfs:///user/ann/tmp/mrjob/job.1"
	here := newTerminal(t)
	files{
		"data": "k\t2\nk\t1\n", "manifest": temp + "/files/data\n", "job": "cat $1; echo reporter:counter:Job,files,1 >&2\n",
		"setup-wrapper.sh": `while read -r offset uri; do hadoop fs -copyToLocal "$uri" copy; "$@" copy; done` + "\n",
	}.write(t, here.dir)
	here.run(upOnLoopback + "--allow-exec")
	require.Regexp(t, `\A\D*[2-9]\.\d`, here.run("hadoop version"))
	code, said := here.try("hadoop fs -ls " + temp)
	require.NotZero(t, code)
	require.Regexp(t, `\Als: .*No such file`, said)
	here.run("hadoop fs -mkdir -p " + temp + "/files/ && for f in data manifest job setup-wrapper.sh; do hadoop fs -put $f " + temp + "/files/$f; done")

	jar := here.command("hadoop jar /none/hadoop-streaming-3.4.2.jar -files " + temp + "/files/job#job.sh," + temp + "/files/setup-wrapper.sh#setup-wrapper.sh" +
		twoFields + "-D mapreduce.partition.keypartitioner.options=-k1,1" + byFields + "-cmdenv TZ=UTC -inputformat org.apache.hadoop.mapred.lib.NLineInputFormat" +
		" -input " + temp + "/files/manifest -output " + temp + "/output -mapper '/bin/sh -ex setup-wrapper.sh sh job.sh' -reducer cat")
	screen, err := pty.Start(jar)
	require.NoError(t, err)
	shown, _ := io.ReadAll(screen) // it ends with an error once the command has gone
	require.NoError(t, jar.Wait(), "%s", shown)
	require.NoError(t, screen.Close())
	const start = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} INFO [\w.]+: `
	require.Regexp(t, `(?ms)^`+start+`Running job: job_\d+_\d{4}\n`+start+` map .*`+
		start+`Counters: 4\n\tJob\n\t\tfiles=1\n\tMap-Reduce Framework\n(\t\t[\w ]+=\d+\n){3}`+start+`Output directory: `+temp+`/output\n\z`, strings.ReplaceAll(string(shown), "\r", ""))
	require.NotContains(t, string(shown), "\x1b")

	require.Regexp(t, `\A-\S+ .* \d\d:\d\d `+temp+`/output/_SUCCESS\n-.* \d\d:\d\d `+temp+`/output/part-00000\n\z`, here.run("hadoop fs -ls -R "+temp+"/output/"))
	require.Equal(t, "k\t1\t\nk\t2\t\n", here.run("hadoop fs -cat '"+temp+"/output/part-*'"))
	require.Regexp(t, `\A0 .*\n10 .*\n\z`, here.run("hadoop fs -du "+temp+"/output"))
	here.run("hadoop fs -touchz " + temp + "/done && hadoop fs -rm -R -f -skipTrash " + temp + " && ! hadoop fs -test -e " + temp)
}
