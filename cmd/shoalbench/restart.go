package main

import (
	"context"
	"fmt"
)

// stopPeer first notes the peak memory, which ends with the process.
func (c *cluster) stopPeer(peer int) (err error) {
	c.pastPeak, err = c.peakMemory()
	c.peers[peer].stop()
	return err
}

// restartPeer returns as soon as the process exists. The peer has saved its flags.
func (c *cluster) restartPeer(ctx context.Context, peer int) error {
	started, err := start(c.command(ctx, peer, "up"), c.series.logFor(fmt.Sprint("peer", peer, " restarted")))
	if err == nil {
		c.peers[peer] = started
	}
	return err
}

// peakMemory is the most that any peer has ever had resident. All must be running.
func (c *cluster) peakMemory() (uint64, error) {
	peak := c.pastPeak
	for _, peer := range c.peers {
		resident, err := peer.memory("VmHWM")
		if err != nil {
			return 0, err
		}
		peak = max(peak, resident)
	}
	return peak, nil
}
