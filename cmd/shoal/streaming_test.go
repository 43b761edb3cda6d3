//go:build unix

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks/split"
)

// files holds contents by their paths.
type files map[string]string

func (f files) write(t *testing.T, dir string) {
	t.Helper()
	for name, content := range f {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
}

// readFiles unpacks those that are compressed.
func readFiles(t *testing.T, dir string) files {
	t.Helper()
	found := files{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		stored, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		plain, err := split.CompressionOf(name).Unpack(bytes.NewReader(stored))
		require.NoError(t, err)
		content, err := io.ReadAll(plain)
		found[name] = string(content)
		return err
	}))
	return found
}

// terminal runs a user's command lines in one folder.
type terminal struct {
	*testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T, env ...string) terminal {
	dir := t.TempDir()
	t.Cleanup(func() { stopPeers(dir) })
	return terminal{t, dir, append(os.Environ(), append([]string{"SHOAL_HOME=" + filepath.Join(dir, "a"), "TMPDIR=" + t.TempDir()}, env...)...)}
}

func (t terminal) command(line string) *exec.Cmd {
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(stop)
	command := exec.CommandContext(ctx, "sh", "-c", line)
	command.Dir, command.Env = t.dir, t.env
	return command
}

// try returns the exit code, and all that was printed.
func (t terminal) try(line string) (int, string) {
	command := t.command(line)
	printed, _ := command.CombinedOutput() // the code says how it has gone
	return command.ProcessState.ExitCode(), string(printed)
}

func (t terminal) run(line string) string {
	t.Helper()
	code, printed := t.try(line)
	require.Zero(t, code, "%s\n%s", line, printed)
	return printed
}

const upOnLoopback = "shoal up --detach --listen 127.0.0.1:0 --http 127.0.0.1:0 --disk 1TB "

// row is one case of Hadoop Streaming's contract.
type row struct {
	name string
	in   string // the file "in", unless there are others
	files
	// generic and options stand before and after "-output out" and, unless they have an input, "-input in".
	generic, options string

	want  string // the only part, unless there are parts
	parts files  // all but _SUCCESS
	exit  int
	says  string // a pattern
}

// TestStreamingKeepsHadoopsContract runs each row on local files and in a cluster.
func TestStreamingKeepsHadoopsContract(t *testing.T) {
	t.Parallel()
	peer := newTerminal(t)
	peer.run(upOnLoopback + "--allow-exec")
	for i, r := range streamingRows(t) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			user := fmt.Sprint("user", i)
			here := newTerminal(t, "SHOAL_HOME="+filepath.Join(peer.dir, "a"), "HADOOP_USER_NAME="+user, "SECRET=kept")
			if r.write(t, here.dir); r.in != "" || r.files == nil {
				files{"in": r.in}.write(t, here.dir)
			}
			here.run("shoal put . /user/" + user)
			options := r.options
			if !strings.Contains(options, "-input ") {
				options = "-input in " + options
			}
			for _, fs := range []string{"-fs local", ""} {
				code, printed := here.try(fmt.Sprint("shoal streaming ", fs, " ", r.generic, " -output out ", options))
				require.Equal(t, r.exit, code, "%s\n%s", fs, printed)
				if id := regexp.MustCompile(`shoal logs \w+`).FindString(printed); id != "" && r.says != "" {
					printed += here.run(id)
				}
				require.Regexp(t, "(?s)"+r.says, printed)
				if fs == "" {
					here.try("shoal get /user/" + user + "/out out")
				}
				r.check(t, filepath.Join(here.dir, "out"))
			}
		})
	}
}

func (r row) check(t *testing.T, out string) {
	if _, existed := r.files["out/old"]; r.exit != 0 && !existed {
		require.NoDirExists(t, out)
		return
	} else if existed {
		require.Equal(t, files{"old": r.files["out/old"]}, readFiles(t, out))
		require.NoError(t, os.RemoveAll(out))
		return
	}
	want := files{"_SUCCESS": ""}
	for name, content := range r.parts {
		want[name] = content
	}
	if r.parts == nil {
		want["part-00000"] = r.want
	}
	require.Equal(t, want, readFiles(t, out))
	require.NoError(t, os.RemoveAll(out))
}

func packed(t *testing.T, c split.Compression, texts ...string) string {
	var stored strings.Builder
	for _, text := range texts {
		packer, err := c.Pack(&stored)
		require.NoError(t, err)
		_, err = io.WriteString(packer, text)
		require.NoError(t, cmp.Or(err, packer.Close()))
	}
	return stored.String()
}

func TestEachLineIsMappedOnceWhereverItsFileIsCut(t *testing.T) {
	t.Parallel()
	here := newTerminal(t)
	here.run(upOnLoopback + "--allow-exec")
	files{"in": "\xef\xbb\xbfab\r\n\ncd\re\r\nlast"}.write(t, here.dir)
	for size := 1; size <= 9; size += 2 {
		here.run(fmt.Sprintf("shoal put in /in%d --block-size %[1]d && shoal streaming -input /in%[1]d -output /out%[1]d", size))
		require.Equal(t, "0\tab\n7\t\n8\tcd\n11\te\n14\tlast\n", here.run(fmt.Sprint("shoal cat /out", size)), size)
	}
	require.Contains(t, here.run("shoal streaming -input /in1 -output /many -reducer NONE -json"), `"parts": 5`)
	// What Hadoop would give to one map is not divided.
	require.Contains(t, here.run("shoal streaming -input /in1 /in3 -output /two -reducer NONE -json"), `"parts": 2`)
	require.Contains(t, here.run("shoal streaming -D mapreduce.job.maps=1 -input /in1 -output /whole -reducer NONE -json"), `"parts": 1`)
	require.Contains(t, here.run("shoal streaming -D mapred.min.split.size=9999 -input /in1 -output /one -reducer NONE -json"), `"parts": 1`)
}
