package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

// examples/kubeadm-upgrader/upgrade.sh, on a temporary root where every program only records its call.

// recordingProgram logs "NAME VERSION: ARGS", and fails if that line is $FAIL_AT. Like kubeadm from 1.35, it cannot
// upgrade without a kubelet on its PATH.
const recordingProgram = `#!/bin/sh
call="${0##*/} VERSION: $*"
echo "$call" >>"$CALLS"
[ "$1" != version ] || echo VERSION
[ "$1" != upgrade ] || command -v kubelet >/dev/null || exit 1
[ "$call" != "$FAIL_AT" ]
`

// In place of chroot: it looks for the program under the root, and nowhere else, and moves the PATH there too.
const pretendedChroot = `#!/bin/sh
root=$1 program=$2 moved= IFS=:
shift 2
for dir in $PATH; do moved=$moved$root$dir:; done
PATH=${moved%:} exec "$root/usr/bin/${program#/usr/bin/}" "$@"
`

type fakeNode struct {
	t   *testing.T
	dir string
}

func newFakeNode(t *testing.T) fakeNode {
	n := fakeNode{t, t.TempDir()}
	write := func(path, text string) { rig.Must(t, os.Chmod(rig.WriteFile(t, n.dir, path, text), 0o700)) }
	for _, name := range []string{"kubeadm", "kubelet", "kubectl"} {
		write("host/usr/bin/"+name, strings.ReplaceAll(recordingProgram, "VERSION", "v1.33.1"))
		write("image/"+name, strings.ReplaceAll(recordingProgram, "VERSION", "v1.34.0"))
	}
	write("host/usr/bin/systemctl", strings.Replace(recordingProgram, "VERSION", `with kubelet $(CALLS=/dev/null "${0%/*}/kubelet" version)`, 1))
	write("tools/chroot", pretendedChroot)
	write("tools/sync", "#!/bin/sh\n")
	for _, name := range []string{"install", "mv"} {
		path, err := exec.LookPath(name)
		rig.Must(t, err)
		rig.Must(t, os.Symlink(path, filepath.Join(n.dir, "tools", name)))
	}
	return n
}

// upgrade runs the script, whose PATH starts as the tools above alone. It returns the calls, and what it said if it failed.
func (n fakeNode) upgrade(environ []string, args ...string) (calls []string, failure string) {
	log := rig.WriteFile(n.t, n.dir, "calls", "")
	cmd := exec.Command(rig.Repository("examples/kubeadm-upgrader/upgrade.sh"), args...)
	cmd.Env = append([]string{"PATH=" + n.dir + "/tools", "HOST_ROOT=" + n.dir + "/host", "PAYLOAD_DIR=" + n.dir + "/image",
		"CALLS=" + log, "CAPSTAN_VERSION=v1.34.0", "CAPSTAN_FIRST=false"}, environ...)
	if said, err := cmd.CombinedOutput(); err != nil {
		failure = string(said) + err.Error()
	}
	text, err := os.ReadFile(log)
	rig.Must(n.t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n"), failure
}

func (n fakeNode) expectUpgraded(want ...string) {
	n.t.Helper()
	files, err := os.ReadDir(filepath.Join(n.dir, "host/usr/bin"))
	rig.Must(n.t, err)
	var got []string
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(n.dir, "host/usr/bin", file.Name()))
		rig.Must(n.t, err)
		if strings.Contains(string(text), "v1.34.0") {
			got = append(got, file.Name())
		}
	}
	if !slices.Equal(got, want) {
		n.t.Errorf("the node has new files %q, want %q", got, want)
	}
}

func upgraderCalls(upgrade string) []string {
	return []string{"kubeadm v1.34.0: version --output=short", "kubeadm v1.34.0: upgrade " + upgrade,
		"systemctl with kubelet v1.34.0: daemon-reload", "systemctl with kubelet v1.34.0: restart kubelet"}
}

func TestUpgraderFollowsKubeadmsOrderAndCanBeRepeated(t *testing.T) {
	for first, upgrade := range map[string]string{"true": "apply v1.34.0 --yes", "false": "node"} {
		n := newFakeNode(t)
		for range 2 {
			calls, failure := n.upgrade([]string{"CAPSTAN_FIRST=" + first}, "--patches=/etc/patches")
			if want := upgraderCalls(upgrade + " --patches=/etc/patches"); failure != "" || !slices.Equal(calls, want) {
				t.Errorf("it called %q, want %q\n%s", calls, want, failure)
			}
			n.expectUpgraded("kubeadm", "kubectl", "kubelet")
		}
	}
}

func TestUpgraderStopsAtAFailureAndResumes(t *testing.T) {
	all := upgraderCalls("node")
	whole := []string{"kubeadm", "kubectl", "kubelet"}
	for at, upgraded := range [][]string{nil, {"kubeadm"}, whole, whole} {
		n := newFakeNode(t)
		if calls, failure := n.upgrade([]string{"FAIL_AT=" + all[at]}); failure == "" || !slices.Equal(calls, all[:at+1]) {
			t.Errorf("when %q fails, it calls %q and says %q", all[at], calls, failure)
		}
		n.expectUpgraded(upgraded...)
		if calls, failure := n.upgrade(nil); failure != "" || !slices.Equal(calls, all) {
			t.Errorf("after %q failed, a retry calls %q\n%s", all[at], calls, failure)
		}
	}
}

func TestUpgraderRefusesBeforeItChangesAnything(t *testing.T) {
	for variable, reason := range map[string]string{
		"CAPSTAN_VERSION=v1.35.0": "holds v1.34.0, not v1.35.0",
		"BIN_DIR=/opt/bin":        "no /opt/bin/kubelet",
		"CAPSTAN_VERSION=":        "CAPSTAN_VERSION",
		"CAPSTAN_FIRST=":          "CAPSTAN_FIRST",
	} {
		n := newFakeNode(t)
		if calls, failure := n.upgrade([]string{variable}); !strings.Contains(failure, reason) || len(calls) > 1 {
			t.Errorf("with %s it calls %q and says %q", variable, calls, failure)
		}
		n.expectUpgraded()
	}
}

// kubeadmAccepts has the real kubeadm parse a command line. --help comes before the flags, so that none can take it
// for a value, and kubeadm then does nothing but print.
func kubeadmAccepts(t *testing.T, line string) bool {
	command, flags, _ := strings.Cut(line, " -")
	if flags != "" {
		flags = "-" + flags
	}
	help, err := exec.Command(rig.Tool(t, "kubeadm"), strings.Fields(command+" --help "+flags)...).CombinedOutput()
	return err == nil && strings.Contains(string(help), "Usage:\n  kubeadm "+strings.TrimSuffix(command, " v1.34.0")+" [")
}

func TestUpgraderFlagsAreKubeadms(t *testing.T) {
	for _, first := range []string{"true", "false"} {
		calls, failure := newFakeNode(t).upgrade([]string{"CAPSTAN_FIRST=" + first}, "--patches=/etc/patches", "--skip-phases=addon")
		if failure != "" {
			t.Fatal(failure)
		}
		for _, call := range calls[:2] {
			if line, is := strings.CutPrefix(call, "kubeadm v1.34.0: "); !is || !kubeadmAccepts(t, line) {
				t.Errorf("kubeadm does not accept %q", call)
			}
		}
	}
	for _, wrong := range []string{"upgrade node --yes", "upgrade nodes"} {
		if kubeadmAccepts(t, wrong) {
			t.Errorf("the check lets %q through", wrong)
		}
	}
}
