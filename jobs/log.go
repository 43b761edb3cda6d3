package jobs

import (
	"fmt"
	"slices"
	"time"
)

// A job's log stays in the ledger, so it keeps only its first and its last lines.
const (
	firstLines, lastLines = 50, 150
	longestLine           = 1000
)

// LogLine is something that happened in a job, or that one of its tasks logged.
type LogLine struct {
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

type jobLog struct {
	First, Last []LogLine
	Dropped     int // between them
}

// with returns a longer log, and leaves this one as it is.
func (l jobLog) with(now time.Time, text string) jobLog {
	line := LogLine{now, text[:min(len(text), longestLine)]}
	if len(l.First) < firstLines {
		l.First = append(slices.Clip(l.First), line)
		return l
	}
	if len(l.Last) == lastLines {
		l.Last, l.Dropped = l.Last[1:], l.Dropped+1
	}
	l.Last = append(slices.Clip(l.Last), line)
	return l
}

func (l jobLog) lines() []LogLine {
	lines := slices.Clone(l.First)
	if l.Dropped > 0 {
		lines = append(lines, LogLine{l.Last[0].Time, fmt.Sprintf("… %d lines are left out", l.Dropped)})
	}
	return append(lines, l.Last...)
}
