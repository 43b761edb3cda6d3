package main

import (
	"context"
	_ "embed"
)

//go:embed rivals/duckdb_jobs.py
var duckdbSource string

func duckdbVersion(_ context.Context, b *bench) (string, error) {
	version, err := versionIn(b.path("env", "conda-meta"), "python-duckdb-")
	return "DuckDB " + version, err
}

func runDuckDB(ctx context.Context, s *series) error {
	return s.timeSession(ctx, s.command(ctx, s.python(), "-c", duckdbSource, s.workload.job, s.input(), s.workload.param.value))
}
