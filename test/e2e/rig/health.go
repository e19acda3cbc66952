package rig

import (
	"errors"
	"time"
)

// Lease is the kind by which a kubelet shows that it is alive.
var Lease = Kind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}

// Two annotations on a Node hold what is true of it whatever its status says. Only the rig reads them.
const (
	silent     = "e2e/silent"     // its kubelet gives no sign of life
	restarting = "e2e/restarting" // its control-plane pods are down
)

// nodeUp tells whether a Node really serves.
func nodeUp(node Object) bool { return node.Is("Ready") && !node.Has(silent) && !node.Has(restarting) }

// Silence stops a node's heartbeats and leaves it Ready, as in the first minute after it has died; or brings them back.
func (e *Env) Silence(machine string, dead bool) {
	e.T.Helper()
	Must(e.T, e.markNode(machine, silent, dead))
	e.Await(machine+"'s kubelet has noticed", func() bool { return e.CachedObject(Node, e.NodeName(machine)).Has(silent) == dead })
}

func (e *Env) markNode(machine, key string, set bool) error {
	node := Parse("{apiVersion: v1, kind: Node, metadata: {name: %s}}", e.NodeName(machine))
	return e.Workload.API.Annotate(node, Object{key: map[bool]any{true: "true"}[set]})
}

// The nodes' clocks run twenty times as fast, so that by them a renewal follows ten seconds after the last.
var clocksAgreed = time.Now()

func (e *Env) renewLease(machine string) error {
	now := time.Now().Add(19 * time.Since(clocksAgreed))
	return e.Workload.API.Apply(Parse(`{apiVersion: %s, kind: Lease, metadata: {namespace: kube-node-lease, name: %s},
		spec: {renewTime: %q}}`, Lease.GroupVersion(), e.NodeName(machine), now.UTC().Format("2006-01-02T15:04:05.000000Z")))
}

// heartbeats renews the Lease of each ready node twice a second, where a kubelet takes ten. To spare the API server it
// does so only for a Machine that Capstan is working on. Another's Lease is there, and is looked at by nobody.
func (e *Env) heartbeats() func() error {
	renewed := map[string]time.Time{}
	return func() error {
		return each(e.Cached(Machine), func(machine Object) error {
			name := machine.Name()
			if !machine.Has(Claim) || time.Since(renewed[name]) < 500*time.Millisecond {
				return nil
			}
			if node := e.CachedObject(Node, e.NodeName(name)); !node.Is("Ready") || node.Has(silent) {
				return nil
			}
			renewed[name] = time.Now()
			return e.renewLease(name)
		})
	}
}

// A new kubelet restarts the static pods a little after the Job that installed it has ended, and before its next
// heartbeat. The node stays Ready. The API server's mirror pod is missing meanwhile, and the others are not ready.
const (
	restartBegins = 300 * time.Millisecond
	restartEnds   = 2 * time.Second
)

type restart struct {
	since time.Time
	down  bool
}

func (k *Kubelets) beginRestart(machine string) error {
	if k.restarts[machine] != nil || k.env.CachedObject(Machine, machine).Owner(KubeadmControlPlane) == "" {
		return nil
	}
	k.restarts[machine] = &restart{since: time.Now()}
	return errors.Join(k.env.markNode(machine, restarting, true), k.env.markNode(machine, silent, true))
}

func (k *Kubelets) advanceRestart(machine string, r *restart) (err error) {
	e := k.env
	switch {
	case !r.down && time.Since(r.since) > restartBegins:
		err = errors.Join(e.reportStaticPods(machine, false), e.markNode(machine, silent, false))
		r.down = err == nil
	case r.down && time.Since(r.since) > restartEnds && !k.script(machine).PodsStayDown:
		err = errors.Join(e.markNode(machine, restarting, false), e.reportStaticPods(machine, true), e.Nudge(machine))
		if err == nil {
			delete(k.restarts, machine)
		}
	}
	return err
}

// Nudge has a Machine's controllers look again. KubeadmControlPlane watches no pod: it sees them when a Machine changes,
// and every 20 s while one is down.
func (e *Env) Nudge(machine string) error {
	return e.API.Annotate(e.NewObject(Machine, machine, nil), Object{"e2e/nudge": time.Now().String()})
}

func (e *Env) reportStaticPods(machine string, ready bool) (err error) {
	system := e.WorkloadServer.In(e.T, "kube-system").API
	for _, component := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		pod := Parse(`
apiVersion: v1
kind: Pod
metadata:
  name: %[1]s-%[2]s
  labels: {tier: control-plane, component: %[1]s}
  annotations: {kubernetes.io/config.mirror: static}
spec: {nodeName: %[2]s, terminationGracePeriodSeconds: 0, containers: [{name: %[1]s, image: %[1]s}]}`, component, e.NodeName(machine))
		if !ready && component == "kube-apiserver" {
			err = errors.Join(err, system.Delete(pod))
			continue
		}
		err = errors.Join(err, system.ensure(pod),
			system.PatchStatus(pod, Parse(`{phase: Running, conditions: [{type: Ready, status: %q}]}`, conditionStatus[ready])))
	}
	return err
}

var conditionStatus = map[bool]string{true: "True", false: "False"}
