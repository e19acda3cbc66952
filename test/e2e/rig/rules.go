package rig

import (
	"fmt"
	"slices"
	"strings"
)

// Rule is something that holds at every moment of every test, unless the test waives it.
type Rule string

const (
	OneAtATime       Rule = "no control-plane Machine starts while a peer is under way or down"
	WorkersWait      Rule = "no worker moves before the control plane is done"
	NoDowngrade      Rule = "no kubelet goes back"
	KeepControlPlane Rule = "no control-plane Machine is replaced"
)

// Waive lifts rules for a test whose story breaks them on purpose.
func (r *Recorder) Waive(rules ...Rule) { r.allowed = append(r.allowed, rules...) }

// Violations replays the history and tells, for each rule, how it was broken.
func (r *Recorder) Violations() map[Rule][]string {
	checks := map[Rule]func(World, Change) string{
		OneAtATime: r.checkOneAtATime, WorkersWait: r.checkWorkersWait, NoDowngrade: checkNoDowngrade, KeepControlPlane: checkKept,
	}
	world, violations := World{}, map[Rule][]string{}
	for _, change := range r.History() {
		for rule, check := range checks {
			if how := check(world, change); how != "" {
				violations[rule] = append(violations[rule], how)
			}
		}
		world.apply(change)
	}
	return violations
}

func (r *Recorder) judge() {
	t := r.env.T
	for rule, how := range r.Violations() {
		if !slices.Contains(r.allowed, rule) {
			t.Errorf("broken rule: %s: %s", rule, strings.Join(how, "; "))
		}
	}
	if t.Failed() {
		t.Logf("what happened:\n%s", timeline(r.History()))
	}
}

// Starts tells whether the write begins the upgrade of a Machine.
func (c Change) Starts() bool {
	return c.New.Str("kind") == Machine.Kind && c.Old != nil && (c.Gained(Claim) || c.Gained(UpgradeTo))
}

// busyPeer describes another control-plane Machine that is under way, down or, unless version is "", short of it.
// It judges by the Node itself, which Capstan sees only through the Machine.
func (r *Recorder) busyPeer(w World, of Object, version string) string {
	for _, peer := range w.All(Machine) {
		if !peer.IsControlPlane() || peer.Label(ClusterLabel) != of.Label(ClusterLabel) || peer.UID() == of.UID() {
			continue
		}
		switch node := w[Node.Kind][r.env.NodeName(peer.Name())]; {
		case peer.Has(UpgradeTo) || peer.Has(Claim):
			return peer.Name() + " was under way"
		case !nodeUp(node) || peer.Deleting():
			return peer.Name() + " was down"
		case version != "" && older(node.Kubelet(), version):
			return peer.Name() + " ran " + node.Kubelet()
		}
	}
	return ""
}

func while(what, obstacle string) string {
	if obstacle == "" {
		return ""
	}
	return what + " while " + obstacle
}

func (r *Recorder) checkOneAtATime(w World, c Change) string {
	if !c.Starts() || !c.New.IsControlPlane() {
		return ""
	}
	return while(c.New.Name()+" started", r.busyPeer(w, c.New, ""))
}

func (r *Recorder) checkWorkersWait(w World, c Change) string {
	if c.Starts() && !c.New.IsControlPlane() {
		minor := ""
		if match := channelMinor.FindStringSubmatch(c.New.Annotation(UpgradeTo)); match != nil {
			minor = match[1]
		}
		return while(c.New.Name()+" started", r.busyPeer(w, c.New, minor))
	}
	// Without a topology the version is the user's to write, and only a Machine's start is a move.
	const path = "spec.template.spec.version"
	if c.Old == nil || c.Old.Str(path) == c.New.Str(path) || c.New.Map("metadata.labels")["topology.cluster.x-k8s.io/owned"] == nil {
		return ""
	}
	for _, plane := range slices.Concat(w.All(ControlPlane), w.All(KubeadmControlPlane)) {
		if plane.Has(HandOver) && plane.Owner(ClusterKind) == c.New.Label(ClusterLabel) {
			return c.New.Name() + " moved during the hand-over"
		}
	}
	return while(c.New.Name()+" moved to "+c.New.Str(path), r.busyPeer(w, c.New, c.New.Str(path)))
}

func checkNoDowngrade(_ World, c Change) string {
	if c.New.Str("kind") == Node.Kind && c.Old.Kubelet() != "" && older(c.New.Kubelet(), c.Old.Kubelet()) {
		return fmt.Sprintf("%s went from %s to %s", c.New.Name(), c.Old.Kubelet(), c.New.Kubelet())
	}
	return ""
}

func checkKept(w World, c Change) string {
	if c.New.Str("kind") != Machine.Kind || !c.New.IsControlPlane() {
		return ""
	}
	cluster := w[ClusterKind.Kind][c.New.Label(ClusterLabel)]
	if cluster != nil && !cluster.Deleting() && (c.Gone || c.New.Deleting()) && !c.Old.Deleting() {
		return c.New.Name() + " was deleted"
	}
	return ""
}

// Marks lists the marks of Capstan's that are on the namespace's objects and Nodes now.
func (e *Env) Marks() (marks []string) {
	e.T.Helper()
	objects := slices.Concat(e.List(Machine), e.List(MachineDeployment), e.Workload.List(Node, e.ownNodes()))
	for _, cluster := range e.List(ClusterKind) {
		objects = append(objects, cluster, (&Cluster{e, cluster.Name()}).ControlPlane())
	}
	for _, object := range objects {
		for key, value := range object.Map("metadata.annotations") {
			if slices.Contains([]string{Claim, HandOver, Step, Cordoned, Woken}, key) ||
				slices.Contains([]string{SkipRemediation, Paused, BlockMove}, key) && value == "capstan" ||
				key == UpgradeTo && object.Str("kind") == Machine.Kind {
				marks = append(marks, fmt.Sprint(object.Str("kind"), " ", object.Name(), ": ", key))
			}
		}
	}
	return marks
}

// AwaitNoMarks waits until Capstan has taken back every mark.
func (e *Env) AwaitNoMarks() {
	e.T.Helper()
	var marks []string
	defer func() {
		if marks != nil {
			e.T.Logf("marks left: %q", marks)
		}
	}()
	e.Await("no mark is left", func() bool {
		marks = e.Marks()
		return marks == nil
	})
}
