package e2e

import (
	"fmt"
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// The job executor, with the real Job controller and the stand-in control plane.

const jobVariable = "upgrade: {inPlace: {job: {image: 'example.com/upgrader:{version}'}}}"

// jobTest is an upgradeTest whose nodes run Jobs, and whose Capstan serves the in-place hooks.
type jobTest struct {
	upgradeTest
	kubelets *rig.Kubelets
	before   []rig.Object // the Machines at the start
}

func newJobEnv(t *testing.T, options rig.Options) *rig.Env {
	t.Helper()
	t.Parallel()
	options.Management, options.Args = rig.Kubeadm(), []string{"--in-place-hooks", "--node-image", rig.NodeImage}
	return rig.New(t, options)
}

func startJobTest(e *rig.Env, spec rig.ClusterSpec) jobTest {
	e.T.Helper()
	kubelets := e.RunKubelets()
	c := e.CreateCluster(spec)
	return jobTest{upgradeTest{e, c}, kubelets, c.Machines()}
}

func newJobTest(t *testing.T, spec rig.ClusterSpec) jobTest {
	t.Helper()
	return startJobTest(newJobEnv(t, rig.Options{}), spec)
}

// expectKept checks that the Machines are those of the start, and that no other was there in between.
func (j jobTest) expectKept() {
	j.T.Helper()
	now := j.c.Machines()
	j.expect(slices.Equal(rig.UIDs(j.before), rig.UIDs(now)), "Machines %q became %q", rig.Names(j.before), rig.Names(now))
	for _, change := range j.History(rig.Machine) {
		if !slices.Contains(rig.UIDs(j.before), change.New.UID()) || change.New.Deleting() {
			j.T.Fatalf("Machine %s was created or deleted on the way", change.New.Name())
		}
	}
}

// awaitUpgraded waits for the end of an upgrade that keeps every Machine and leaves no node cordoned.
func (j jobTest) awaitUpgraded(version string) {
	j.T.Helper()
	j.c.AwaitSettled(version)
	j.AwaitNoMarks()
	j.expectKept()
	for _, machine := range j.before {
		j.expect(!j.Node(machine.Name()).Bool("spec.unschedulable"), "the node of %s is still cordoned", machine.Name())
	}
}

// expectUntouched checks that no Machine has been claimed, cordoned, given a pod or replaced.
func (j jobTest) expectUntouched() {
	j.T.Helper()
	j.expectStandstill()
	j.expectKept()
	cordons := rig.Filter(j.History(rig.Node), func(c rig.Change) bool { return c.New.Bool("spec.unschedulable") })
	j.expect(j.starts() == 0 && cordons == nil && j.kubelets.Pods() == nil,
		"%d Machines claimed, %d cordons, %d pods; want none", j.starts(), len(cordons), len(j.kubelets.Pods()))
}

// expectPods checks the pods so far, each told as "MACHINE FIRST".
func (j jobTest) expectPods(want ...string) {
	j.T.Helper()
	var got []string
	for _, pod := range j.kubelets.Pods() {
		got = append(got, j.kubelets.MachineOf(pod)+" "+rig.Getenv(pod, "CAPSTAN_FIRST"))
	}
	j.expect(slices.Equal(got, want), "the pods were %q, want %q", got, want)
}

func (j jobTest) awaitJobs(names ...string) {
	j.T.Helper()
	slices.Sort(names)
	j.Await(fmt.Sprintf("the Jobs left are %q", names), func() bool { return slices.Equal(rig.Names(j.kubelets.Jobs()), names) })
}

func TestJobHasTheDocumentedShape(t *testing.T) {
	const version = "v1.33.2+vendor.1"
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: `
upgrade:
  inPlace:
    job:
      image: example.com/{major}.{minor}/upgrader:{version}
      command: [/upgrade]
      args: ["--note", "{version} and \"quotes\" stay"]
      imagePullSecrets: [{name: registry}]
      env: [{name: MIRROR, value: near}]`})
	j.kubelets.Script("", rig.PodScript{Hold: true})
	j.c.SetVersion(version)
	pod, node := j.kubelets.AwaitPod(1), j.NodeName("c-cp-0")
	job := j.kubelets.Jobs()[0]

	fields := func(object rig.Object, want string, args ...any) {
		t.Helper()
		for path, value := range rig.Parse(want, args...) {
			j.expect(rig.JSON(object.At(path)) == rig.JSON(value), "%s is %s, want %s", path, rig.JSON(object.At(path)), rig.JSON(value))
		}
	}
	fields(job, `{metadata.namespace: capstan-system, spec.backoffLimit: 0, spec.template.spec.tolerations: [{operator: Exists}]}`)
	fields(pod.Map("spec"), `{nodeName: %s, hostPID: true, hostIPC: true, hostNetwork: true, restartPolicy: Never,
		priorityClassName: system-node-critical, automountServiceAccountToken: false, imagePullSecrets: [{name: registry}],
		volumes: [{name: host-root, hostPath: {path: /, type: Directory}}]}`, node)
	fields(pod.Items("spec.containers")[0], `
image: example.com/1.33/upgrader:v1.33.2-vendor.1
command: [/upgrade]
args: ["--note", "{version} and \"quotes\" stay"]
securityContext: {privileged: true}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts: [{name: host-root, mountPath: /host}]
env:
- {name: CAPSTAN_VERSION, value: %s}
- {name: CAPSTAN_FROM_VERSION, value: v1.33.1}
- {name: CAPSTAN_NODE, value: %s}
- {name: CAPSTAN_ROLE, value: control-plane}
- {name: CAPSTAN_FIRST, value: "true"}
- {name: CAPSTAN_OPERATION, value: upgrade}
- {name: MIRROR, value: near}`, version, node)
	deadline := job.Int("spec.activeDeadlineSeconds")
	// It ends with its claim, whose clock starts a moment before the Job is made.
	j.expect(deadline >= 29*60 && deadline <= 30*60, "the Job's deadline is %d s, want what is left of 30m", deadline)

	j.kubelets.Script("", rig.PodScript{})
	j.awaitUpgraded(version)
	j.expectPods("c-cp-0 true")
	j.awaitJobs()
}

