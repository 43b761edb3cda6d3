// Shoalbench runs Shoal and its rivals on the same data in one run, compares
// their outputs, and prints the ratios against the targets as a Markdown table.
//
//	go run ./cmd/shoalbench
//	go run ./cmd/shoalbench --only local/sort --engines shoal
//	go run ./cmd/shoalbench --only storage/
//	go run ./cmd/shoalbench --only 'faults/|scale/|reuse/'
//
// It first installs and generates whatever the chosen cases lack, which needs
// the network. It then runs itself again in a network namespace that has only
// loopback, and measures there. That takes Linux.
//
// The comparison leans towards the rivals. A rival's time is the best warm run
// of its fastest API, measured inside a session that has already run the job
// once; Hadoop, which has no session, gets its best whole process. Shoal's time
// is the median of whole command-line processes, and each cluster run has new
// peers, so that deduplication cannot skip work. They too have run the job once,
// with --no-cache and freeing its output; that first job's time is shown beside the
// timed one's. The timed job has the cache on, and fails if it finds a map there.
// The rivals are tuned for two cores while Shoal uses all it finds: on a larger machine, run the benchmark
// under "taskset -c 0,1".
//
// The go, wasm and script cases run the job files in testdata, after an untimed
// run that builds them, against the same job on Spark's RDDs. On a cluster they
// have the cache of results off. Their text has only ASCII white space (spaces.go).
// PageRank's outputs must agree to one part in a million (ranks.go). The start
// cases time whole commands on a few lines, and need no rival.
//
// The storage cases need no rival, and give each run three new peers with
// default settings. They hold put and get to floors: a bare program that does only
// the compressing, hashing and writing (floor.go), or cp -r and sync. A floor
// takes turns with Shoal, starts under the same conditions (conditions.go), and is
// judged by its median too. Amounts, such as bytes sent, are the worst of the runs.
// Bytes on loopback include the commands' own, and so those of polling a peer that
// is catching up. Whatever get returns must equal its source, or the case fails;
// of the million files, one folder is fetched.
//
// The faults, scale and reuse cases need no rival either. Each output must equal
// that of a local word count of the same input. Jobs whose tasks only wait show
// scheduling apart from the machine's few cores. Shoal has no such job, so their
// peers are this program, run again with one added (peer.go), whatever --shoal says.
//
// The exit status is 1 if an engine fails or outputs disagree, and 2 for wrong
// usage. A missed target only shows in the table.
//
// Workloads, engines and cases are tables in cases.go.
package main
