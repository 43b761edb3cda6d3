package main

import (
	"os"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/shoalmr/shoal/jobs"
)

// progress draws bars on a terminal. A nil one draws nothing, as in a pipe.
type progress struct {
	bars  *mpb.Progress
	shown []*mpb.Bar
}

func newProgress() *progress {
	if !isTerminal(os.Stderr) {
		return nil
	}
	return &progress{bars: mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(40), mpb.WithRefreshRate(100*time.Millisecond))}
}

// bar adds a bar of bytes, timed from start. A total of 0 is one that is not known.
func (p *progress) bar(name string, total int64, start time.Time) *mpb.Bar {
	after := []decor.Decorator{decor.NewAverageSpeed(decor.SizeB1000(0), " % .0f", start)}
	done := decor.Current(decor.SizeB1000(0), "% .1f ")
	if total > 0 {
		done = decor.NewPercentage("%d ", decor.WC{W: 5})
		after = append(after, decor.Name("  "), decor.NewAverageETA(decor.ET_STYLE_GO, start, nil), decor.Name(" left"))
	}
	bar := p.bars.AddBar(total, mpb.BarRemoveOnComplete(), mpb.PrependDecorators(decor.Name(name, decor.WC{W: 8, C: decor.DindentRight}), done), mpb.AppendDecorators(after...))
	p.shown = append(p.shown, bar)
	return bar
}

// counter adds a bar, and returns a writer whose bytes move it.
func (p *progress) counter(name string, total int64) counter {
	if p == nil {
		return counter{}
	}
	return counter{p.bar(name, total, time.Now())}
}

// gauge returns the function that shows how much is done of a total that it is told.
func (p *progress) gauge(name string) func(done, total int64) {
	var bar *mpb.Bar
	return func(done, total int64) {
		if p != nil && bar == nil {
			bar = p.bar(name, total, time.Now())
		}
		if bar != nil {
			bar.SetCurrent(done)
		}
	}
}

type counter struct{ bar *mpb.Bar }

func (c counter) add(bytes int64) {
	if c.bar != nil {
		c.bar.IncrInt64(bytes)
	}
}

func (c counter) Write(p []byte) (int, error) {
	c.add(int64(len(p)))
	return len(p), nil
}

// jobProgress returns bars and the function that moves them, unless there is another way to watch a job.
func jobProgress(watch func(jobs.Status)) (*progress, func(jobs.Status)) {
	if watch != nil {
		return nil, watch
	}
	bars := newProgress()
	return bars, bars.job()
}

// job returns the function that shows a job's stages, each as it begins. A
// stage's bytes are reckoned from its finished tasks.
func (p *progress) job() func(jobs.Status) {
	if p == nil {
		return nil
	}
	bars := map[int]*mpb.Bar{}
	return func(status jobs.Status) {
		total, start := status.InputBytes, time.Now().Add(-time.Duration(status.Seconds*float64(time.Second)))
		for i, stage := range status.Stages {
			if stage.Name == "reduce" {
				total = status.ShuffleBytes
			}
			if stage.Done == stage.Total {
				if bars[i] != nil {
					bars[i].Abort(true)
				}
				continue
			}
			if bars[i] == nil {
				if len(bars) > 0 {
					start = time.Now()
				}
				bars[i] = p.bar(stage.Name, total, start)
			}
			bars[i].SetCurrent(int64(float64(total) * float64(stage.Done) / float64(stage.Total)))
			return
		}
	}
}

// notef writes a line above the bars.
func (p *progress) notef(format string, args ...any) {
	if p == nil {
		notef(format, args...)
	} else {
		noteTo(p.bars, format, args...)
	}
}

// finish clears the bars.
func (p *progress) finish() {
	if p == nil {
		return
	}
	for _, bar := range p.shown {
		bar.Abort(true)
	}
	p.bars.Wait()
}
