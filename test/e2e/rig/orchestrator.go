package rig

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// LabelProvider makes Canonical Kubernetes look installed until cleanup. The label's value is the one that clusterctl
// writes, which is not that of the provider's own manifests. Every Capstan of the management cluster sees it, so call
// this from a test that is not parallel; its subtests may be.
func (m *Management) LabelProvider(t T) {
	api := m.In(t, "")
	crd := SchemalessCRD(Kind{Group: ControlPlane.Group, Version: ControlPlane.Version, Kind: "CK8sControlPlane"})
	Must(t, api.ensure(crd))
	api.Patch(crd, "metadata: {labels: {cluster.x-k8s.io/provider: control-plane-canonical-kubernetes}}")
	t.Cleanup(func() { api.Patch(crd, "metadata: {labels: {cluster.x-k8s.io/provider: null}}") })
}

// orchestrators stands in for the two group orchestrators of Canonical Kubernetes, hazards included: they know no
// pause, gate or skew, take a group's old release as a standing order, and see that removed only a second later.
func (e *Env) orchestrators() func() error {
	const lag = time.Second
	standing := map[string]Change{} // by uid, a group as it was last seen with a standing order
	step := func(orchestrator func(Object, string) error) func(Object) error {
		return func(group Object) (err error) {
			if groupTarget(group) != "" {
				if group, err = e.API.Get(group.Kind(), group.Name()); err != nil {
					return err
				}
			}
			switch last := standing[group.UID()]; {
			case group.Has(UpgradeTo):
				delete(standing, group.UID())
			case group.Has(Released):
				standing[group.UID()] = Change{New: group, Seen: time.Now()}
			case time.Since(last.Seen) < lag:
				group = last.New
			default:
				return nil
			}
			return orchestrator(group, groupTarget(group))
		}
	}
	return func() error {
		return errors.Join(
			each(e.Cached(ControlPlane), step(e.orchestrateControlPlane)),
			each(e.Cached(MachineDeployment), step(e.orchestrateDeployment)))
	}
}

func groupTarget(group Object) string {
	if group.Has(UpgradeTo) {
		return group.Annotation(UpgradeTo)
	}
	return group.Annotation(Released)
}

func (e *Env) unfinished(owner Kind, name, target string) ([]Object, error) {
	machines, err := e.API.List(Machine)
	return Filter(machines, func(m Object) bool { return m.Owner(owner) == name && m.Annotation(Released) != target }), err
}

// orchestrateControlPlane takes Machines in random order, under a ConfigMap that is its lock.
func (e *Env) orchestrateControlPlane(plane Object, target string) error {
	if plane.Int("status.readyReplicas") != plane.Int("spec.replicas") {
		return nil
	}
	lockName := plane.Owner(ClusterKind) + "-cp-inplace-upgrade-lock"
	lock, lockErr := e.API.Get(ConfigMap, lockName)
	left, listErr := e.unfinished(ControlPlane, plane.Name(), target)
	if err := errors.Join(lockErr, listErr); err != nil {
		return err
	}
	if lock != nil {
		holder := named(left, Parse(lock.Str("data.lock-information")).Str("machineName"))
		if groupTarget(holder) != target {
			return e.API.Delete(lock)
		}
		return e.watchMachine(plane, holder)
	}
	if len(left) == 0 {
		return e.finishGroup(plane, target)
	}
	next := left[rand.IntN(len(left))]
	if _, err := e.Create(Parse("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {lock-information: %q}}",
		lockName, JSON(Object{"machineName": next.Name(), "machineNamespace": e.Namespace}))); err != nil {
		return err
	}
	return e.markMachine(plane, next, target)
}

// orchestrateDeployment takes Machines by uid, and of the first MachineSet only.
func (e *Env) orchestrateDeployment(deployment Object, target string) error {
	sets, err := e.API.List(MachineSet, DeploymentLabel+"="+deployment.Name())
	if err != nil || len(sets) == 0 {
		return err
	}
	left, err := e.unfinished(MachineSet, sets[0].Name(), target)
	if err != nil {
		return err
	}
	if len(left) == 0 {
		return e.finishGroup(deployment, target)
	}
	next := slices.MinFunc(left, func(a, b Object) int { return strings.Compare(a.UID(), b.UID()) })
	if next.Has(UpgradeTo) || next.Annotation(Status) == "in-progress" {
		return e.watchMachine(deployment, next)
	}
	return e.markMachine(deployment, next, target)
}

func (e *Env) markMachine(group, machine Object, target string) error {
	return errors.Join(
		e.API.Annotate(machine, Object{UpgradeTo: target, Status: nil, Released: nil, ChangeID: nil, LastFailed: nil}),
		e.API.Annotate(group, Object{UpgradeTo: target, Status: "in-progress", Released: nil}),
		e.emit(group, "Normal", "InPlaceUpgradeInProgress", "In-place upgrade is in progress"))
}

func (e *Env) watchMachine(group, machine Object) error {
	if !machine.Has(LastFailed) || group.Annotation(Status) == "failed" {
		return nil
	}
	return errors.Join(e.API.Annotate(group, Object{Status: "failed", Released: nil}),
		e.emit(group, "Warning", "InPlaceUpgradeFailed", "In-place upgrade failed"))
}

func (e *Env) finishGroup(group Object, target string) error {
	if !group.Has(UpgradeTo) && group.Annotation(Status) == "done" {
		return nil
	}
	return errors.Join(e.API.Annotate(group, Object{UpgradeTo: nil, Status: "done", Released: target}),
		e.emit(group, "Normal", "InPlaceUpgradeDone", "In-place upgrade is done"))
}
