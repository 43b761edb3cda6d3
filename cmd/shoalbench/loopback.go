package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

const (
	networkCounters = "/proc/net/dev" // of the reader's own namespace
	quietBytes      = 100_000         // in a second; idle peers send far less
	quietPerPair    = 2_000           // in a larger cluster, as each peer probes every other
	quietLimit      = 2 * time.Minute
)

// loopbackBytes counts each packet once, headers included.
func loopbackBytes(counters string) (received uint64, err error) {
	if _, err := fmt.Sscan(procField(counters, "lo"), &received); err != nil {
		return 0, fmt.Errorf("%s does not count loopback's bytes", counters)
	}
	return received, nil
}

// trafficDuring counts all that commands and peers send each other during a step.
func trafficDuring(step func() error) (uint64, error) {
	before, err := loopbackBytes(networkCounters)
	if err != nil {
		return 0, err
	}
	if err := step(); err != nil {
		return 0, err
	}
	after, err := loopbackBytes(networkCounters)
	return after - before, err
}

// awaitQuiet keeps the aftermath of one step from being charged to the next.
func (c *cluster) awaitQuiet(ctx context.Context) error {
	quiet := uint64(max(quietBytes, quietPerPair*c.size*(c.size-1)))
	for deadline := time.Now().Add(quietLimit); time.Now().Before(deadline); {
		traffic, err := trafficDuring(func() error { return sleep(ctx, time.Second) })
		if err != nil || traffic < quiet {
			return err
		}
	}
	log.Printf("the peers are still talking after %v; measuring anyway", quietLimit)
	return nil
}
