// Demo starts a management cluster on loopback and shows Capstan at work in it.
package main

import (
	"flag"
	"fmt"
	"os"

	"capstan.test/e2e/rig"
	"capstan.test/e2e/story"
)

func main() {
	keep := flag.Bool("keep", false, "keep everything running afterwards, until interrupted")
	flag.Parse()
	rig.Main(func(t rig.T) int {
		fmt.Printf("Starting etcd, two kube-apiservers, Cluster API %s and CAAPH %s on loopback.\n",
			rig.CAPI114.Core.Version(t), rig.CAPI114.CAAPH.Version(t))
		fmt.Println("They are real. Machines, their providers and snapd are played by stand-ins.")
		rig.Shared().InstallRolloutPolicies()
		e := rig.New(t, rig.Options{Namespace: "demo", Unconfined: true})

		story.Topology(e, os.Stdout)
		story.Annotation(e, os.Stdout)
		story.Fleet(e.Neighbour(rig.Options{Namespace: "fleet", OwnReleases: true}), os.Stdout)
		fmt.Printf("Capstan's resident memory: %.1f MB now, %.1f MB at its peak.\n",
			megabytes(e.Capstan.MemoryKB(t, "VmRSS")), megabytes(e.Capstan.MemoryKB(t, "VmHWM")))

		if *keep {
			explore(e)
		}
		return 0
	})
}

func megabytes(kibibytes int) float64 { return float64(kibibytes) * 1024 / 1e6 }

func explore(e *rig.Env) {
	fmt.Printf(`
Everything stays up until you press Ctrl-C. In another terminal:

   export KUBECONFIG=%s
   %s status --watch
   kubectl annotate --overwrite cluster edge %s=channel=1.35-classic/stable

The workload clusters' kubeconfig is %s
Capstan's log is %s
`, e.Kubeconfig, rig.Binary(), rig.UpgradeTo, e.WorkloadServer.Kubeconfig, e.Capstan.LogPath)
	select {}
}
