package main

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
)

//go:embed rivals/pyspark_wordcount.py
var pysparkSource string

// runPySpark starts Python itself, as spark-submit would not pass stdin on.
func runPySpark(ctx context.Context, s *series) error {
	args := slices.Concat([]string{
		"-c", pysparkSource, strconv.Itoa(s.workload.partitions), s.input(),
		"spark.master=local[2]",
		"spark.driver.memory=8g",
		"spark.driver.extraJavaOptions=-XX:+UseParallelGC",
		"spark.python.worker.memory=4g", // so that it never spills
	}, sparkTuning)
	return s.timeSession(ctx, s.withSpark(s.command(ctx, s.python(), args...)))
}
