package e2e

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"capstan.test/e2e/rig"
)

// What the upgrade tests share. Clusters start at v1.33.1.

const (
	channel133 = "channel=1.33-classic/stable"
	channel134 = "channel=1.34-classic/stable"
	inPlace    = "upgrade: {inPlace: {}}"

	// How long a test watches for something that must not happen. Capstan acts on watch events, within milliseconds.
	aWhile = 3 * time.Second

	// How long Capstan waits for the provider to stop, before it calls a refresh failed.
	providerQuiet = 10 * time.Second
)

var holdRefresh = rig.Script{Hold: true}

// upgradeTest is an Env with one settled Cluster, "c".
type upgradeTest struct {
	*rig.Env
	c *rig.Cluster
}

func newUpgradeTest(t *testing.T, spec rig.ClusterSpec) upgradeTest {
	t.Helper()
	t.Parallel()
	return newUpgradeTestWith(t, rig.Options{}, spec)
}

func newUpgradeTestWith(t *testing.T, options rig.Options, spec rig.ClusterSpec) upgradeTest {
	t.Helper()
	e := rig.New(t, options)
	return upgradeTest{e, e.CreateCluster(spec)}
}

func classless(controlPlane int, workers ...int) rig.ClusterSpec {
	return rig.ClusterSpec{ControlPlane: controlPlane, Workers: workers, Classless: true}
}

func (u upgradeTest) machine(name string) rig.Object { return u.Get(rig.Machine, name) }
func (u upgradeTest) workers() []string              { return rig.Names(u.c.Workers()) }

func (u upgradeTest) expect(holds bool, format string, args ...any) {
	u.T.Helper()
	if !holds {
		u.T.Errorf(format, args...)
	}
}

// expectRefreshed checks which Machines were refreshed, in order.
func (u upgradeTest) expectRefreshed(machines ...string) {
	u.T.Helper()
	u.expect(slices.Equal(u.Snap.Refreshed(), machines), "refreshed %q, want %q", u.Snap.Refreshed(), machines)
}

func (u upgradeTest) starts() int { return len(rig.Filter(u.Since(0), rig.Change.Starts)) }

// expectStandstill checks that for a while no Machine is claimed, asked or refreshed.
func (u upgradeTest) expectStandstill() {
	u.T.Helper()
	u.History()
	starts, refreshes := u.starts(), len(u.Snap.Refreshed())
	rig.Holds(u.T, aWhile, "no Machine starts", func() bool { return u.starts() == starts && len(u.Snap.Refreshed()) == refreshes })
}

// awaitDone waits until the object's request is done and every mark is gone.
func (u upgradeTest) awaitDone(object rig.Object) rig.Object {
	u.T.Helper()
	u.AwaitStatus(object, "done")
	u.AwaitNoMarks()
	return u.Get(object.Kind(), object.Name())
}

// awaitRelease waits until the object has been upgraded to the option, which tells a request's end from the last one's.
func (u upgradeTest) awaitRelease(object rig.Object, option string) {
	u.T.Helper()
	u.Await(object.Name()+" is released at "+option, func() bool {
		seen := u.Get(object.Kind(), object.Name())
		return seen.Annotation(rig.Released) == option && seen.Annotation(rig.Status) == "done" && !seen.Has(rig.UpgradeTo)
	})
	u.AwaitNoMarks()
}

func (u upgradeTest) expectKubelets(machines []rig.Object, version string) {
	u.T.Helper()
	for _, machine := range machines {
		u.expect(machine.Kubelet() == version, "%s runs %s, want %s", machine.Name(), machine.Kubelet(), version)
	}
}

// calls lists Capstan's requests but for watches, which it renews whether or not anything happens.
func (u upgradeTest) calls() []rig.Request {
	return rig.Filter(append(u.Capstan.Requests(), u.WorkloadRequests()...), func(r rig.Request) bool { return r.Verb != "watch" })
}

func (u upgradeTest) writes() []rig.Request { return rig.Filter(u.calls(), rig.Request.IsWrite) }

// awaitQuiet waits until Capstan has made no call for a while, and returns how many it has made.
func (u upgradeTest) awaitQuiet() (count int) {
	u.T.Helper()
	since := time.Now()
	u.Await("Capstan makes no more requests", func() bool {
		if now := len(u.calls()); now != count {
			count, since = now, time.Now()
		}
		return time.Since(since) > aWhile
	})
	return count
}

// firstChange is the place in the history of the first change that matches. There must be one.
func (u upgradeTest) firstChange(what string, matches func(rig.Change) bool) int {
	u.T.Helper()
	for _, change := range u.History() {
		if matches(change) {
			return change.New.Revision()
		}
	}
	u.T.Fatalf("it never happened that %s", what)
	return 0
}

func (u upgradeTest) askedAt(machine string) int {
	u.T.Helper()
	return u.firstChange(machine+" was asked to refresh", func(c rig.Change) bool {
		return c.New.Name() == machine && c.Gained(rig.UpgradeTo)
	})
}

// awaitClaim waits until the Machine's claim gives that reason for its wait or failure.
func (u upgradeTest) awaitClaim(machine, reason string) {
	u.T.Helper()
	u.Await(machine+" has the reason "+reason, func() bool {
		return rig.Parse(u.CachedObject(rig.Machine, machine).Annotation(rig.Claim)).Str("reason") == reason
	})
}

// paste runs in a shell the command with that word that a message offers, as a user whose context names another namespace.
func (u upgradeTest) paste(message, word string) {
	u.T.Helper()
	command := regexp.MustCompile("`((kubectl|capstan) [^`]*" + word + "[^`]*)`").FindStringSubmatch(message)
	if command == nil {
		u.T.Fatalf("no command has %q in: %s", word, message)
	}
	dir := rig.TempDir(u.T)
	rig.Must(u.T, errors.Join(os.Symlink(rig.Tool(u.T, "kubectl"), dir+"/kubectl"), os.Symlink(rig.Binary(), dir+"/capstan")))
	rig.Command(u.T, dir, []string{"KUBECONFIG=" + u.Management.Kubeconfig, "KUBECACHEDIR=" + dir, "PATH=" + dir}, "sh", "-c", command[1]).OK(u.T)
}

func (u upgradeTest) awaitUpgradesMetric(state string, count int) {
	u.T.Helper()
	sample := fmt.Sprintf("capstan_upgrades{state=%q} %d\n", state, count)
	u.Await("the metrics have "+sample, func() bool { return strings.Contains(faultMetrics(u.T, u.Capstan), sample) })
}

// deny has the API server refuse to write objects of a kind for which the CEL expression holds, as the probe then finds.
func deny(s rig.Scope, kind rig.Kind, expression string, probe func() error) (allow func()) {
	s.T.Helper()
	policy := rig.Parse(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: %s}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [%q], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [%ss]}]},
		validations: [{expression: %q}]}}`, s.Namespace, kind.Group, strings.ToLower(kind.Kind), "!("+expression+")")
	rig.Must(s.T, s.API.Apply(policy))
	s.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: %s},
		spec: {policyName: %[1]s, validationActions: [Deny]}}`, s.Namespace)
	s.Await("the policy is in force", func() bool { return strings.Contains(fmt.Sprint(probe()), "denied") })
	return func() { s.Delete(policy) }
}

func hookHolds(response rig.Object) bool {
	return response.Str("status") == "Success" && response.Int("retryAfterSeconds") > 0
}

func hookPasses(response rig.Object) bool {
	return response.Str("status") == "Success" && response.Int("retryAfterSeconds") == 0
}
