//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"
)

func TestATerminalShowsProgressAndCtrlCLeavesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	text := filepath.Join(t.TempDir(), "text")
	require.NoError(t, exec.Command("shoal", "gen", "words", "--size", "4MB", "-o", text).Run())
	// Both would take minutes.
	count := []string{"run", "wordcount", "--memory", "64MiB", "-o", filepath.Join(dir, "out")}
	for range 2000 {
		count = append(count, text)
	}
	for name, args := range map[string][]string{"map": count, "gen": {"gen", "words", "--size", "1TB", "-o", filepath.Join(dir, "out")}} {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		t.Cleanup(cancel)
		command := exec.CommandContext(ctx, "shoal", args...)
		terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 24, Cols: 100})
		require.NoError(t, err)
		bar, shown := regexp.MustCompile(name+` .*%.* [kMG]B/s .* left`), false
		for lines := bufio.NewScanner(terminal); !shown && lines.Scan(); {
			shown = bar.MatchString(lines.Text())
		}
		_, err = terminal.WriteString("\x03")
		require.NoError(t, err)
		_, _ = io.Copy(io.Discard, terminal) // until the command has gone
		require.EqualError(t, command.Wait(), "exit status 1")
		require.NoError(t, terminal.Close())
		require.True(t, shown, name)
		left, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, left)
	}
}
