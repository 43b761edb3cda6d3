package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"shoal": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SHOAL_HOME", filepath.Join(env.WorkDir, "a"))
			env.Defer(func() { stopPeers(env.WorkDir) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fails":   fails,
			"capture": capture,
			"peer":    startPeer,
			"entries": entries,
		},
	})
}

// fails CODE ARG... runs shoal, which must exit with that code and say one line.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	exit, ok := errors.AsType[*exec.ExitError](ts.Exec("shoal", args[1:]...))
	if !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", exit, args[0])
	}
	if said := ts.ReadFile("stderr"); !strings.HasPrefix(said, "shoal: ") || strings.Count(said, "\n") != 1 {
		ts.Fatalf("want one line on stderr, got %q", said)
	}
}

// capture NAME puts the last command's output in a variable.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// peer HOME FLAG... starts a peer on loopback.
func startPeer(ts *testscript.TestScript, _ bool, args []string) {
	up := []string{"up", "--detach", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--name", args[0], "--home"}
	ts.Check(ts.Exec("shoal", append(up, args...)...))
}

// entries FOLDER NAME... checks all that a folder holds, hidden names too.
func entries(ts *testscript.TestScript, _ bool, args []string) {
	found, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*"))
	ts.Check(err)
	for i := range found {
		found[i] = filepath.Base(found[i])
	}
	if !slices.Equal(found, args[1:]) {
		ts.Fatalf("%s holds %q", args[0], found)
	}
}

func stopPeers(dir string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	running, _ := filepath.Glob(filepath.Join(dir, "*", "api.json"))
	for _, path := range running {
		h := home.Home(filepath.Dir(path))
		if c, err := client.New(h); err == nil {
			_ = stop(ctx, c, h) // the test may have killed it
		}
	}
}
