package main

import (
	"context"
	"os/exec"
	"strings"
)

func hadoopVersion(ctx context.Context, b *bench) (string, error) {
	return jarVersion(ctx, b, "Hadoop", "hadoop-client-api-")
}

// runHadoop uses the local job runner, from the jars that come with Spark.
func runHadoop(ctx context.Context, s *series) error {
	var classPath []string
	for _, prefix := range []string{"hadoop-client", "slf4j-api", "jcl-over", "log4j"} {
		for _, jar := range namesIn(s.sparkHome("jars"), prefix+"*.jar") {
			classPath = append(classPath, s.sparkHome("jars", jar))
		}
	}
	classPath = append(classPath, s.jobsJar())
	return s.timeProcesses(ctx, func() *exec.Cmd {
		return s.command(ctx, "java", "-Xmx8g", "-XX:+UseParallelGC", "-cp", strings.Join(classPath, ":"),
			"HadoopJobs", s.workload.job, s.input(), s.output(), s.work)
	})
}
