package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A gauge is one of the several figures that a gauged run gives.
type gauge struct {
	name string
	unit *unit
}

// A unit says how figures are written, and how those of many runs become one.
type unit struct {
	format          func(float64) string
	summarize, best func([]float64) float64
}

// Times are noisy, so their median counts. Amounts are not, so their worst does.
var (
	inSeconds      = &unit{formatSeconds, median[float64], lowest}
	inSpeedup      = &unit{formatSpeedup, median[float64], highest}
	inBytes        = &unit{func(v float64) string { return humanize.Bytes(uint64(v)) }, highest, lowest}
	inPercent      = &unit{formatPercent, highest, lowest}
	inPercentSaved = &unit{formatPercent, lowest, highest}
	inNumbers      = &unit{humanize.Commaf, highest, lowest}
)

func lowest(values []float64) float64  { return slices.Min(values) }
func highest(values []float64) float64 { return slices.Max(values) }

func formatPercent(percent float64) string { return fmt.Sprintf("%.2f%%", percent) }

// formatSpeedup rounds down, so that a miss never reads as the target.
func formatSpeedup(ratio float64) string { return fmt.Sprintf("%.1fx", math.Floor(ratio*10)/10) }

func formatSeconds(seconds float64) string {
	return formatTime(time.Duration(seconds * float64(time.Second)))
}

// A reading is what a gauge showed in one run.
type reading struct {
	gauge *gauge
	value float64
}

func (r reading) String() string { return r.gauge.name + " " + r.gauge.unit.format(r.value) }

func (t *trial) note(g *gauge, value float64) {
	t.readings = append(t.readings, reading{g, value})
}

func (g *gauge) values(r *result) (values []float64) {
	for _, t := range r.trials {
		for _, read := range t.readings {
			if read.gauge == g {
				values = append(values, read.value)
			}
		}
	}
	return values
}

func (g *gauge) summary(r *result) float64 { return g.unit.summarize(g.values(r)) }
