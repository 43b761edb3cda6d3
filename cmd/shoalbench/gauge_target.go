package main

import (
	"fmt"
	"math"
	"time"
)

// A gauge is itself a target that only shows its figure.
func (*gauge) rival() *engine { return nil }

func (g *gauge) judge(ours, _ *result) line {
	l := line{name: g.name}
	if ours.usable() {
		l.shoal, l.shoalBest = g.unit.format(g.summary(ours)), g.unit.format(g.unit.best(g.values(ours)))
	}
	return l
}

// under wants a gauge to stay below a limit.
type under struct {
	*gauge
	limit float64
}

func (u under) judge(ours, _ *result) line {
	l := u.gauge.judge(ours, nil)
	if ours.usable() {
		l.target, l.verdict = "under "+u.unit.format(u.limit), metIf(u.summary(ours) < u.limit)
	}
	return l
}

// atLeast wants a gauge to reach a limit.
type atLeast struct {
	*gauge
	limit float64
}

func (a atLeast) judge(ours, _ *result) line {
	l := a.gauge.judge(ours, nil)
	if ours.usable() {
		l.target, l.verdict = "at least "+a.unit.format(a.limit), metIf(a.summary(ours) >= a.limit)
	}
	return l
}

// none wants a gauge to stay at zero.
type none struct{ *gauge }

func (n none) judge(ours, _ *result) line {
	l := n.gauge.judge(ours, nil)
	if ours.usable() {
		l.target, l.verdict = n.unit.format(0), metIf(n.summary(ours) == 0)
	}
	return l
}

// within bounds a time by a multiple of another from the same runs, plus some slack.
type within struct {
	*gauge
	factor    float64
	yardstick *gauge
	slack     time.Duration
}

func (w within) judge(ours, _ *result) line {
	l := w.gauge.judge(ours, nil)
	l.rival = w.yardstick.name
	if !ours.usable() {
		return l
	}
	taken, given := w.summary(ours), w.yardstick.summary(ours)
	l.rivalBest = w.unit.format(given) + " (median)"
	// Rounded up, so that a miss never reads as the target.
	l.ratio = fmt.Sprintf("%.2fx as long", math.Ceil(taken/given*100)/100)
	l.target = fmt.Sprintf("at most %gx", w.factor)
	if w.slack > 0 {
		l.target += " + " + formatTime(w.slack)
	}
	l.verdict = metIf(taken <= w.factor*given+w.slack.Seconds())
	return l
}
