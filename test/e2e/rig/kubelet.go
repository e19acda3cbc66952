package rig

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// JobNamespace is where Capstan's Jobs run in a workload cluster.
const JobNamespace = "capstan-system"

// Job is the kind batch/v1 Job.
var Job = Kind{Group: "batch", Version: "v1", Kind: "Job"}

// NodeImage is what a test gives `serve --node-image`.
const NodeImage = "example.com/capstan:test"

// PodScript says how a pod goes. The zero value exits with 0, having installed the version if it is an upgrade's.
// A script is read afresh at every step, so changing it steers a pod that is running.
type PodScript struct {
	NoImage  bool // the image cannot be pulled
	Hold     bool // it runs, and has installed nothing yet
	Idle     bool // it ends without installing anything
	Linger   bool // it installs the version, and runs on
	ExitCode int
	Log      string // its last lines, which a kubelet reports of a failed pod that asks for them

	PodsStayDown bool // under KubeadmControlPlane, the static pods do not come back from their restart

	// The pod of a reboot goes by these alone.
	RebootRequired bool // the host has /run/reboot-required
	StaysDown      bool // the host does not come back
}

// Kubelets stands in for the kubelets that run the pods of Capstan's Jobs. The Job controller is the real one.
type Kubelets struct {
	env     *Env
	jobs    Scope
	lock    sync.Mutex
	scripts map[string]PodScript
	pods    []Object

	// By Machine. Only the stand-in's pass uses them.
	restarts map[string]*restart
	reboots  map[string]*reboot
}

var jobControllers sync.Map // a Server → the function that starts its controllers once

// RunKubelets has the workload cluster run Jobs on this Env's nodes.
func (e *Env) RunKubelets() *Kubelets {
	server := e.WorkloadServer
	start, _ := jobControllers.LoadOrStore(server, sync.OnceFunc(func() {
		server.RunControllers(server.owner, "job", "ttl-after-finished", "garbagecollector")
	}))
	start.(func())()

	k := &Kubelets{env: e, jobs: server.In(e.T, JobNamespace), scripts: map[string]PodScript{},
		restarts: map[string]*restart{}, reboots: map[string]*reboot{}}
	e.Record(k.jobs.API, Pod)
	e.Run("kubelet", func() (err error) {
		for machine, restart := range k.restarts {
			err = errors.Join(err, k.advanceRestart(machine, restart))
		}
		for machine, reboot := range k.reboots {
			err = errors.Join(err, k.advanceReboot(machine, reboot))
		}
		return errors.Join(err, each(e.Cached(Pod), k.advance))
	})
	return k
}

// Script sets a Machine's script, or with "" that of all Machines that have none.
func (k *Kubelets) Script(machine string, script PodScript) {
	k.lock.Lock()
	defer k.lock.Unlock()
	k.scripts[machine] = script
}

// ScriptCheck sets the script of a check's pods, and has them scheduled to this Env's nodes. Nothing but its name tells
// whose such a pod is, so tests that share a workload cluster must give their checks different names.
func (k *Kubelets) ScriptCheck(name string, script PodScript) { k.Script(checkKey(name), script) }

func checkKey(name string) string { return "check " + name }

// Purpose tells what a pod is for: "upgrade", "maintain", "reboot" or "check".
func Purpose(pod Object) string {
	purpose, _, _ := strings.Cut(pod.Owner(Job), "-")
	return purpose
}

// Pods lists the pods that have come to this Env's nodes, oldest first, each as it was first seen.
func (k *Kubelets) Pods() []Object {
	k.lock.Lock()
	defer k.lock.Unlock()
	return slices.Clone(k.pods)
}

// AwaitPod waits until that many pods have come, and returns the last of them.
func (k *Kubelets) AwaitPod(count int) Object {
	k.env.T.Helper()
	k.env.Await("pod "+JSON(count)+" has come", func() bool { return len(k.Pods()) >= count })
	return k.Pods()[count-1]
}

// Jobs lists the Jobs that are now on this Env's nodes.
func (k *Kubelets) Jobs() []Object {
	return Filter(k.jobs.List(Job), func(job Object) bool { return k.MachineOf(job.Map("spec.template")) != "" })
}

