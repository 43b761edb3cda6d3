package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const oldestJava = 17

var (
	//go:embed rivals/SparkJobs.java
	sparkSource string
	//go:embed rivals/SparkPageRank.java
	pageRankSource string
	//go:embed rivals/HadoopJobs.java
	hadoopSource string
)

// jobsJar is named after its sources, so that a stale one is never used.
func (b *bench) jobsJar() string {
	hash := sha256.Sum256([]byte(sparkSource + pageRankSource + hadoopSource))
	return b.path("build", fmt.Sprintf("jobs-%x.jar", hash[:6]))
}

func buildJavaJobs(ctx context.Context, b *bench) error {
	if _, err := javaVersion(ctx, b); err != nil {
		return err
	}
	if err := installRivals(ctx, b); err != nil {
		return err
	}
	return b.createMissing(b.jobsJar(), func(jar string) error {
		dir := filepath.Dir(jar)
		classes := filepath.Join(dir, "classes")
		args := []string{"-proc:none", "-cp", b.sparkHome("jars", "*"), "-d", classes}
		files := map[string]string{"SparkJobs.java": sparkSource, "SparkPageRank.java": pageRankSource, "HadoopJobs.java": hadoopSource}
		for name, source := range files {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
				return err
			}
			args = append(args, path)
		}
		if err := runLogged(command(ctx, "javac", args...), b.logPath("javac")); err != nil {
			return err
		}
		return runLogged(command(ctx, "jar", "cf", jar, "-C", classes, "."), b.logPath("jar"))
	})
}

// javaVersion fails unless a recent enough JDK is installed.
func javaVersion(ctx context.Context, b *bench) (string, error) {
	printed, err := capture(command(ctx, "javac", "--version"), b.logPath("javac"))
	var major int
	if err == nil {
		_, err = fmt.Sscanf(printed, "javac %d", &major)
	}
	if err != nil || major < oldestJava {
		return "", fmt.Errorf("no JDK for Java %d is on the PATH; install one, or pass --engines shoal,duckdb", oldestJava)
	}
	return strings.TrimPrefix(printed, "javac "), nil
}

// jarVersion describes a product by one of the jars that come with Spark.
func jarVersion(ctx context.Context, b *bench, title, jarPrefix string) (string, error) {
	java, err := javaVersion(ctx, b)
	if err != nil {
		return "", err
	}
	version, err := versionIn(b.sparkHome("jars"), jarPrefix)
	return fmt.Sprintf("%s %s on Java %s", title, version, java), err
}
