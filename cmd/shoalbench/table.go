package main

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// A line of the table is one target of one case.
type line struct {
	name             string
	shoal, shoalBest string
	rival, rivalBest string
	ratio, target    string
	verdict          verdict
}

var heading = line{"Case", "Shoal", "Shoal's best", "Rival", "Rival's best", "Ratio", "Target", "Verdict"}

func (l line) cells() []string {
	return []string{l.name, l.shoal, l.shoalBest, l.rival, l.rivalBest, l.ratio, l.target, string(l.verdict)}
}

func (p plan) lines(found results) []line {
	var lines []line
	for _, c := range p.cases {
		lines = append(lines, c.lines(found)...)
	}
	return lines
}

// lines has one for each target whose yardstick was measured, or else one for Shoal's times alone.
func (c benchCase) lines(found results) []line {
	ours := found[task{c.subject, c.workload}]
	var lines []line
	for _, goal := range c.targets {
		theirs := found[task{goal.rival(), c.workload}]
		if theirs != nil || goal.rival() == nil && ours != nil {
			lines = append(lines, c.line(found, goal, theirs))
		}
	}
	if len(lines) == 0 && ours != nil {
		lines = append(lines, c.line(found, c.targets[0], nil))
	}
	return lines
}

// line withholds a verdict on speed from runs that failed or gave a doubtful answer.
func (c benchCase) line(found results, goal target, theirs *result) line {
	ours := found[task{c.subject, c.workload}]
	l := goal.judge(ours, theirs)
	if l.name == "" || len(c.targets) == 1 {
		l.name = c.name
	} else {
		l.name = c.name + ": " + l.name
	}
	switch {
	case ours != nil && ours.err != nil, theirs != nil && theirs.err != nil:
		l.verdict = failed
	case found.disagreement(c.workload) != nil:
		l.verdict = differs
	}
	return l
}

// markdown pads its columns, so that the table also reads well in a terminal.
func markdown(lines []line) string {
	rows := collect(append([]line{heading}, lines...), line.cells)
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := collect(widths, func(width int) string { return strings.Repeat("-", width) })
	var table strings.Builder
	for _, row := range append([][]string{rows[0], rule}, rows[1:]...) {
		for i, cell := range row {
			fmt.Fprintf(&table, "| %-*s ", widths[i], cell)
		}
		table.WriteString("|\n")
	}
	return table.String()
}

func formatTime(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}

func formatMemory(bytes uint64) string {
	return fmt.Sprintf("%.1f MiB", float64(bytes)/humanize.MiByte)
}
