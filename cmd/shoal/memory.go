package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// limitMemory makes the collector keep garbage within the memory setting. The
// engine keeps what is live within it.
func limitMemory(setting int64) {
	const runtimeOverhead = 16 << 20
	debug.SetMemoryLimit(setting + runtimeOverhead)
}

// trimWhenIdle gives memory back to the system some seconds after work ends, where the
// runtime would take minutes.
func trimWhenIdle(ctx context.Context) {
	const (
		patience    = 3 // checks; a job that follows another finds its memory still warm
		every       = 5 * time.Second
		idleGarbage = 4 << 20  // allocated in that time
		worthwhile  = 16 << 20 // held beyond what the peer started with
	)
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	read := func() (allocated, held uint64) {
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64() - samples[2].Value.Uint64()
	}
	before, resting := read()
	for quiet := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		allocated, held := read()
		if quiet++; allocated-before > idleGarbage {
			quiet = 0
		}
		if quiet > 0 && quiet%patience == 0 && held > resting+worthwhile {
			runtime.GC() // pools empty over two collections
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
