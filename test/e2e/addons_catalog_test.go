package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	"capstan.test/e2e/rig"
)

const addonCatalogFile = "charts/capstan/files/catalog.yaml"

// The charts are empty ones under the real names, on loopback: this shows what CAAPH renders and hands to Helm.
func TestAddonCatalogAsShipped(t *testing.T) {
	e := addonEnv(t, rig.Options{OwnWorkload: true})
	text, err := os.ReadFile(rig.Repository(addonCatalogFile))
	rig.Must(t, err)
	catalog := rig.Parse(string(text))
	e.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: %s}", addonCatalog, rig.JSON(catalog))
	e.Apply(exampleText(t, "addons/nutanix.yaml"))

	versions := map[string]string{"nutanix-ccm": "0.4.2", "nutanix-storage-csi": "3.2.0"}
	for _, addon := range []string{"cilium", "calico", "metallb", "node-feature-discovery"} {
		versions[addon] = rig.Parse(catalog.Str(addon)).Str("ChartVersion")
	}
	charts := rig.Object{}
	for addon, version := range versions {
		e.Charts.Add(rig.Parse(catalog.Str(addon)).Str("ChartName"), version, nil)
		charts[addon] = rig.Object{"repositoryURL": e.Charts.URL}
	}
	c := e.CreateCluster(rig.ClusterSpec{
		Name:     "prod",
		Variable: fmt.Sprintf("addons: {helmChartConfig: {configMapRef: {name: prod-helm-addons-config}}, charts: %s}", rig.JSON(charts)),
		Edit: func(object rig.Object) {
			if object.Str("kind") == rig.TemplateOf(rig.InfraCluster).Kind {
				object.Set("spec.template.spec.prismCentral", rig.Parse("{address: prism.test, port: 9441, additionalTrustBundle: {kind: String, data: PEM}}"))
			}
		},
	})
	for addon, version := range versions {
		awaitAddon(e, addon, version)
	}

	system, storage := e.WorkloadServer.In(t, "kube-system"), e.WorkloadServer.In(t, "ntnx-system")
	addonExpect(t, "the CCM's values", system.HelmRelease("nutanix-ccm").Values, fmt.Sprintf(`{
		prismCentralEndPoint: prism.test, prismCentralPort: 9441, prismCentralInsecure: false,
		prismCentralAdditionalTrustBundle: %s, ignoredNodeIPs: [127.0.0.1],
		extraEnv: [{name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}, {name: KUBERNETES_SERVICE_PORT, value: "%d"}],
		createSecret: false, secretName: nutanix-ccm-credentials}`,
		base64.StdEncoding.EncodeToString([]byte("PEM")), c.Object().Int("spec.controlPlaneEndpoint.port")))
	addonExpect(t, "the CSI driver's values", storage.HelmRelease("nutanix-csi").Values, `{
		prismCentralEndPoint: prism.test, createPrismCentralSecret: false, createSecret: false, createVolumeSnapshotClass: false,
		pcSecretName: nutanix-csi-credentials, tolerations: [{operator: Exists, effect: NoSchedule}]}`)
	addonExpect(t, "the CCM's credentials", system.Get(rig.Secret, "nutanix-ccm-credentials")["data"], rig.JSON(e.Get(rig.Secret, "prod-ccm-credentials")["data"]))
	addonExpect(t, "the CSI driver's credentials", storage.Get(rig.Secret, "nutanix-csi-credentials")["data"], rig.JSON(e.Get(rig.Secret, "prod-csi-credentials")["data"]))
	addonExpect(t, "pod security", storage.Get(rig.Namespace, "ntnx-system").Label("pod-security.kubernetes.io/enforce"), "privileged")

	// A mended ConfigMap may override what the template computes; a template that fails says why.
	e.ApplyConfigMap("own-bundle", addonEntries{"nutanix-ccm": "ChartVersion: 0.4.2\nValues: {prismCentralAdditionalTrustBundle: b3du}",
		"cilium": "ValuesTemplate: 'a: {{ fail \"on purpose\" }}'"})
	c.SetVariable(fmt.Sprintf("addons: {helmChartConfig: {configMapRef: {name: own-bundle}}, charts: %s}",
		rig.JSON(rig.Object{"nutanix-ccm": charts["nutanix-ccm"], "cilium": charts["cilium"]})), "")
	e.Await("the bundle is the entry's", func() bool {
		return system.HelmRelease("nutanix-ccm").Values.Str("prismCentralAdditionalTrustBundle") == "b3du"
	})
	e.AwaitEvent("AddonFailed", "cilium", "ValueParsingFailed", "error calling fail: on purpose")
}
