package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	scalaVersion = "2.13"
	sparkPort    = "7077" // always free, as the network is ours alone
	sparkMaster  = "spark://127.0.0.1:" + sparkPort
)

var sparkTuning = []string{
	"spark.ui.enabled=false",
	"spark.log.level=WARN",
	"spark.driver.host=127.0.0.1",
	"spark.serializer=org.apache.spark.serializer.KryoSerializer",
	"spark.hadoop.fs.local.block.size=134217728",
	"spark.shuffle.file.buffer=1m",
	"spark.executor.extraJavaOptions=-XX:+UseParallelGC",
}

func sparkVersion(ctx context.Context, b *bench) (string, error) {
	return jarVersion(ctx, b, "Spark", "spark-core_"+scalaVersion+"-")
}

// A sparkSetting is a place to run SparkJobs, in either of its modes.
type sparkSetting func(ctx context.Context, s *series, mode string) error

func dataFrames(run sparkSetting) api {
	return api{"DataFrame", func(ctx context.Context, s *series) error { return run(ctx, s, "sql") }}
}

func rdds(run sparkSetting) api {
	return api{"RDD", func(ctx context.Context, s *series) error { return run(ctx, s, "rdd") }}
}

func sparkAPIs(run sparkSetting) []api { return []api{dataFrames(run), rdds(run)} }

func runSparkLocally(ctx context.Context, s *series, mode string) error {
	return submitToSpark(ctx, s, mode, "--master", "local[2]", "--driver-memory", "8g")
}

// runSparkStandalone starts a master and its one-core workers before any clock does.
func runSparkStandalone(ctx context.Context, s *series, mode string) error {
	daemon := func(role, class string, args ...string) (*process, error) {
		args = append([]string{"org.apache.spark.deploy." + class, "-h", "127.0.0.1"}, args...)
		return start(sparkCommand(ctx, s, "spark-class", args...), s.logFor(role))
	}
	master, err := daemon("master", "master.Master", "-p", sparkPort)
	if err != nil {
		return err
	}
	defer master.stop()
	if err := master.await(ctx, "the master", func() bool { return strings.Contains(master.logged(), "elected leader") }); err != nil {
		return err
	}
	var workers []*process
	defer func() { stopAll(workers) }()
	for i := range clusterSize {
		name := fmt.Sprint("worker", i)
		worker, err := daemon(name, "worker.Worker", "-c", "1", "-m", "4g", "-d", filepath.Join(s.work, name), sparkMaster)
		if err != nil {
			return err
		}
		workers = append(workers, worker)
	}
	registered := func() bool { return strings.Count(master.logged(), "Registering worker") >= clusterSize }
	if err := master.await(ctx, "the workers", registered); err != nil {
		return err
	}
	return submitToSpark(ctx, s, mode, "--master", sparkMaster, "--driver-memory", "2g", "--executor-memory", "4g")
}

func submitToSpark(ctx context.Context, s *series, mode string, placement ...string) error {
	partitions := strconv.Itoa(s.workload.partitions)
	tuning := []string{"--driver-java-options", "-XX:+UseParallelGC", "--conf", "spark.sql.shuffle.partitions=" + partitions}
	for _, setting := range sparkTuning {
		tuning = append(tuning, "--conf", setting)
	}
	job := []string{"--class", "SparkJobs", s.jobsJar(), mode, partitions, s.workload.job, s.input(), s.workload.param.value}
	return s.timeSession(ctx, sparkCommand(ctx, s, "spark-submit", slices.Concat(tuning, placement, job)...))
}

func sparkCommand(ctx context.Context, s *series, script string, args ...string) *exec.Cmd {
	return s.withSpark(s.command(ctx, s.sparkHome("bin", script), args...))
}

// withSpark adds the variables that Spark's scripts read.
func (s *series) withSpark(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env,
		"SPARK_HOME="+s.sparkHome(),
		"SPARK_SCALA_VERSION="+scalaVersion,
		"SPARK_LOCAL_IP=127.0.0.1",
		"SPARK_LOCAL_DIRS="+s.work,
		"SPARK_MASTER_OPTS=-Dspark.master.rest.enabled=false",
		"PYSPARK_PYTHON="+s.python(),
	)
	return cmd
}
