package rig

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
)

// A reboot kills its pod at once. The Node stays Ready, with its old boot id, until its heartbeats are missed. Then it is
// not ready, and comes back with a new boot id, under KubeadmControlPlane before its static pods do.
const (
	rebootNoticed = 1500 * time.Millisecond
	rebootEnds    = 2500 * time.Millisecond
)

type reboot struct {
	since   time.Time
	noticed bool
}

func newBootID() string { return string(uuid.NewUUID()) }

// BootID is the boot id that a Node or a Machine reports.
func (o Object) BootID() string { return o.Str("status.nodeInfo.bootID") }

// Args lists the arguments of a pod's first container.
func Args(pod Object) (args []string) {
	for _, arg := range as[[]any](pod.Items("spec.containers")[0].At("args")) {
		args = append(args, as[string](arg))
	}
	return args
}

// advanceRebootPod does as `capstan node reboot` would.
func (k *Kubelets) advanceRebootPod(machine string, pod Object, script PodScript) error {
	args := Args(pod)
	switch {
	case k.reboots[machine] != nil:
		return nil
	case pod.Str("status.phase") != "Running":
		return k.report(pod, "Running", "running: {}")
	case !slices.Contains(args, "--boot-id="+k.env.CachedObject(Node, k.env.NodeName(machine)).BootID()),
		slices.Contains(args, "--if-required") && !script.RebootRequired:
		return k.report(pod, "Succeeded", "terminated: {exitCode: 0}")
	}
	k.reboots[machine] = &reboot{since: time.Now()}
	return errors.Join(k.env.markNode(machine, silent, true), k.report(pod, "Failed", "terminated: {exitCode: 143}"))
}

func (k *Kubelets) advanceReboot(machine string, r *reboot) (err error) {
	e := k.env
	switch {
	case !r.noticed && time.Since(r.since) > rebootNoticed:
		err = e.ReportNode(machine, false, "")
		r.noticed = err == nil
	case r.noticed && time.Since(r.since) > rebootEnds && !k.script(machine).StaysDown:
		status := nodeStatus(true, "")
		status.Set("nodeInfo.bootID", newBootID())
		err = errors.Join(e.markNode(machine, silent, false), k.beginRestart(machine),
			e.Workload.API.PatchStatus(e.CachedObject(Node, e.NodeName(machine)), status))
		if err == nil {
			delete(k.reboots, machine)
		}
	}
	return err
}
