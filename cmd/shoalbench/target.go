package main

import (
	"fmt"
	"time"
)

// A target is something that Shoal should reach in a case.
type target interface {
	// rival is the engine to compare with, or nil for a fixed limit.
	rival() *engine
	// judge fills in as much of a line as the usable results allow. A name, if
	// it gives one, tells the line from the others of its case.
	judge(ours, theirs *result) line
}

type verdict string

const (
	met     verdict = "met"
	missed  verdict = "**missed**"
	failed  verdict = "**failed**"
	differs verdict = "**outputs differ**"
)

func metIf(reached bool) verdict {
	if reached {
		return met
	}
	return missed
}

// A speedup wants Shoal's median to beat a rival's best by a factor. With no
// factor, the ratio is only shown.
type speedup struct {
	factor  float64
	against *engine
}

func (s speedup) rival() *engine { return s.against }

func (s speedup) judge(ours, theirs *result) line {
	l := shoalTimes(ours)
	if theirs == nil {
		return l
	}
	l.rival = s.against.name
	if !theirs.usable() {
		return l
	}
	best := theirs.best()
	l.rival, l.rivalBest = best.engine, formatTime(best.elapsed)
	if !ours.usable() {
		return l
	}
	ratio := float64(best.elapsed) / float64(ours.median())
	l.ratio = formatSpeedup(ratio)
	if s.factor > 0 {
		l.target, l.verdict = fmt.Sprintf("%gx", s.factor), metIf(ratio >= s.factor)
	}
	return l
}

// A timeLimit bounds Shoal's median time.
type timeLimit time.Duration

func (timeLimit) rival() *engine { return nil }

func (limit timeLimit) judge(ours, _ *result) line {
	l := shoalTimes(ours)
	if ours.usable() {
		l.target = "under " + formatTime(time.Duration(limit))
		l.verdict = metIf(ours.median() < time.Duration(limit))
	}
	return l
}

// A memoryLimit bounds Shoal's resident bytes in every run.
type memoryLimit uint64

func (memoryLimit) rival() *engine { return nil }

func (limit memoryLimit) judge(ours, _ *result) line {
	if !ours.usable() {
		return line{}
	}
	least, most := ours.memoryRange()
	return line{
		shoal:     formatMemory(most),
		shoalBest: formatMemory(least),
		target:    "within " + formatMemory(uint64(limit)),
		verdict:   metIf(most <= uint64(limit)),
	}
}

func shoalTimes(ours *result) line {
	if !ours.usable() {
		return line{}
	}
	l := line{shoal: formatTime(ours.median()), shoalBest: formatTime(ours.best().elapsed)}
	if first := ours.medianOf(func(t trial) time.Duration { return t.first }); first > 0 {
		l.shoal += " (first job " + formatTime(first) + ")"
	}
	return l
}
