package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"image"
	"image/draw"
	"image/png"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/node/client"
	"github.com/shoalmr/shoal/node/home"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"shoal": main, "hadoop": main, "hdfs": main, "mapred": main})
}

func TestScripts(t *testing.T) {
	toolchain := goEnvironment(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, toolchain...)
			env.Setenv("SHOAL_HOME", filepath.Join(env.WorkDir, "a"))
			env.Defer(func() { stopPeers(env.WorkDir) })
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fails":   fails,
			"exits":   exits,
			"capture": capture,
			"peer":    startPeer,
			"entries": entries,
			"await":   await,
			"append":  appendText,
			"noise":   noise,
			"prints":  prints,
			"gzip":    gzipFile,
			"bring":   bring,
			"picture": picture,
			"pixels":  pixels,
		},
	})
}

// goEnvironment lets jobs be built with this toolchain and its caches, and offline.
func goEnvironment(t *testing.T) []string {
	vars := []string{"GOPROXY=off"}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOPATH", "GOTOOLCHAIN"} {
		value, err := exec.Command("go", "env", name).Output()
		require.NoError(t, err)
		vars = append(vars, name+"="+strings.TrimSpace(string(value)))
	}
	if config, err := os.UserConfigDir(); err == nil {
		vars = append(vars, "XDG_CONFIG_HOME="+config) // or the go command would make a home
	}
	return vars
}

// bring FOLDER copies a folder of the repository here.
func bring(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.CopyFS(ts.MkAbs(filepath.Base(args[0])), os.DirFS(filepath.Join("..", "..", args[0]))))
}

// picture FILE WIDTH HEIGHT writes a PNG image, white on the left and black on the right.
func picture(ts *testscript.TestScript, _ bool, args []string) {
	width, errW := strconv.Atoi(args[1])
	height, errH := strconv.Atoi(args[2])
	halves := image.NewGray(image.Rect(0, 0, width, height))
	draw.Draw(halves, image.Rect(0, 0, width/2, height), image.White, image.Point{}, draw.Src)
	var encoded bytes.Buffer
	ts.Check(errors.Join(errW, errH, png.Encode(&encoded, halves), os.WriteFile(ts.MkAbs(args[0]), encoded.Bytes(), 0o666)))
}

// pixels FILE ROW... checks a PNG image, with a hex digit for each pixel's brightness.
func pixels(ts *testscript.TestScript, _ bool, args []string) {
	decoded, err := png.Decode(strings.NewReader(ts.ReadFile(args[0])))
	ts.Check(err)
	rows := make([]string, decoded.Bounds().Dy())
	for y := range rows {
		for x := range decoded.Bounds().Dx() {
			red, _, _, _ := decoded.At(x, y).RGBA()
			rows[y] += strconv.FormatUint(uint64(red>>12), 16)
		}
	}
	if !slices.Equal(rows, args[1:]) {
		ts.Fatalf("%s has the pixels %q", args[0], rows)
	}
}

// fails CODE ARG... runs shoal, which must exit with that code and say one line.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	exits(ts, false, slices.Insert(args, 1, "shoal"))
	if said := ts.ReadFile("stderr"); !strings.HasPrefix(said, "shoal: ") || strings.Count(said, "\n") != 1 {
		ts.Fatalf("want one line on stderr, got %q", said)
	}
}

// exits CODE PROGRAM ARG... runs a program, which must exit with that code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...))
	if !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", exit, args[0])
	}
}

// capture NAME puts the last command's output in a variable.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// peer HOME FLAG... starts a peer on loopback, which may use a disk that is nearly full.
func startPeer(ts *testscript.TestScript, _ bool, args []string) {
	up := []string{"up", "--detach", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--disk", "1TB", "--name", args[0], "--home"}
	ts.Check(ts.Exec("shoal", append(up, args...)...))
}

// await PATTERN ARG... runs shoal until its output matches, whatever its exit code.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if _ = ts.Exec("shoal", args[1:]...); pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("the output never matched")
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  `)

// prints TEXT checks all of the last command's output, apart from the times in listings.
func prints(ts *testscript.TestScript, _ bool, args []string) {
	if got, want := timestamp.ReplaceAllString(ts.ReadFile("stdout"), ""), unescape(ts, args[0]); got != want {
		ts.Fatalf("got %q, want %q", got, want)
	}
}

// append FILE TEXT adds to a file, which it makes if need be.
func appendText(ts *testscript.TestScript, _ bool, args []string) {
	old, _ := os.ReadFile(ts.MkAbs(args[0]))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), append(old, unescape(ts, args[1])...), 0o666))
}

// unescape reads a text as Go would between quotes.
func unescape(ts *testscript.TestScript, text string) string {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(text, `"`, `\"`) + `"`)
	ts.Check(err)
	return text
}

// noise FILE BYTES writes a file that neither compresses nor equals another.
func noise(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.Atoi(args[1])
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), randomBytes(args[0], size), 0o666))
}

// randomBytes follow from the name, as where blocks end depends on them.
func randomBytes(name string, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(name))).Read(data)
	return data
}

// gzip FILE writes FILE.gz.
func gzipFile(ts *testscript.TestScript, _ bool, args []string) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, ts.ReadFile(args[0]))
	ts.Check(errors.Join(err, w.Close(), os.WriteFile(ts.MkAbs(args[0]+".gz"), packed.Bytes(), 0o666)))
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
