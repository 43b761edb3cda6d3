package main

import (
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	wordcount = &workload{name: "wordcount", job: "wordcount", input: textInput, partitions: 12}
	sorting   = &workload{name: "sort", job: "sort", input: recordsInput, partitions: 12, sorts: true}
	grep      = &workload{name: "grep", job: "grep", input: textInput, partitions: 12, param: param{"pattern", `spin_lock_irq[a-z]*\(`}}
	tiny      = &workload{name: "tiny", job: "wordcount", input: tinyInput, partitions: 2}
	spilling  = &workload{name: "spill", job: "sort", input: spillInput, sorts: true}
	idling    = &workload{name: "idle"}

	goWordcount     = &workload{name: "Go wordcount", job: "wordcount", source: "wordcount.go", input: spacedInput, partitions: 12}
	goSorting       = &workload{name: "Go sort", job: "sort", source: "sort.go", input: recordsInput, partitions: 12, sorts: true}
	scriptWordcount = &workload{name: "script wordcount", source: "wordcount.star", input: scriptInput, partitions: 2}
	pagerank        = &workload{name: "pagerank", job: "pagerank", input: edgesInput, partitions: 2, param: param{"rounds", "10"}, ranks: true}
	trying          = &workload{name: "try"}
	starting        = &workload{name: "start", source: "wordcount.go", input: fewLinesInput}

	pythonWordcount = &workload{name: "Python wordcount", input: pythonInput}
	tinyCommands    = &workload{name: "tiny tasks"}

	waiting  = &workload{name: "waiting"}
	counting = &workload{name: "text count", job: "wordcount", input: textInput}

	storingText   = &workload{name: "text", input: textInput}
	storingRandom = &workload{name: "random", input: randomInput}
	storingSmall  = &workload{name: "small", input: smallInput}
	syncing       = &workload{name: "sync", input: textInput}
	storingMany   = &workload{name: "million"}
)

var (
	shoal  = &product{"shoal", buildShoal, shoalVersion}
	spark  = &product{"spark", buildJavaJobs, sparkVersion}
	hadoop = &product{"hadoop", buildJavaJobs, hadoopVersion}
	duckdb = &product{"duckdb", installRivals, duckdbVersion}

	products = []*product{shoal, spark, hadoop, duckdb}
)

var (
	shoalLocal    = &engine{"Shoal local", shoal, []api{{run: runShoalLocally()}}}
	shoalBounded  = &engine{"Shoal in 256MiB", shoal, []api{{run: runShoalLocally("--memory", "256MiB")}}}
	shoalOneCopy  = &engine{"Shoal cluster, 1 copy", shoal, []api{{run: runShoalCluster("--copies", "1")}}}
	shoalCluster  = &engine{"Shoal cluster", shoal, []api{{run: runShoalCluster()}}}
	shoalIdle     = &engine{"Shoal peers", shoal, []api{{run: runShoalIdle}}}
	sparkLocal    = &engine{"Spark local[2]", spark, sparkAPIs(runSparkLocally)}
	sparkCluster  = &engine{"Spark standalone", spark, sparkAPIs(runSparkStandalone)}
	hadoopLocal   = &engine{"Hadoop", hadoop, []api{{run: runHadoop}}}
	duckdbSession = &engine{"DuckDB", duckdb, []api{{run: runDuckDB}}}

	shoalWasm          = &engine{"Shoal local, WebAssembly", shoal, []api{{run: runShoalLocally("--runtime", "wasm")}}}
	shoalGoCluster     = &engine{"Shoal cluster, native", shoal, []api{{run: runShoalCluster("--copies", "1", "--no-cache")}}}
	shoalWasmCluster   = &engine{"Shoal cluster, WebAssembly", shoal, []api{{run: runShoalCluster("--copies", "1", "--no-cache", "--runtime", "wasm")}}}
	shoalTry           = &engine{"Shoal local", shoal, []api{{run: runTry}}}
	shoalLocalStarts   = &engine{"Shoal local", shoal, []api{{run: runStartsLocally}}}
	shoalClusterStarts = &engine{"Shoal cluster", shoal, []api{{run: runStartsOnCluster}}}
	sparkLocalRDD      = &engine{"Spark local[2]", spark, []api{rdds(runSparkLocally)}}
	sparkLocalFrames   = &engine{"Spark local[2]", spark, []api{dataFrames(runSparkLocally)}}
	sparkClusterRDD    = &engine{"Spark standalone", spark, []api{rdds(runSparkStandalone)}}
	sparkClusterFrames = &engine{"Spark standalone", spark, []api{dataFrames(runSparkStandalone)}}
	pysparkLocal       = &engine{"PySpark local[2]", spark, []api{{"RDD", runPySpark}}}

	shoalPython    = &engine{"Shoal Streaming", shoal, []api{{run: repeat(timePython)}}}
	shoalCat       = &engine{"Shoal Streaming", shoal, []api{{run: runStreamingSort}}}
	shoalTinyTasks = &engine{"Shoal commands", shoal, []api{{run: repeat(timeTinyTasks)}}}

	shoalTakeovers      = &engine{"Shoal takeovers", shoal, []api{{run: repeat(timeTakeovers)}}}
	shoalWaitingFaults  = &engine{"Shoal faults", shoal, []api{{run: repeat(timeWaitingFaults)}}}
	shoalCountingFaults = &engine{"Shoal faults", shoal, []api{{run: repeat(timeCountingFaults)}}}
	shoalManyPeers      = &engine{"Shoal at scale", shoal, []api{{run: repeat(timeManyPeers)}}}
	shoalReuse          = &engine{"Shoal reuse", shoal, []api{{run: repeat(timeReuse)}}}

	shoalLargeFile  = &engine{"Shoal storage", shoal, []api{{run: runRoundTrips(timeBareStore)}}}
	shoalSmallFiles = &engine{"Shoal storage", shoal, []api{{run: runRoundTrips(timeCopy)}}}
	shoalSync       = &engine{"Shoal storage", shoal, []api{{run: repeat(timeSyncs)}}}
	shoalManyFiles  = &engine{"Shoal storage", shoal, []api{{run: repeat(timeManyFiles)}}}
)