func TestJobThatRunsCostsNoReadOfTheMachines(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: jobVariable})
	j.kubelets.Script("", rig.PodScript{Hold: true})
	j.c.SetVersion("v1.34.0")
	j.AwaitStatus(j.c.Object(), "in-progress", "running Job")

	j.Await("the Job is looked at three times in a row with the kubeconfig as the only other read", func() bool {
		calls := rig.Filter(j.Capstan.Requests(), func(r rig.Request) bool { return r.Verb != "watch" })
		return rig.Every(calls[len(calls)-3:], func(r rig.Request) bool { return rig.Mentions(r.RequestURI, "/secrets/c-kubeconfig") })
	})
	j.kubelets.Script("", rig.PodScript{})
	j.awaitUpgraded("v1.34.0")
}

func TestJobFirstIsOneNodeAcrossRetriesAndRestarts(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 3, Variable: jobVariable})
	j.kubelets.Script("", rig.PodScript{Idle: true, ExitCode: 3})
	j.c.SetVersion("v1.34.0")
	failed := j.kubelets.AwaitPod(1).Owner(rig.Job)
	j.AwaitStatus(j.c.Object(), "failed", "c-cp-0", "capstan-system/"+failed, "BackoffLimitExceeded", "exit code 3")
	j.AwaitEvent("InPlaceUpgradeFailed", "c-cp-0", failed)
	j.expect(j.Node("c-cp-0").Bool("spec.unschedulable"), "the failed node is not cordoned")

	j.Capstan.Kill()
	j.Capstan.Start()
	j.expectStandstill()
	j.expectPods("c-cp-0 true")

	// The retry ends while Capstan is down, and so does the next Machine's pod, badly.
	j.kubelets.Script("", rig.PodScript{Hold: true})
	j.c.Annotate(rig.Retry, "1")
	endWhileDown := func(count int, script rig.PodScript) string {
		pod := j.kubelets.AwaitPod(count)
		j.Capstan.Kill()
		j.kubelets.Script(j.kubelets.MachineOf(pod), script)
		j.Await("the pod has ended", func() bool {
			return slices.Contains([]string{"Succeeded", "Failed"}, j.CachedObject(rig.Pod, pod.Name()).Str("status.phase"))
		})
		j.Capstan.Start()
		return pod.Owner(rig.Job)
	}
	endWhileDown(2, rig.PodScript{})
	failedToo := endWhileDown(3, rig.PodScript{Idle: true, ExitCode: 1})
	j.AwaitStatus(j.c.Object(), "failed", "c-cp-1", failedToo)

	j.kubelets.Script("", rig.PodScript{})
	j.kubelets.Script("c-cp-1", rig.PodScript{})
	j.c.Annotate(rig.Retry, "2")
	j.awaitUpgraded("v1.34.0")
	j.expectPods("c-cp-0 true", "c-cp-0 true", "c-cp-1 false", "c-cp-1 false", "c-cp-2 false")
	j.awaitJobs(failed, failedToo)
}

