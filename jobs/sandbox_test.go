//go:build linux

package jobs

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/jobs/build"
	"github.com/shoalmr/shoal/jobs/plan"
)

const poisoned = "fine words\nmore words\npoison\nlast\n"

// The error and the timeout of a job that is meant to hang.
const hangs, hangSeconds = "no progress", 1

// requireNoJobProcess also finds one that has ended and was not waited for.
func requireNoJobProcess(t *testing.T) {
	t.Helper()
	stats, err := filepath.Glob("/proc/[0-9]*/stat")
	require.NoError(t, err)
	child := regexp.MustCompile(fmt.Sprintf(`\) \S %d `, os.Getpid()))
	for _, path := range stats {
		stat, _ := os.ReadFile(path) // it may have ended
		require.NotRegexp(t, child, string(stat))
	}
}

// failures runs cases, those that wait for a timeout last and all at once.
type failures struct{ hanging []func() }

func (f *failures) run(t *testing.T, name string, hangs bool, test func(*testing.T)) {
	if hangs {
		f.hanging = append(f.hanging, func() { t.Run(name, test) })
	} else {
		t.Run(name, test)
	}
}

func (f *failures) finish(t *testing.T) {
	var all sync.WaitGroup
	for _, run := range f.hanging {
		all.Go(run)
	}
	all.Wait()
	requireNoJobProcess(t)
}

// surroundings are what a job must not reach.
type surroundings struct {
	folder string
	source string // of the job's file that names them
}

func surround(t *testing.T) surroundings {
	t.Helper()
	t.Setenv("SHOAL_TEST_SECRET", "1")
	secret := writeTemp(t, "secret", strings.Repeat("secret", 100))
	inherited, err := syscall.Open(secret, syscall.O_RDONLY, 0) // not closed on exec
	require.NoError(t, err)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = syscall.Close(inherited), listener.Close() })
	program, err := os.Executable()
	require.NoError(t, err)
	return surroundings{filepath.Dir(secret), fmt.Sprintf("package main\nconst folder, program, listener, parent, inherited = %q, %q, %q, %d, %d\n",
		filepath.Dir(secret), program, listener.Addr(), os.Getpid(), inherited)}
}

func TestBadGoCode(t *testing.T) {
	host, dir := surround(t), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/bad")))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "host.go"), []byte(host.source), 0o600))
	source, err := build.Open(dir)
	require.NoError(t, err)
	builder := build.Builder{Dir: t.TempDir(), Library: Library(), Building: func() {}}
	built := func(t *testing.T, target plan.Target) userJob {
		t.Helper()
		path, err := builder.Build(t.Context(), source, target)
		require.NoError(t, err)
		job := newUserJob(t, source.Name(), target, path)
		job.Module = source.Module()
		return job
	}

	results := map[string]bool{}
	for name, target := range map[string]plan.Target{"native": Platform(), "wasm": plan.Wasm} {
		t.Run(name, func(t *testing.T) {
			if target == "" {
				t.Skip("this machine cannot confine native code")
			}
			job := built(t, target)
			reached, failure := job.with("map", "reach").run(t, "x\n")
			require.Empty(t, reached+failure)
			require.NoFileExists(t, filepath.Join(host.folder, "new"))

			var printed []string
			job.machine.Log = func(line string) { printed = append(printed, line[:min(len(line), 20)]) }
			result, failure := job.with("map", "chatter").run(t, poisoned)
			require.Empty(t, failure)
			require.Regexp(t, `^fine\t\d\.\d{9,}\nlast`, result)
			require.Regexp(t, "(?s)x{10}.*y{10}.*panic: only a word.*the end", strings.Join(printed, "\n"))
			results[result], job.machine.Log = true, nil
			checkGoFailures(t, job)

			// The engine takes mr.Sum over, and must round as the job's own fold would.
			var text strings.Builder
			for i := range 150_000 {
				fmt.Fprintln(&text, i, "common", strings.Repeat("k", 1+i%40+i/149_990*50_000))
			}
			stock, failure := job.with("reduce", "stock").run(t, text.String())
			own, _ := job.with("reduce", "own").run(t, text.String())
			require.Empty(t, failure)
			require.True(t, stock == own && strings.Count(stock, "\n") == 150_051, "%d and %d bytes", len(stock), len(own))
		})
	}
	require.Len(t, results, 1, "each runtime gives the same bytes")

	t.Run("try warns of a fold that is not associative", func(t *testing.T) {
		report, err := built(t, plan.Wasm).with("reduce", "average").trial(t, strings.Repeat("a\n", 6)).Try(t.Context())
		require.NoError(t, err)
		require.Contains(t, strings.Join(report.Warnings, ""), "the combiner changes the answer")
	})

	t.Run("try ends a loop that emits", func(t *testing.T) {
		_, err := built(t, cmp.Or(Platform(), plan.Wasm)).with("map", "gush").trial(t, poisoned).Try(t.Context())
		require.ErrorContains(t, err, `"poison": the job has given over 256 MiB`)
	})

	t.Run("unconfined", func(t *testing.T) {
		target := plan.Target("linux/" + runtime.GOARCH)
		job, saved := built(t, target), filepath.Join(t.TempDir(), "case")
		// It is planned as WebAssembly, which every machine can confine.
		require.NoError(t, built(t, plan.Wasm).with("map", "reach").trial(t, "x\n").Save(saved, job.Module))
		command := exec.CommandContext(t.Context(), job.machine.Code[job.Builds[target]])
		command.Env = append(os.Environ(), CaseVariable+"="+saved)
		reached, err := command.Output()
		require.NoError(t, err)
		require.Equal(t, strings.ReplaceAll("chmod create descriptor dial environment fork list read signal start stat tgkill write ", " ", "\t2\n"), string(reached), "in init and in map")
	})
}

