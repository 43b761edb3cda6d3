package jobs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/plan"
)

func TestACoordinatorCannotPassItsCommandsOffAsAnAdmins(t *testing.T) {
	admin, coordinator, stranger := member.NewKey(), member.NewKey(), member.NewKey()
	view := member.NewView([]member.Peer{{ID: admin.ID, Role: member.Admin}, {ID: coordinator.ID, Role: member.Member}})
	submit := func(by member.Key) assignment {
		a := assignment{Job: newID(), Plan: plan.Plan{Code: plan.Code{Name: plan.Exec, Params: map[string]string{"map": "cat"}, Files: map[string]plan.Hash{}}}}
		a.Warrant = warrant{Submitter: by.ID, Signature: member.Sign(by, warrantPurpose, a.Warrant.signed(a.Job, a.Plan))}
		received, err := wire.Decode[assignment](wire.Encode(a))
		require.NoError(t, err)
		return received
	}
	require.NoError(t, submit(admin).checkWarrant(view, member.Admin))
	require.NoError(t, submit(coordinator).checkWarrant(view, member.Member))
	require.Error(t, submit(admin).checkWarrant(view, member.Outsider))
	require.Error(t, submit(coordinator).checkWarrant(view, member.Admin))
	require.Error(t, submit(stranger).checkWarrant(view, member.Member))
	for what, change := range map[string]func(*assignment){
		"command":   func(a *assignment) { a.Plan.Code.Params["map"] = "id" },
		"variable":  func(a *assignment) { a.Plan.Code.Params["PATH"] = "." },
		"side file": func(a *assignment) { a.Plan.Code.Files["cat"] = "0" },
		"job":       func(a *assignment) { a.Job = newID() },
		"submitter": func(a *assignment) { *a = submit(coordinator); a.Warrant.Submitter = admin.ID },
	} {
		a := submit(admin)
		change(&a)
		require.Error(t, a.checkWarrant(view, member.Admin), what)
	}
}