func TestJobImageThatCannotBePulledFailsTheMachine(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: "upgrade: {inPlace: {job: {image: example.com/misspelt}}}"})
	j.kubelets.Script("", rig.PodScript{NoImage: true})
	j.c.SetVersion("v1.34.0")
	pod := j.kubelets.AwaitPod(1)
	j.AwaitStatus(j.c.Object(), "failed", "c-cp-0", pod.Owner(rig.Job), "cannot pull its image", "manifest unknown")

	// When the image appears, nothing is there to run it.
	j.Await("the pod is gone", func() bool { return j.CachedObject(rig.Pod, pod.Name()) == nil })
	j.kubelets.Script("", rig.PodScript{})
	rig.Holds(t, aWhile, "no other pod comes", func() bool { return len(j.kubelets.Pods()) == 1 })
	j.expectKubelets(j.c.Machines(), "v1.33.1")

	j.c.SetVariable(jobVariable, "")
	j.c.Annotate(rig.Retry, "1")
	j.awaitUpgraded("v1.34.0")
	image := j.kubelets.AwaitPod(2).Items("spec.containers")[0].Str("image")
	j.expect(image == "example.com/upgrader:v1.34.0", "the retry ran %s", image)
	j.awaitJobs(pod.Owner(rig.Job))
}

// This one takes the two minutes that such a Job is given.
func TestJobThatRunsOnIsLeftToCleanUpAfterItself(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: jobVariable})
	j.kubelets.Script("", rig.PodScript{Linger: true})
	j.c.SetVersion("v1.34.0")
	pod := j.kubelets.AwaitPod(1)
	j.awaitUpgraded("v1.34.0")
	j.expect(!j.CachedObject(rig.Pod, pod.Name()).Deleting(), "the running pod was deleted")
	j.awaitJobs(pod.Owner(rig.Job))

	j.kubelets.Script("", rig.PodScript{})
	j.awaitJobs()
}

func TestJobWithoutAPodIsToldOfAndNotMadeAgain(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{ControlPlane: 1, Variable: jobVariable})
	node := j.NodeName("c-cp-0")
	deny(j.Workload, rig.Pod, "object.spec.?nodeName.orValue('') == '"+node+"'", func() error {
		probe, err := j.Workload.Create(rig.Parse(`{apiVersion: v1, kind: Pod, metadata: {generateName: probe-},
			spec: {nodeName: %s, terminationGracePeriodSeconds: 0, containers: [{name: probe, image: probe}]}}`, node))
		if err == nil {
			j.Workload.Delete(probe)
		}
		return err
	})

	j.c.SetVersion("v1.34.0")
	j.AwaitStatus(j.c.Object(), "in-progress", "c-cp-0", "has no pod yet")
	job := j.kubelets.Jobs()[0]
	j.Workload.Delete(job)
	j.AwaitStatus(j.c.Object(), "failed", job.Name()+" was deleted")
	j.awaitJobs()
}

func TestJobSettingsAreCheckedByTheSchema(t *testing.T) {
	j := newJobTest(t, rig.ClusterSpec{Variable: jobVariable})
	for inPlace, says := range map[string]string{"{snap: {}, job: {image: example.com/upgrader}}": "not both", "{job: {args: [x]}}": "image"} {
		err := j.API.Patch(j.c.Object(), rig.Parse("spec: {topology: {variables: [{name: clusterConfig, value: {upgrade: {inPlace: %s}}}]}}", inPlace))
		j.expect(rig.Mentions(fmt.Sprint(err), "denied", says), "%s gave: %v", inPlace, err)
	}
}