var cases = []benchCase{
	{"local/wordcount", wordcount, shoalLocal, []target{speedup{4, sparkLocal}, speedup{2, duckdbSession}, speedup{10, hadoopLocal}}},
	{"local/sort", sorting, shoalLocal, []target{speedup{4, sparkLocal}, speedup{2, duckdbSession}, speedup{10, hadoopLocal}}},
	{"local/grep", grep, shoalLocal, []target{speedup{4, sparkLocal}, speedup{2, duckdbSession}}},
	{"cluster1/wordcount", wordcount, shoalOneCopy, []target{speedup{3, sparkCluster}}},
	{"cluster1/sort", sorting, shoalOneCopy, []target{speedup{3, sparkCluster}}},
	{"cluster1/grep", grep, shoalOneCopy, []target{speedup{3, sparkCluster}}},
	{"cluster3/wordcount", wordcount, shoalCluster, []target{speedup{2, sparkCluster}}},
	{"cluster3/sort", sorting, shoalCluster, []target{speedup{2, sparkCluster}}},
	{"cluster3/grep", grep, shoalCluster, []target{speedup{2, sparkCluster}}},
	// DuckDB is here only to give Shoal's output something to agree with.
	{"local/tiny", tiny, shoalLocal, []target{timeLimit(50 * time.Millisecond), speedup{against: duckdbSession}}},
	{"cluster3/tiny", tiny, shoalCluster, []target{speedup{10, sparkCluster}}},
	{"memory/idle", idling, shoalIdle, []target{memoryLimit(60 * humanize.MiByte)}},
	{"memory/sort", spilling, shoalBounded, []target{memoryLimit(320 * humanize.MiByte)}},
	{"faults/takeover", waiting, shoalTakeovers, slices.Concat(
		coordinatorKilled.targets(under{coordinatorKilled.resumed, 2}),
		coordinatorFrozen.targets(under{coordinatorFrozen.resumed, 6}),
	)},
	{"faults/waiting", waiting, shoalWaitingFaults, slices.Concat(
		coordinatorKilled.costsAtMost(1.35), workerKilled.costsAtMost(1.35),
		[]target{within{slowPeerTime, 1.3, undisturbedTime, 0}},
	)},
	{"faults/wordcount", counting, shoalCountingFaults, slices.Concat(coordinatorKilled.costsAtMost(1.5), workerKilled.costsAtMost(1.5))},
	{"scale/waiting", waiting, shoalManyPeers, []target{manyPeersTime, atLeast{manyPeersSpeedup, 0.9 * manyPeers}}},
	{"reuse/wordcount", counting, shoalReuse, []target{
		coldTime, unchangedRun.time, atLeast{unchangedRun.speedup, 20},
		within{appendedRun.time, 0.5, coldTime, 0}, atLeast{appendedRun.reused, 95},
		within{editedRun.time, 0.5, coldTime, 0}, atLeast{editedRun.reused, 95},
	}},
	{"go/wordcount", goWordcount, shoalLocal, []target{speedup{4, sparkLocalRDD}}},
	{"go/sort", goSorting, shoalLocal, []target{speedup{4, sparkLocalRDD}}},
	{"wasm/wordcount", goWordcount, shoalWasm, []target{speedup{2, sparkLocalRDD}}},
	{"wasm/sort", goSorting, shoalWasm, []target{speedup{2, sparkLocalRDD}}},
	{"go-cluster/wordcount", goWordcount, shoalGoCluster, []target{speedup{4, sparkClusterRDD}}},
	{"go-cluster/sort", goSorting, shoalGoCluster, []target{speedup{4, sparkClusterRDD}}},
	{"wasm-cluster/wordcount", goWordcount, shoalWasmCluster, []target{speedup{2, sparkClusterRDD}}},
	{"wasm-cluster/sort", goSorting, shoalWasmCluster, []target{speedup{2, sparkClusterRDD}}},
	{"script/wordcount", scriptWordcount, shoalLocal, []target{speedup{1.5, pysparkLocal}}},
	{"pagerank/local", pagerank, shoalLocal, []target{speedup{4, sparkLocalRDD}, speedup{4, sparkLocalFrames}}},
	{"pagerank/cluster", pagerank, shoalOneCopy, []target{speedup{against: sparkClusterFrames}}},
	{"start/try", trying, shoalTry, []target{timeLimit(100 * time.Millisecond)}},
	{"start/go-local", starting, shoalLocalStarts, []target{timeLimit(200 * time.Millisecond)}},
	{"start/go-cluster", starting, shoalClusterStarts, []target{timeLimit(200 * time.Millisecond)}},
	{"commands/wordcount", pythonWordcount, shoalPython, []target{
		within{pythonTime, 0.6, pipelineTime, 0}, within{combinedTime, 0.6, pipelineTime, 0}, oneReducerTime,
	}},
	{"commands/sort", sorting, shoalCat, []target{speedup{4, hadoopLocal}}},
	{"commands/task", tinyCommands, shoalTinyTasks, []target{bareStartTime, under{localTaskCost, 0.01}, under{clusterTaskCost, 0.01}}},
	// These come last: the floor's buffers would count towards the memory of later children.
	{"storage/put-text", storingText, shoalLargeFile, []target{within{putTime, 1.5, barePutTime, 0}}},
	{"storage/get-text", storingText, shoalLargeFile, []target{within{getTime, 2, bareGetTime, 0}}},
	{"storage/put-random", storingRandom, shoalLargeFile, []target{within{putTime, 1.5, barePutTime, 0}}},
	{"storage/get-random", storingRandom, shoalLargeFile, []target{within{getTime, 2, bareGetTime, 0}}},
	{"storage/put-small", storingSmall, shoalSmallFiles, []target{within{putTime, 3, copyTime, 0}}},
	{"storage/get-small", storingSmall, shoalSmallFiles, []target{within{getTime, 3, copyTime, 0}}},
	{"storage/sync", syncing, shoalSync, []target{
		firstSync.time,
		under{appendedSync.sentShare, 3}, appendedSync.sentBytes, appendedSync.traffic, appendedSync.time,
		none{unchangedSync.sentBlocks}, unchangedSync.traffic, unchangedSync.time,
	}},
	{"storage/million", storingMany, shoalManyFiles, []target{
		fileCount, storeTime, memoryLimit(256 * humanize.MiByte), under{startTime, 2}, under{listTime, 0.1},
		within{largeCatchUp.listed, 3, smallCatchUp.listed, 500 * time.Millisecond},
		largeCatchUp.copied, smallCatchUp.copied, largeCatchUp.traffic, smallCatchUp.traffic,
	}},
}
