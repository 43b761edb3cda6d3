package coord

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// A starved task is tried again, less often as time goes by.
	leastRetry, mostRetry = 200 * time.Millisecond, 30 * time.Second
	shownFiles            = 5
)

// Stranded is a failure for want of peers, which may yet be running the job elsewhere.
type Stranded string

func (s Stranded) Error() string { return string(s) }

// hindrance is what a job is waiting for.
type hindrance struct {
	text     string
	starved  []*task
	noWorker bool
	zone     string // in which there is none
	lastLoss string
	since    time.Duration // there has been no worker
}

// starve has a task tried again later. It fails the job only on a fresh attempt, as the input
// may well be back by any other time.
func (c *Coordinator) starve(t *task, why string) {
	trouble := t.trouble
	if !trouble.starved {
		trouble.starved, trouble.since = true, c.now
	}
	trouble.why, trouble.retryAt = why, min(c.retryAfter(trouble.since), trouble.since+c.job.Wait)
	if len(t.attempts) > 0 {
		trouble.starved, trouble.retryAt = false, c.now+mostRetry // a backup's want holds nothing up
	} else if c.now-trouble.since >= c.job.Wait {
		c.hindrance = hindrance{starved: append(c.hindrance.starved, t)}
		c.fail(Stranded(c.waitingFor()))
	}
}

func (c *Coordinator) retryAfter(troubledSince time.Duration) time.Duration {
	return c.now + min(max((c.now-troubledSince)/2, leastRetry), mostRetry)
}

// starving notes a task that lacks something, and reports whether it is too early to try again.
func (c *Coordinator) starving(t *task) bool {
	if t.trouble == nil {
		return false
	}
	if t.trouble.starved {
		c.hindrance.starved = append(c.hindrance.starved, t)
	}
	if t.trouble.retryAt > c.now {
		c.replanBy(t.trouble.retryAt)
	}
	return t.trouble.retryAt > c.now
}

func (c *Coordinator) noteHindrance(before hindrance) {
	h := &c.hindrance
	if h.lastLoss, h.since = before.lastLoss, before.since; !before.noWorker {
		h.since = c.now
	}
	if h.text = c.waitingFor(); h.noWorker && !before.noWorker || len(h.starved) > 0 && len(before.starved) == 0 {
		c.logf("waiting up to %s, as %s", c.job.Wait, h.text)
	}
}

func (c *Coordinator) checkPatience() {
	if h := c.hindrance; h.noWorker && c.now-h.since >= c.job.Wait {
		c.fail(Stranded(c.waitingFor()))
	}
}

// waitingFor says why the job cannot get on, or "".
func (c *Coordinator) waitingFor() string {
	switch h := c.hindrance; {
	case h.noWorker && h.zone != "":
		return fmt.Sprintf("some of the input is pinned to the zone %q, where no live member that may run the job has a slot; start one there", h.zone)
	case h.noWorker && h.lastLoss != "":
		return "every worker was lost, the last because: " + h.lastLoss
	case h.noWorker:
		return "no live member that may run the job has a slot; see their states, tags and settings with 'shoal peers'"
	case len(h.starved) == 0:
		return ""
	}
	var files []string
	for _, t := range c.hindrance.starved {
		if file := c.split(t).File; file != "" && strings.Contains(t.trouble.why, file) {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	if files = slices.Compact(files); len(files) == 0 {
		return c.hindrance.starved[0].trouble.why
	} else if len(files) > shownFiles {
		files = append(files[:shownFiles], fmt.Sprintf("and %d more files", len(files)-shownFiles))
	}
	return fmt.Sprintf("input is out of reach: %s; start the peers that 'shoal peers' shows as down", strings.Join(files, ", "))
}
