package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// Beside Canonical Kubernetes' own group orchestrators. Every Capstan sees the provider's label, so only these
// tests run while it is set: the parent is not parallel.
func TestBesideTheProvider(t *testing.T) {
	unnoticed := newUpgradeTestWith(t, rig.Options{Provider: true}, classless(1, 1))
	unnoticed.upgradeWithoutNoticingTheProvider()

	rig.Shared().LabelProvider(t)
	for name, test := range map[string]func(upgradeTest){
		"its standing order is a real hazard":        standingOrderReverts,
		"an old standing order is deleted first":     oldStandingOrderIsDeleted,
		"its own key on a group is left to it":       groupKeyIsTheProviders,
		"a Cluster request waits for it":             clusterRequestWaitsForTheProvider,
		"Capstan's key on a group remains Capstan's": gitKeyOnAGroupIsGated,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newUpgradeTestWith(t, rig.Options{Provider: true}, classless(3, 1)))
		})
	}
	releaseLeftBehindIsRemoved(unnoticed)
}

func (u upgradeTest) upgradeByProvider(group rig.Object, option string) {
	u.T.Helper()
	u.Annotate(group, rig.UpgradeTo, option)
	u.awaitRelease(group, option)
}

// Without the provider's label Capstan writes a release on each group, as earlier builds did beside clusterctl's label.
func (u upgradeTest) upgradeWithoutNoticingTheProvider() {
	u.c.Annotate(rig.UpgradeTo, channel133)
	for _, object := range append(u.c.Deployments(), u.c.ControlPlane(), u.c.Object()) {
		u.awaitRelease(object, channel133)
	}
}

func releaseLeftBehindIsRemoved(u upgradeTest) {
	deployment, before := u.c.Deployments()[0], u.Snap.Refreshed()
	u.Await("no group has a standing order", func() bool {
		return !u.c.ControlPlane().Has(rig.Released) && !u.c.Deployments()[0].Has(rig.Released)
	})
	u.expectStandstill() // Meanwhile the provider, whose view lags, comes to see that too.
	u.Patch(deployment, "spec: {replicas: 2}")
	u.c.AwaitSettled("v1.33.1")
	u.expectStandstill()
	u.expectRefreshed(before...)
	u.expect(u.c.Object().Annotation(rig.Released) == channel133, "the Cluster lost its release, on which no provider acts")
}

func standingOrderReverts(u upgradeTest) {
	u.Waive(rig.NoDowngrade, rig.WorkersWait)
	u.upgradeByProvider(u.c.Deployments()[0], channel133)

	u.Annotate(u.c.Workers()[0], rig.UpgradeTo, channel134)
	u.Await("the provider reverts the Machine", func() bool { return u.Violations()[rig.NoDowngrade] != nil })
}

func oldStandingOrderIsDeleted(u upgradeTest) {
	groups := append(u.c.Deployments(), u.c.ControlPlane())
	for _, group := range groups {
		u.upgradeByProvider(group, channel133)
	}
	before := u.Snap.Refreshed()

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.awaitRelease(u.c.Object(), channel134)
	u.expectStandstill()
	u.expectRefreshed(slices.Concat(before, rig.Names(u.c.Machines()))...)
	u.expectKubelets(u.c.Machines(), "v1.34.0")
	for _, group := range groups {
		seen := u.AwaitStatus(group, "done")
		u.expect(!seen.Has(rig.Released) && !seen.Has(rig.UpgradeTo), "%s has a standing order", seen.Name())
	}
}

func groupKeyIsTheProviders(u upgradeTest) {
	u.upgradeByProvider(u.c.ControlPlane(), channel134)
	// Unlike Capstan, the provider is done before Cluster API has copied the last kubelet's version.
	u.Await("the control plane runs v1.34.0", func() bool {
		return rig.Every(u.c.ControlPlaneMachines(), func(m rig.Object) bool { return m.Kubelet() == "v1.34.0" })
	})
	u.expect(len(u.Snap.Refreshed()) == 3, "refreshed %q", u.Snap.Refreshed())
	u.expect(!slices.ContainsFunc(u.History(rig.Machine), func(c rig.Change) bool { return c.New.Has(rig.Claim) }), "Capstan claimed a Machine")
}

func clusterRequestWaitsForTheProvider(u upgradeTest) {
	u.Snap.Script("", holdRefresh)
	u.Annotate(u.c.ControlPlane(), rig.UpgradeTo, channel133)
	u.Await("the provider has begun", func() bool { return len(u.Snap.Refreshed()) == 1 })

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "in-progress", "provider")
	u.expectStandstill()

	u.Snap.Release("")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectStandstill()
	u.expectKubelets(u.c.Machines(), "v1.34.0")
	u.expect(len(u.Snap.Refreshed()) == 3+4, "refreshed %q", u.Snap.Refreshed())
}

func gitKeyOnAGroupIsGated(u upgradeTest) {
	deployment := u.c.Deployments()[0]
	u.Annotate(deployment, rig.GitUpgradeTo, channel134)
	u.AwaitStatus(deployment, "in-progress", "c-cp-0")
	u.expectStandstill()

	u.Annotate(u.c.ControlPlane(), rig.UpgradeTo, channel134)
	done := u.awaitDone(deployment)
	u.expectKubelets(u.c.Machines(), "v1.34.0")
	u.expect(!done.Has(rig.Released), "Capstan left a standing order")
}

// The provider retries a failed refresh at once, from a cache that may not show yet that the request is withdrawn.
func TestProviderThatRetriesKeepsTheMachineUnderWay(t *testing.T) {
	u := newUpgradeTest(t, classless(2))
	u.Snap.Script("c-cp-0", rig.Script{Fail: true, Hasty: true, HoldRetry: true})
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.Await("the provider has begun again", func() bool { return len(u.Snap.Refreshed()) == 2 })
	u.awaitClaim("c-cp-0", "SnapStopping")
	rig.Holds(t, providerQuiet+aWhile, "the Machine counts as under way", func() bool {
		cluster := u.CachedObject(rig.ClusterKind, "c")
		return cluster.Annotation(rig.Status) == "in-progress" && cluster.Has(rig.BlockMove)
	})

	u.Snap.Script("c-cp-0", rig.Script{Fail: true, Hasty: true})
	failed := u.AwaitStatus(u.c.Object(), "failed", "c-cp-0", rig.SnapError, "capstan retry c -n "+u.Namespace)
	u.AwaitReason("SnapFailed", "c-cp-0", rig.SnapError)
	u.expect(!u.machine("c-cp-0").Has(rig.UpgradeTo), "the failed Machine still has a request")
	u.expectRefreshed("c-cp-0", "c-cp-0")

	// Where k8sd has nothing to install, as on a node that runs the channel already, the provider never ends by itself.
	u.Snap.Release("c-cp-0")
	u.SetNode("c-cp-1", true, "v1.34.0")
	u.Snap.Script("c-cp-1", rig.Script{NothingNew: true})
	u.paste(failed.Annotation(rig.Message), "retry")
	u.awaitRelease(u.c.Object(), channel134)
	u.expectRefreshed("c-cp-0", "c-cp-0", "c-cp-0")
	idle := u.machine("c-cp-1")
	u.expect(!idle.Has(rig.ChangeID) && idle.Annotation(rig.Status) != "in-progress", "c-cp-1 is left with %v", idle.At("metadata.annotations"))
}