// MachineOf names the Machine that a pod is bound to; "" for a node of another Env.
func (k *Kubelets) MachineOf(pod Object) string {
	if machine, own := strings.CutPrefix(pod.Str("spec.nodeName"), k.env.NodeName("")); own {
		return machine
	}
	return ""
}

// Getenv reads a variable of a pod's first container.
func Getenv(pod Object, name string) string {
	for _, variable := range pod.Items("spec.containers")[0].Items("env") {
		if variable.Str("name") == name {
			return variable.Str("value")
		}
	}
	return ""
}

func (k *Kubelets) admit(pod Object) {
	k.lock.Lock()
	defer k.lock.Unlock()
	if named(k.pods, pod.Name()) == nil {
		k.pods = append(k.pods, pod)
	}
}

func (k *Kubelets) script(machine string) PodScript {
	k.lock.Lock()
	defer k.lock.Unlock()
	if script, own := k.scripts[machine]; own {
		return script
	}
	return k.scripts[""]
}

// schedule stands in for the scheduler, which passes over a node that is cordoned or not ready.
func (k *Kubelets) schedule(pod Object) error {
	k.lock.Lock()
	_, own := k.scripts[checkKey(Getenv(pod, "CAPSTAN_CHECK"))]
	k.lock.Unlock()
	nodes := Filter(k.env.Cached(Node), func(node Object) bool { return node.Is("Ready") && !node.Bool("spec.unschedulable") })
	if !own || nodes == nil {
		return nil
	}
	binding := Parse("{apiVersion: v1, kind: Binding, metadata: {name: %s}, target: {kind: Node, name: %s}}", pod.Name(), nodes[0].Name())
	return k.jobs.Client.SubResource("binding").Create(ctx, k.jobs.placed(pod), binding.unstructured())
}

func (k *Kubelets) advance(pod Object) error {
	machine, phase := k.MachineOf(pod), pod.Str("status.phase")
	if pod.Str("spec.nodeName") == "" {
		return k.schedule(pod)
	}
	if machine == "" {
		return nil
	}
	k.admit(pod)
	script, version, purpose := k.script(machine), Getenv(pod, "CAPSTAN_VERSION"), Purpose(pod)
	if purpose == "check" {
		k.lock.Lock()
		script = k.scripts[checkKey(Getenv(pod, "CAPSTAN_CHECK"))]
		k.lock.Unlock()
	}
	ended := phase == "Succeeded" || phase == "Failed"
	switch {
	case ended && pod.Deleting() && pod.Int("metadata.deletionGracePeriodSeconds") > 0:
		return client.IgnoreNotFound(k.jobs.Client.Delete(ctx, k.jobs.placed(pod), client.GracePeriodSeconds(0)))
	case ended:
		return nil
	case pod.Deleting():
		return k.report(pod, "Failed", "terminated: {exitCode: 137}")
	case purpose == "reboot":
		return k.advanceRebootPod(machine, pod, script)
	case script.NoImage:
		return k.report(pod, "Pending", "waiting: {reason: ErrImagePull, message: manifest unknown}")
	case phase != "Running" || script.Hold:
		return k.report(pod, "Running", "running: {}")
	case purpose == "upgrade" && !script.Idle && k.env.CachedObject(Node, k.env.NodeName(machine)).Kubelet() != version:
		return k.env.ReportNode(machine, true, version)
	case script.Linger:
		return nil
	case script.ExitCode != 0:
		terminated := Object{"exitCode": script.ExitCode}
		if pod.Items("spec.containers")[0].Str("terminationMessagePolicy") == "FallbackToLogsOnError" {
			terminated["message"] = script.Log
		}
		return k.report(pod, "Failed", "terminated: "+JSON(terminated))
	case purpose != "upgrade":
		return k.report(pod, "Succeeded", "terminated: {exitCode: 0}")
	}
	return errors.Join(k.beginRestart(machine), k.report(pod, "Succeeded", "terminated: {exitCode: 0}"))
}

func (k *Kubelets) report(pod Object, phase, state string) error {
	if pod.Str("status.phase") == phase && pod.At("status.containerStatuses") != nil {
		return nil
	}
	container := pod.Items("spec.containers")[0]
	return k.jobs.API.PatchStatus(pod, Parse(`{phase: %s, containerStatuses: [{name: %s, image: %q, state: {%s}}]}`,
		phase, container.Name(), container.Str("image"), state))
}
