package command

import (
	"context"
	"time"

	"github.com/shoalmr/shoal/jobs/internal/warden"
)

// Processes that outlive a command may be finishing its output, as in `tee >(sort >file)`. They are
// ended once a quietTime passes in which nothing moves and they work for no more than idleWork. Those that
// stay busy are ended after graceTime, unless they have the command's stdout or a file of its output open.
const quietTime, idleWork, graceTime = time.Second, 20 * time.Millisecond, 5 * time.Second

// awaitLeftovers reports whether they have all ended by themselves.
func (p *process) awaitLeftovers(ctx context.Context, tree *warden.Tree, stdin, stdout *pipe) bool {
	type state struct {
		in, out int64
		work    time.Duration
	}
	pause := time.NewTimer(quietTime / 8) // looking is costly, and nearly always needless
	defer pause.Stop()
	for before, began := (state{in: -1}), time.Now(); ; pause.Reset(quietTime) {
		select {
		case <-tree.Gone:
			return true
		case <-ctx.Done():
			return true
		case <-pause.C:
		}
		now := state{stdin.steps.Load(), stdout.steps.Load(), tree.Work()}
		idle := now.in == before.in && now.out == before.out && waits(now.in) && waits(now.out) && (now.work-before.work).Abs() <= idleWork
		if before = now; idle || time.Since(began) > graceTime && stdout.finished.Load() && !tree.Holds(p.outs[len(p.outs)-1]) {
			return false
		}
	}
}
