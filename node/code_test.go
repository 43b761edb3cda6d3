package node_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/jobs"
	"github.com/shoalmr/shoal/jobs/plan"
)

func hashOf(code string) plan.Hash { return plan.Hash(fmt.Sprintf("%x", sha256.Sum256([]byte(code)))) }

func TestCodeIsFoundOnlyByItsHash(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	hash := string(hashOf("code"))
	status, _ := p.send(http.MethodGet, "/code/"+hash, nil)
	require.Equal(t, http.StatusNotFound, status)
	status, answer := p.send(http.MethodPost, "/code", strings.NewReader("code"))
	require.Equal(t, http.StatusOK, status)
	require.JSONEq(t, `{"hash":"`+hash+`"}`, answer)
	status, _ = p.send(http.MethodGet, "/code/"+hash, nil)
	require.Equal(t, http.StatusOK, status)

	for _, other := range []string{hash[:62], hash + "00", strings.ToUpper(hash), "..%2Fcode%2F" + hash, "nothex"} {
		status, _ := p.send(http.MethodGet, "/code/"+other, nil)
		require.Equal(t, http.StatusNotFound, status, other)
	}
}

func TestTheRoutesForCodeNeedTheToken(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	for _, route := range []string{"POST /code", "GET /code/" + string(hashOf("")), "GET /platforms", "GET /jobs/0123456789ab/evidence", "GET /jobs/0123456789ab/parts"} {
		method, path, _ := strings.Cut(route, " ")
		status, _ := p.send(method, path, nil, "Authorization", "Bearer wrong")
		require.Equal(t, http.StatusUnauthorized, status, route)
	}
}

func TestEachPlatformIsListedOnce(t *testing.T) {
	t.Parallel()
	want := []plan.Target{}
	if here := jobs.Platform(); here != "" {
		want = append(want, here)
	}
	platforms, err := cluster(t, 2)[0].Platforms(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, platforms)
}

func TestAJobWhoseCodeOrFormatsMakeNoSenseIsRefused(t *testing.T) {
	t.Parallel()
	p := cluster(t, 1)[0]
	p.put("/in", "text\n", 0)
	absent := hashOf("never sent")
	for want, spec := range map[string]jobs.Spec{
		"send it first":    {Job: "job.star", Builds: map[plan.Target]plan.Hash{plan.Script: absent}},
		"hash":             {Job: "job.star", Builds: map[plan.Target]plan.Hash{plan.Script: "../api.json"}},
		"no build":         {Job: "job.go", Builds: map[plan.Target]plan.Hash{"plan9/mips": absent}},
		"no side files":    {Job: "wordcount", Files: map[string]plan.Hash{"list": absent}},
		"xml":              {Job: "wordcount", Format: "xml"},
		"yaml":             {Job: "wordcount", OutputFormat: "yaml"},
		"records per task": {Job: "wordcount", RecordsPerTask: -1},
		"times":            {Job: "wordcount", TimeoutSeconds: -1},
	} {
		t.Run(want, func(t *testing.T) {
			spec.Inputs, spec.Output = []string{"/in"}, "/out"
			_, err := p.Submit(t.Context(), spec)
			require.ErrorContains(t, err, want)
			require.True(t, fault.Is(err, fault.Invalid), err)
		})
	}
	status, answer := p.send(http.MethodGet, "/jobs", nil)
	require.Equal(t, http.StatusOK, status)
	require.JSONEq(t, "[]", answer)
}

func TestOnlySomeJobsHaveEvidenceOrParts(t *testing.T) {
	t.Parallel()
	p, ctx := cluster(t, 1)[0], t.Context()
	p.put("/in", "text\n", 0)
	for _, path := range []string{"/jobs/0123456789ab/evidence", "/jobs/nonsense/evidence", "/jobs/0123456789ab/parts", "/jobs/nonsense/parts"} {
		status, answer := p.send(http.MethodGet, path, nil)
		require.Equal(t, http.StatusNotFound, status, "%s: %s", path, answer)
	}

	named := p.run(jobs.Spec{Job: "wordcount", Inputs: []string{"/in"}, Output: "/out"})
	require.ErrorContains(t, p.CopyEvidence(ctx, io.Discard, named.ID), "has not failed")
	_, err := p.Parts(ctx, named.ID)
	require.True(t, fault.Is(err, fault.NotFound), err)

	unnamed := p.run(jobs.Spec{Job: "wordcount", Inputs: []string{"/in"}, Reducers: 2, OutputFormat: "csv"})
	parts, err := p.Parts(ctx, unnamed.ID)
	require.NoError(t, err)
	require.Equal(t, jobs.Listing{Names: []string{"part-00000", "part-00001"}, Headed: true}, parts)
	for _, part := range []int{-1, 2} {
		err := p.CopyPart(ctx, io.Discard, unnamed.ID, part)
		require.True(t, fault.Is(err, fault.NotFound), err)
	}
}
