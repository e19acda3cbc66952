package e2e

import (
	"slices"
	"testing"

	"capstan.test/e2e/rig"
)

// The built-in kubeadm executor, under the real kubeadm managers.

const (
	mirror          = "https://mirror.invalid/release"
	kubeadmVariable = "upgrade: {inPlace: {kubeadm: {binariesURL: '" + mirror + "'}}}"
)

func TestKubeadmBuiltInCrossesTheFeatureGate(t *testing.T) {
	t.Parallel()
	for _, row := range []struct {
		way         kubeadmWay
		from, to    string
		skipCoreDNS bool
	}{{byHandOver, "v1.35.0", "v1.36.0", true}, {byRollout, "v1.35.0", "v1.36.0", false}, {byRollout, "v1.30.3", "v1.31.4", false}} {
		t.Run(row.way.name+" to "+row.to, func(t *testing.T) {
			e := newJobEnv(t, rig.Options{OwnWorkload: true})
			j := startJobTest(e, e.UseKubeadm(rig.ClusterSpec{Name: "c", Version: row.from, ControlPlane: 3, Variable: kubeadmVariable, RenewedAt: row.to,
				Edit: func(o rig.Object) {
					if o.Str("kind") == rig.ClusterClass.Kind {
						o.Set("spec.controlPlane.metadata.annotations", map[bool]rig.Object{
							false: {"example.com/note": ""}, true: {"controlplane.cluster.x-k8s.io/skip-coredns": ""}}[row.skipCoreDNS])
					}
				}}, row.way.maxSurge))
			expectGate := func(version string) {
				t.Helper()
				for _, config := range j.List(rig.KubeadmConfig) {
					has := config.Bool("spec.clusterConfiguration.featureGates.ControlPlaneKubeletLocalMode")
					j.expect(has == (version == "v1.31.4" || version == "v1.35.0"), "at %s, %s has the feature gate: %v", version, config.Name(), has)
				}
			}
			expectGate(row.from)

			j.c.SetVersion(row.to)
			j.awaitUpgraded(row.to)
			j.expectWay(row.way)
			expectGate(row.to)
			j.expectSteps(controlPlaneStep(3, row.from+" "+row.to))
			for _, pod := range j.kubelets.Pods() {
				args := rig.Args(pod)
				j.expect(pod.Items("spec.containers")[0].Str("image") == rig.NodeImage && slices.Contains(args, "--binaries-url="+mirror) &&
					slices.Contains(args, "--skip-coredns") == row.skipCoreDNS, "the pod was %s", rig.JSON(pod.At("spec.containers")))
			}
			j.Await("every Machine shows its renewed certificate", func() bool {
				return rig.Every(j.Cached(rig.Machine), func(m rig.Object) bool { return m.Str("status.certificatesExpiryDate") == rig.RenewedExpiry })
			})
			j.expectKept()
		})
	}
}

// Git raises the workers' version first, which is the harder order.
func TestKubeadmClusterWithoutAClass(t *testing.T) {
	j := byRollout.start(t, rig.ClusterSpec{Classless: true, ControlPlane: 3, Workers: []int{2}, Variable: kubeadmVariable, Edit: func(o rig.Object) {
		if o.Str("kind") == rig.MachineDeployment.Kind {
			o.Set("spec.rollout.strategy", rig.Parse(noSurge))
		}
	}})
	j.Patch(j.c.Deployments()[0], "spec: {template: {spec: {version: v1.34.0}}}")
	j.Await("Cluster API says why a worker waits", func() bool {
		return slices.ContainsFunc(j.Cached(rig.Machine), func(m rig.Object) bool {
			return rig.Mentions(m.Condition("Updating").Str("message"), "the gate is shut")
		})
	})
	j.expectUntouched()

	j.Patch(j.c.ControlPlane(), "spec: {version: v1.34.0}")
	inGit := func() (owned []any) {
		for _, object := range []rig.Object{j.c.Object(), j.c.ControlPlane(), j.c.Deployments()[0]} {
			owned = append(owned, object.Int("metadata.generation"), object.At("spec"), object.Annotation(rig.Config))
		}
		return owned
	}
	committed := rig.JSON(inGit())
	j.awaitUpgraded("v1.34.0")
	j.expectWay(byRollout)
	j.expectSteps(controlPlaneStep(3, "v1.33.1 v1.34.0"), workerStep(2, "v1.33.1 v1.34.0"))
	j.awaitCondition(j.c, nodesUpToDate, "True", "")
	j.expect(rig.JSON(inGit()) == committed, "what Git owns went from\n%s\nto\n%s", committed, rig.JSON(inGit()))
}
