package simnet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/blocks"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/simnet"
)

// PageRank has joins, broadcasts, and stages that are dropped once later ones are stored.
func TestALongChainOfJoinsSurvivesLosses(t *testing.T) {
	simulateJobs(t, 6, func(w *workshop, p []*simnet.Peer) {
		var edges strings.Builder
		for i := range 300 {
			fmt.Fprintln(&edges, i%70, i*i%101)
		}
		w.putWith(p[0], "/in", edges.String(), blocks.Options{BlockSize: 500})
		spec := jobs.Spec{Job: "pagerank", Inputs: []string{"/in"}, Output: "/calm", Reducers: 3, NoCache: true, Params: map[string]string{"rounds": "12"}}
		require.Equal(t, jobs.Done, w.end(p[0], w.submit(p[0], spec).ID).State)

		spec.Output = "/troubled"
		status := w.submit(p[0], spec)
		_, others := w.roles(status)
		watcher := others[len(others)-1]
		for round, stage := range []int{12, 27} {
			for status.Stages[stage].Done == 0 {
				var err error
				status, err = watcher.Jobs.Status(background, status.ID, time.Millisecond)
				require.NoError(t, err)
				require.Equal(t, jobs.Running, status.State)
			}
			coordinator, others := w.roles(status)
			[]*simnet.Peer{others[0], coordinator}[round].Kill()
		}
		require.Equal(t, jobs.Done, w.end(watcher, status.ID).State, w.log(watcher, status.ID, true))
		calm, err := tryRead(watcher, w.blocksOf(watcher, "/calm"))
		require.NoError(t, err)
		troubled, err := tryRead(watcher, w.blocksOf(watcher, "/troubled"))
		require.NoError(t, err)
		require.NotEmpty(t, calm)
		require.Equal(t, calm, troubled)
	})
}
