package jobs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/shoalmr/shoal/dht/fault"
	"github.com/shoalmr/shoal/dht/member"
	"github.com/shoalmr/shoal/dht/wire"
	"github.com/shoalmr/shoal/jobs/plan"
)

const warrantPurpose = "commands"

// warrant says which peers a job is for, and on whose word. Any member may come to coordinate
// it, so one that runs commands is signed by its submitter, and each worker checks that.
type warrant struct {
	Require   []string
	Submitter peer.ID
	Signature []byte
}

func (w warrant) signed(job string, p plan.Plan) []byte {
	return wire.Encode(struct {
		Job     string
		Plan    plan.Plan
		Require []string
	}{job, p, w.Require})
}

func (s *Service) warrantFor(job string, p plan.Plan, require []string) warrant {
	w := warrant{Require: require, Submitter: s.node.ID()}
	if p.Code.RunsCommands() {
		w.Signature = s.node.Attest(warrantPurpose, w.signed(job, p))
	}
	return w
}

// checkWarrant refuses commands, unless a peer with at least the given role has submitted them.
func (a assignment) checkWarrant(view member.View, least member.Role) error {
	w := a.Warrant
	if a.Plan.Code.RunsCommands() && (!admits(least, view.Peer(w.Submitter).Role) || !member.Signed(w.Submitter, warrantPurpose, w.signed(a.Job, a.Plan), w.Signature)) {
		return fault.Errorf(fault.Denied, "its --allow-exec does not admit the job's submitter")
	}
	return nil
}

func admits(least, submitter member.Role) bool { return least >= member.Member && submitter >= least }

// condition is something that a peer must meet to work on a job, and what to do if none does.
type condition struct {
	met  func(member.Peer) bool
	lack string
	cure string
}

func (w warrant) conditions(view member.View, code plan.Code) []condition {
	all := []condition{{func(p member.Peer) bool { return works(p) && runs(p, code) }, "has a slot to run the job", "--slots 1 or more"}}
	if tags := strings.Join(w.Require, ","); tags != "" {
		all = append(all, condition{func(p member.Peer) bool {
			return !slices.ContainsFunc(w.Require, func(tag string) bool { return !slices.Contains(p.Tags, tag) })
		}, "with a slot has all the tags that the job requires", "--tag " + tags})
	}
	if role := view.Peer(w.Submitter).Role; code.RunsCommands() {
		cure := "--allow-exec"
		if role < member.Admin {
			cure = "--allow-exec=members, or submit it on an admin's peer if some have --allow-exec"
		}
		all = append(all, condition{func(p member.Peer) bool { return admits(p.Exec, role) }, fmt.Sprintf("that could run the job allows commands from %ss", role), cure})
	}
	return all
}

func works(p member.Peer) bool {
	return p.Role >= member.Member && p.Slots > 0 && p.Standing == member.Staying
}

// runs reports whether a peer has a build of the code that it can run.
func runs(p member.Peer, code plan.Code) bool {
	return code.Builtin() || code.Builds[plan.Script] != "" || code.Builds[plan.Wasm] != "" || code.Builds[plan.Target(p.Platform)] != ""
}

// fit returns the peers that may work on the job or, if there is none, the condition that left none.
func (w warrant) fit(view member.View, code plan.Code, peers []member.Peer) ([]member.Peer, condition) {
	peers = slices.Clone(peers)
	for _, c := range w.conditions(view, code) {
		if peers = slices.DeleteFunc(peers, func(p member.Peer) bool { return !c.met(p) }); len(peers) == 0 {
			return nil, c
		}
	}
	return peers, condition{}
}

// checkRunnable refuses a job that no member could run, even if all were up.
func (job *submission) checkRunnable(view member.View) error {
	if fit, c := job.Warrant.fit(view, job.Plan.Code, view.Peers()); fit == nil {
		return fault.Errorf(fault.Invalid, "no member %s; restart one with %s", c.lack, c.cure)
	}
	checked := map[string]bool{"": true}
	for _, split := range job.Splits {
		zone := split[0].Policy.Zone
		if checked[zone] {
			continue
		}
		checked[zone] = true
		within := slices.DeleteFunc(slices.Clone(view.Peers()), func(p member.Peer) bool { return p.Zone != zone })
		if fit, c := job.Warrant.fit(view, job.Plan.Code, within); fit == nil {
			return fault.Errorf(fault.Invalid, "%s is pinned to the zone %q, where no member %s; restart one there with %s", split[0].File, zone, c.lack, c.cure)
		}
	}
	return nil
}