func checkGoFailures(t *testing.T, job userJob) {
	source, err := os.ReadFile("testdata/bad/bad.go")
	require.NoError(t, err)
	lineOf := func(comment string) string {
		before, _, _ := strings.Cut(string(source), " // "+comment+"\n")
		return fmt.Sprint(strings.Count(before, "\n") + 1)
	}
	var cases failures
	defer cases.finish(t)
	for _, c := range []struct{ phase, how, line, message string }{
		{"map", "error", "map", "no good"},
		{"map", "panic", "panic", "panic: oh no"},
		{"map", "goroutine", "goroutine", "panic: elsewhere"},
		{"map", "loop", "", hangs},
		{"map", "flood", "", hangs},
		{"map", "memory", "", "needs more than the 256 MiB of memory"},
		{"map", "gulp", "", "needs more than the 256 MiB of memory"},
		{"map", "recursion", "recursion", "overflowed its stack"},
		{"map", "exit", "map", "exit status 0"},
		{"map", "fatal", "map", "giving up"},
		{"map", "garbage", "map", "broke its protocol"},
		{"map", "text", "map", "broke its protocol"},
		{"map", "pairs", "map", "broke its protocol"},
		{"reduce", "panic", "panic", "panic: oh no"},
		{"reduce", "loop", "", hangs},
		{"reduce", "fatal", "reduce", "giving up"},
	} {
		cases.run(t, c.phase+" "+c.how, c.message == hangs, func(t *testing.T) {
			job, line := job.with(c.phase, c.how), `\d\d` // which depends on where it is stopped
			if c.line != "" {
				line = lineOf(c.line)
			}
			if c.message == hangs {
				job.TimeoutSeconds = hangSeconds
			}
			_, failure := job.run(t, poisoned)
			require.Regexp(t, `^bad\.go:`+line+": "+atPoison[c.phase]+": .*"+c.message, failure)
		})
	}
}

var atPoison = map[string]string{"map": `at line 3 of \S+in, "poison"`, "reduce": `at the key "poison"`}

func TestBadScripts(t *testing.T) {
	const starved = "needs more than the 256 MiB of memory"
	var cases failures
	defer cases.finish(t)
	for _, c := range []struct{ name, phase, code, line, message string }{
		{"fail", "map", `fail("oh no")`, "2", "oh no"},
		{"loop", "map", `for _ in range(1 << 60): pass`, "2", hangs},
		{"loop in a built-in", "map", `max(range(1 << 60))`, "[24]", hangs},
		{"flood", "map", `while True: print("x" * (1 << 20))`, "2", hangs},
		{"memory", "map", `return [str(i) * (8 << 20) for i in range(100000)]`, "2", starved},
		{"memory at once", "map", `return list(range(1 << 28))`, "[24]", starved},
		{"recursion", "map", `bad()`, "2", "overflow"},
		{"fail", "reduce", `1 // 0`, "2", "division by zero"},
		{"loop", "reduce", `while True: pass`, "[12]", hangs},
	} {
		cases.run(t, c.phase+" "+c.name, c.message == hangs, func(t *testing.T) {
			if c.message == starved && racing() { // the detector's own memory reaches the limit first
				c.line, c.message = "[24]", "("+starved+"|ThreadSanitizer)"
			}
			job := scriptJob(t, `def bad():
    `+c.code+`

def map(line):
    if line == "poison" and param("in") == "map": bad()
    emit(line, 1)

def reduce(key, values):
    if key == "poison": bad()
`).with("in", c.phase)
			if c.message == hangs {
				job.TimeoutSeconds = hangSeconds
			}
			_, failure := job.run(t, poisoned)
			require.Regexp(t, `^job\.star:`+c.line+": "+atPoison[c.phase]+": .*"+c.message, failure)
		})
	}
}

func TestAScriptHasNoWayToItsHost(t *testing.T) {
	secret := writeTemp(t, "secret.star", "x = 1\n")
	for code, want := range map[string]string{
		`open(%q)`:      "undefined: open",
		`os.system(%q)`: "undefined: os",
		`load(%q, "x")`: "a script is one file",
		`side_file(%q)`: "--file",
	} {
		job := scriptJob(t, fmt.Sprintf(code, secret)+"\ndef map(line): emit(line)\n")
		err := job.machine.Check(t.Context(), job.Spec)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "job.star:1: ")
	}
	requireNoJobProcess(t)
}

func (j userJob) trial(t *testing.T, text string) *Trial {
	t.Helper()
	files, err := LocalTrialFiles(writeTemp(t, "in", text))
	require.NoError(t, err)
	trial, err := j.machine.Trial(t.Context(), j.Spec, [][]TrialFile{files}, len(text))
	require.NoError(t, err)
	return trial
}
