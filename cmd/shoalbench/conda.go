package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const pythonVersion = "3.12"

// installRivals makes the conda environment that holds Spark, Hadoop's jars and DuckDB.
func installRivals(ctx context.Context, b *bench) error {
	env := b.path("env")
	if _, err := os.Stat(env); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return errors.New("micromamba, which installs the rivals, is not on the PATH; install it, or pass --engines shoal")
	}
	log.Printf("installing the rivals in %s", env)
	create := command(ctx, "micromamba", "create", "--yes", "--prefix", env, "--override-channels", "--channel", "conda-forge",
		"python="+pythonVersion, "pyspark", "python-duckdb")
	// An environment cannot be moved, so there can be no draft.
	if err := runLogged(create, b.logPath("micromamba")); err != nil {
		return errors.Join(err, os.RemoveAll(env))
	}
	return nil
}

func (b *bench) python() string { return b.path("env", "bin", "python") }

func (b *bench) sparkHome(parts ...string) string {
	return b.path("env", "lib", "python"+pythonVersion, "site-packages", "pyspark", filepath.Join(parts...))
}

// namesIn lists the entries of dir that match a pattern.
func namesIn(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // Only a malformed pattern fails.
	return names
}

// versionIn reads a version from the name of a file such as PREFIX1.2.3-build.json.
func versionIn(dir, prefix string) (string, error) {
	names := namesIn(dir, prefix+"[0-9]*")
	if len(names) == 0 {
		return "", fmt.Errorf("%s holds no %s*", dir, prefix)
	}
	version, _, _ := strings.Cut(strings.TrimSuffix(names[0][len(prefix):], filepath.Ext(names[0])), "-")
	return version, nil
}
