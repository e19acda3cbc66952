package e2e

import (
	"encoding/base64"
	"fmt"
	"testing"

	"capstan.test/e2e/rig"
)

func TestCLIRetriesAFailedUpgrade(t *testing.T) {
	u := newUpgradeTest(t, classless(3))
	cli := newCLIUser(u.Env)
	expectInOrder(t, cli.run(0, "retry", "c"), "not changed", "nothing to retry")
	idle := cli.json(0, "retry", "c")
	expectKeys(t, idle, "annotation blockers changed message name namespace value")
	u.expect(!idle.Bool("changed") && idle.At("value") == nil, "with nothing to retry it prints %v", idle)
	expectInOrder(t, cli.run(1, "retry", "absent"), "there is no Cluster absent in the namespace "+u.Namespace)
	expectInOrder(t, cli.run(2, "retry"), "name a Cluster; see capstan retry --help")
	cli.expectNoWrite()

	u.Snap.Script("c-cp-1", rig.Script{Fail: true})
	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitStatus(u.c.Object(), "failed")
	expectInOrder(t, cli.run(0, "status", "c"), "State failed", "capstan retry c", "Reason SnapFailed, Machine/c-cp-1", "1/3")

	viewer := cliUser{u.Env, "reader-" + u.Namespace, ""}
	pair, encode := rig.Issue(viewer.name), base64.StdEncoding.EncodeToString
	viewer.kubeconfig = rig.WriteFile(t, rig.TempDir(t), "reader", rig.Kubeconfig(u.Management.URL, u.Namespace,
		fmt.Sprintf("client-certificate-data: %s, client-key-data: %s", encode([]byte(pair.Cert)), encode([]byte(pair.Key)))))
	grantDocumentedRole(u.Env, viewer.name)
	u.Await("the role is in force", func() bool { return rig.RunCLI(t, viewer.environ(), "status", "c").Code == 0 })
	expectInOrder(t, viewer.run(1, "retry", "c"), "you need patch on clusters.cluster.x-k8s.io in the namespace "+u.Namespace)

	// The cause is still there, so it fails again, and the next retry needs another value.
	first := cli.json(0, "retry", "c")
	u.expect(first.Bool("changed") && first.Str("value") == u.c.Object().Annotation("capstan/retry"), "it prints %v", first)
	u.Await("the second failure is recorded", func() bool { return rig.Mentions(u.c.Object().Annotation("capstan/request"), first.Str("value")) })

	u.Snap.Release("c-cp-1")
	expectInOrder(t, cli.run(0, "retry", "c"), "set capstan/retry=", "will try again", "the upgrade of Cluster c to "+channel134, "Machine c-cp-1")
	expectInOrder(t, cli.run(0, "status", "c", "--wait"), "State settled", "3/3")
	u.expectKubelets(u.c.Machines(), "v1.34.0")
}
