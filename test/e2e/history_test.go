package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"capstan.test/e2e/rig"
)

const historyMap = "c-capstan-history"

func isHistoryWrite(r rig.Request) bool {
	return r.IsWrite() && (strings.Contains(r.RequestURI, "/configmaps/"+historyMap) || strings.Contains(r.RequestURI, "/configmaps?"))
}

// meter counts the requests from now on, but for the one write of the history that may follow, up to 30 seconds after
// a Machine has started or ended.
func meter(requests func() []rig.Request) func() int {
	before := requests()
	return func() int {
		now := requests()
		late := len(rig.Filter(now, isHistoryWrite)) - len(rig.Filter(before, isHistoryWrite))
		return len(now) - len(before) - min(late, 1)
	}
}

// awaitHistory waits for exactly these entries, each as "KIND NAME FROM>TO RESULT RETRIES", in any order.
func (u upgradeTest) awaitHistory(want ...string) (items []rig.Object) {
	u.T.Helper()
	slices.Sort(want)
	var got []string
	u.Await(fmt.Sprintf("the history is %q", want), func() bool {
		var now []string
		items = rig.Parse(u.CLI("history", "c", "-o", "json").Stdout).Items("items")
		for _, item := range items {
			now = append(now, fmt.Sprintf("%s %s %s>%s %s %d",
				item.Str("kind"), item.Str("name"), item.Str("from"), item.Str("to"), item.Str("result"), item.Int("retries")))
		}
		if slices.Sort(now); !slices.Equal(now, got) {
			got = now
			u.T.Logf("the history is %q", got)
		}
		return slices.Equal(got, want)
	})
	return items
}

func TestHistoryTellsWhatHappenedAndGoesWithItsCluster(t *testing.T) {
	e := addonEnv(t, rig.Options{})
	rig.Tool(t, "kube-controller-manager")
	cli := newCLIUser(e)

	// A user's ConfigMap has the name at first. The addon is installed all the same, and recorded once that is gone.
	e.ApplyConfigMap(historyMap, map[string]string{"mine": "yes"})
	users := e.Get(rig.ConfigMap, historyMap)
	e.ApplyConfigMap("addons", addonEntries{"cni": e.Entry("app", "1.0.0")})
	u := upgradeTest{e, e.CreateCluster(rig.ClusterSpec{ControlPlane: 2, Workers: []int{1}, Variable: addonVariable("addons") + "\n" + inPlace})}
	awaitAddon(e, "cni", "1.0.0")
	e.AwaitEvent("HistoryNotKept", historyMap, "rename or delete it")
	expectInOrder(t, cli.run(1, "history", "c"), historyMap, "is not this Cluster's history")
	u.expect(e.Get(rig.ConfigMap, historyMap).Revision() == users.Revision(), "the user's ConfigMap was changed")
	e.Delete(users)
	entries := []string{"addon cni >1.0.0 done 0"}
	u.awaitHistory(entries...)

	u.Snap.Script("c-cp-1", rig.Script{Fail: true})
	u.c.SetVersion("v1.34.0")
	u.awaitHistory(entries[0], "upgrade c v1.33.1>v1.34.0 failed 0")
	u.Snap.Release("c-cp-1")
	u.CLI("retry", "c").OK(t)
	entries = append(entries, "upgrade c v1.33.1>v1.34.0 done 1")
	machines := u.awaitHistory(entries...)[1].Items("machines")
	u.expect(len(machines) == 3, "the Machines are %s", rig.JSON(machines))
	for _, machine := range machines {
		timed := machine.Str("started") != "" && machine.Str("finished") > machine.Str("started")
		u.expect(machine.Str("result") == "done" && (timed || !strings.Contains(machine.Str("name"), "-cp-")), "a Machine is %s", rig.JSON(machine))
	}

	// A damaged index is made again, and a restart over a settled Cluster does not even read the ConfigMap.
	index := e.Get(rig.ConfigMap, historyMap).Annotation("capstan/history")
	e.Annotate(e.Get(rig.ConfigMap, historyMap), "capstan/history", "{")
	e.Await("the index is as it was", func() bool { return e.Get(rig.ConfigMap, historyMap).Annotation("capstan/history") == index })
	e.Capstan.Kill()
	before := len(e.Capstan.Requests())
	e.Capstan.Start()
	e.Await("Capstan is watching again", func() bool { return strings.Count(e.Capstan.Log(), "watching the management cluster") == 2 })
	addonAwaitQuiet(e)
	ofHistory := func() []rig.Request {
		return rig.Filter(e.Capstan.Requests()[before:], func(r rig.Request) bool { return strings.Contains(r.RequestURI, historyMap) })
	}
	u.expect(ofHistory() == nil, "a restart cost %v", ofHistory())

	e.ApplyConfigMap("addons", addonEntries{"cni": e.Entry("app", "1.1.0")})
	entries = append(entries, "addon cni 1.0.0>1.1.0 done 0")
	u.awaitHistory(entries...)
	u.expect(len(ofHistory()) <= 2 && rig.Every(ofHistory(), rig.Request.IsWrite), "an addon's change cost %v", ofHistory())
	e.ApplyConfigMap("addons", addonEntries{"cni": e.Entry("app", "1.1.0") + "Enabled: false"})
	u.awaitHistory(append(entries, "addon cni 1.1.0> done 0")...)

	expectInOrder(t, cli.run(0, "history", "c"), "STARTED KIND NAME FROM TO RESULT TOOK RETRIES REASON", "addon cni - 1.0.0 done",
		"upgrade c v1.33.1 v1.34.0 done", "1 SnapFailed", "machine c-cp-0 done", "machine c-cp-1 done", "addon cni 1.1.0 removed done")
	expectInOrder(t, cli.run(0, "history", "-A", "-l", rig.ClusterLabel+"=c"), "NAMESPACE CLUSTER STARTED", e.Namespace+" c ")
	u.expect(len(cli.json(0, "history", "-l", "ring=none").Items("items")) == 0, "the selector is ignored")
	expectInOrder(t, cli.run(1, "history", "other"), "there is no Cluster other")
	cli.expectNoWrite()

	e.Delete(u.c.Object())
	e.Await("the history goes with the Cluster", func() bool { return e.Get(rig.ConfigMap, historyMap) == nil })
}
