package e2e

import (
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// expectCompletion has the shell complete the last of the words. A line that ends in a space completes an empty one.
func (u cliUser) expectCompletion(line, want string) {
	u.T.Helper()
	const complete = `source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _capstan; echo "${COMPREPLY[*]}"`
	argv := append([]string{"bash", "-c", complete, rig.Repository("completion/capstan.bash"), rig.Binary()}, strings.Split(line, " ")...)
	if got := strings.TrimSpace(rig.Command(u.T, "/", u.environ(), argv...).OK(u.T)); got != want {
		u.T.Errorf("capstan %s completes to %q, want %q", line, got, want)
	}
}

func TestCLIHoldsResumesAndApproves(t *testing.T) {
	u := newUpgradeTest(t, rig.ClusterSpec{ControlPlane: 1, Classless: true,
		Variable: "upgrade: {checks: [{name: go, when: [beforeUpgrade], approval: {}}]}"})
	cli := newCLIUser(u.Env)
	expectInOrder(t, cli.run(1, "approve", "c"), "no approval is awaited now")
	expectInOrder(t, cli.run(0, "hold", "c", "Ceph", "is rebalancing"), "set capstan/hold=Ceph is rebalancing")
	expectInOrder(t, cli.run(0, "plan", "c", "--to", channel134), "upgrade c-cp-0", "On the way", "Ceph is rebalancing", "On the way", "go")

	u.c.Annotate(rig.UpgradeTo, channel134)
	u.AwaitReason("OnHold")
	expectInOrder(t, cli.run(0, "status", "c"), "State held", "Reason OnHold", "since 2", "Hold on: Ceph is rebalancing")
	expectInOrder(t, cli.run(0, "resume", "c"), "removed capstan/hold")
	u.AwaitReason("AwaitingApproval")
	expectInOrder(t, cli.run(0, "status", "c"), "Reason AwaitingApproval", "Approval awaited: "+channel134+":go")

	for line, want := range map[string]string{
		"ho": "hold", "__": "", "hold ": "c", "hold c ": "", "plan --to v1.34.0 ": "c", "plan --to ": "", "status --wait ": "c",
		"approve c ": "go", "approve -n " + u.Namespace + " c g": "go", "status --namespace = kube-public ": "", "validate ": "",
	} {
		cli.expectCompletion(line, want)
	}

	expectInOrder(t, cli.run(0, "approve", "c"), "set capstan/approve="+channel134+":go")
	expectInOrder(t, cli.run(0, "status", "c", "--wait"), "Version v1.34.0", "State settled")
}
