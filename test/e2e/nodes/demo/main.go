// Demo boots a kubeadm cluster on this machine, and shows Capstan upgrade it in place.
package main

import (
	"flag"
	"fmt"
	"os"

	"capstan.test/e2e/nodes"
	"capstan.test/e2e/nodes/lab"
	"capstan.test/e2e/rig"
)

func main() {
	keep := flag.Bool("keep", false, "keep everything running afterwards, until interrupted")
	flag.Parse()
	nodes.Main(func(t rig.T) int {
		fmt.Printf("Starting a management cluster with Cluster API %s, its kubeadm providers, CAAPH %s and Capstan.\n",
			rig.CAPI114.Core.Version(t), rig.CAPI114.CAAPH.Version(t))
		c := nodes.Story(t, "demo", nodes.Spec{ControlPlane: 3, Workers: 2}, os.Stdout)
		if *keep {
			explore(t, c)
		}
		return 0
	})
}

func explore(t rig.T, c *nodes.Cluster) {
	fmt.Printf(`
Everything stays up until you press Ctrl-C. Both clusters are in a network of their own. In another terminal, as root:

   %[1]s %[2]s --kubeconfig %[3]s get machines
   %[1]s %[4]s status metal --kubeconfig %[3]s
   %[1]s %[2]s --kubeconfig %[5]s get pods --all-namespaces

Capstan's log is %[6]s
`, lab.Enter, rig.Tool(t, "kubectl"), c.Env.Kubeconfig, rig.Binary(), c.Kubeconfig(), c.Env.Capstan.LogPath)
	select {}
}
