package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"capstan.test/e2e/rig"
)

// The limits of docs/addon-reference.md and docs/settings.md.
const (
	tenantEntries    = 100
	tenantListItems  = 32 // in DependsOn, Secrets and NamespaceLabels
	tenantNesting    = 64
	tenantSafeguards = 16 // windows, and checks
	tenantGroups     = 100
	tenantValuesKiB  = 32 // in each entry, which brings them all to just under 4 MiB
)

func tenantList[V any](count int, item func(i int) V) (items []V) {
	for i := range count {
		items = append(items, item(i))
	}
	return items
}

func tenantAddon(i int) string { return fmt.Sprintf("addon-%02d", i) }

// tenantAliases is a list that aliases expand to so many KiB.
func tenantAliases(anchor string, kibibytes int) string {
	return fmt.Sprintf("[&%s %s%s]", anchor, strings.Repeat("x", 1016), strings.Repeat(", *"+anchor, kibibytes-1))
}

// tenantConfigMap has all the entries that there may be. The first is as large as an entry and its values may be,
// and all others depend on it. So each pass resolves them all, and it alone is installed.
func tenantConfigMap(valuesKiB int) map[string]string {
	data := map[string]string{}
	for i := range tenantEntries {
		labels := rig.Object{}
		for j := range tenantListItems {
			labels[fmt.Sprint("label-", j)] = "a"
		}
		lists := rig.Object{
			"DependsOn": tenantList(min(i, tenantListItems), tenantAddon), "NamespaceLabels": labels,
			"Secrets": tenantList(tenantListItems, func(j int) rig.Object { return rig.Object{"From": fmt.Sprint("secret-", j)} }),
		}
		entry, values := faultEntry, tenantAliases("a", valuesKiB)
		for field, value := range lists {
			entry += field + ": " + rig.JSON(value) + "\n"
		}
		if i == 0 {
			// Values may not take all that an entry and its aliases may, so an unknown field takes the rest.
			entry += fmt.Sprintf("Rest: [%s, %s]\n", tenantAliases("b", 64), strings.Repeat("x", 245<<10))
			values = tenantAliases("a", 190)
		}
		deep := strings.Repeat("{a: ", tenantNesting-2) + "b" + strings.Repeat("}", tenantNesting-2)
		data[tenantAddon(i)] = entry + fmt.Sprintf("Values: {wide: %s, deep: %s}\n", values, deep)
	}
	return data
}

// tenantVariable gives each addon a third layer, and has all the windows, checks and groups that there may be.
func tenantVariable(configMap string) rig.Object {
	charts := rig.Object{}
	for i := range tenantEntries {
		charts[tenantAddon(i)] = rig.Object{"values": rig.Object{"from": "charts"}}
	}
	windows := tenantList(tenantSafeguards, func(i int) rig.Object {
		return rig.Parse(`{days: [Mon, Tue, Wed, Thu, Fri, Sat, Sun], start: "%d:30", duration: 168h, timeZone: Europe/Berlin}`, i)
	})
	checks := tenantList(tenantSafeguards, func(i int) rig.Object {
		return rig.Parse(`{name: c%062d, when: [beforeUpgrade, beforeMachine, afterMachine, beforeWorkers, afterUpgrade],
			object: {apiVersion: v1, kind: Node, name: a}, expect: {path: %s, value: %[2]s}}`, i, strings.Repeat("x", 316))
	})
	groups := tenantList(tenantGroups, func(i int) string { return fmt.Sprint("group-", i) })
	return rig.Parse(`{addons: {helmChartConfig: {configMapRef: {name: %s}}, charts: %s},
		upgrade: {inPlace: {}, windows: %s, checks: %s}, maintenance: {id: m%062d, reboot: Always, groups: %s}}`,
		configMap, rig.JSON(charts), rig.JSON(windows), rig.JSON(checks), 0, rig.JSON(groups))
}

// tenantWorkload is an API server that has nothing, and takes everything.
func tenantWorkload(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	if r.Method == http.MethodGet {
		faultRefuse(http.StatusNotFound)(w, r, nil)
	} else {
		_, _ = io.WriteString(w, "{}")
	}
}

func tenantChartMemoryMiB(t *testing.T) int {
	values, err := os.ReadFile(rig.Repository("charts/capstan/values.yaml"))
	rig.Must(t, err)
	limit, err := resource.ParseQuantity(rig.Parse(string(values)).Str("resources.limits.memory"))
	rig.Must(t, err)
	return int(limit.Value() >> 20)
}

// tenantValidate runs `capstan validate` on the tenant's variable and one such ConfigMap.
func tenantValidate(t *testing.T, data map[string]string) rig.Result {
	objects := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: addons}, data: %s}
---
{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c, annotations: {capstan/config: %q}}}`,
		rig.JSON(data), rig.JSON(tenantVariable("addons")))
	return rig.RunCLI(t, nil, "validate", rig.WriteFile(t, rig.TempDir(t), "tenant.yaml", objects))
}

// Without this the next test could pass on a tenant that is refused at once, or far from the limits.
func TestLimitsAdmitTheTenantAndLittleMore(t *testing.T) {
	t.Parallel()
	if result := tenantValidate(t, tenantConfigMap(tenantValuesKiB)); result.Code != 0 {
		t.Errorf("the tenant is refused: %+v", result)
	}
	if result := tenantValidate(t, tenantConfigMap(tenantValuesKiB+2)); !strings.Contains(result.Stdout+result.Stderr, "more than 4 MiB") {
		t.Errorf("larger entries are not refused: %+v", result)
	}
}

func TestLimitsAllAtOnceDelayNoOtherTenant(t *testing.T) {
	t.Parallel()
	const clusters, configMaps = 48, 8 // a Cluster for each reconciler
	const callers = 12                 // more than one namespace may have threads for
	management := rig.StartBare(t, rig.CAPI114)
	e := rig.New(t, rig.Options{Management: management, NoCapstan: true})
	other := rig.New(t, rig.Options{Management: management, NoCapstan: true})
	workload := faultListen(t, "127.0.0.1", http.HandlerFunc(tenantWorkload))

	catalog, entries := map[string]string{}, tenantConfigMap(tenantValuesKiB)
	for name := range entries {
		catalog[name] = faultEntry + "Values: {from: catalog}\nValuesTemplate: 'name: {{ .Cluster.metadata.name }}'"
	}
	e.ApplyConfigMap("default-helm-addons-config", catalog)
	for i := range tenantListItems {
		e.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: secret-%d, labels: {capstan/copy: "true"}}, stringData: {a: b}}`, i)
	}
	for i := range configMaps {
		e.ApplyConfigMap(fmt.Sprint("addons-", i), entries)
	}
	for i := range clusters {
		cluster := faultCluster(e, fmt.Sprint("c-", i), tenantVariable(fmt.Sprint("addons-", i%configMaps)))
		if i < configMaps { // All are judged. That only these install spares the API server thousands of requests.
			faultKubeconfig(e, cluster.Name(), workload.URL)
			faultInitialize(e, cluster)
		} else { // Capstan adds its conditions only to a list that is there.
			e.PatchStatus(cluster, `conditions: [{type: Available, status: "False", reason: New, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]`)
		}
	}

	// The chart's limit is for the build that is shipped. A sanitizer would multiply both its memory and its time.
	e.Capstan = e.NewCapstan("--namespace", "", "--node-image", "capstan")
	e.Capstan.Command = []string{rig.Repository("build/capstan")}
	held, passed := promptBystander(e.Capstan, other)
	e.Capstan.Start().AwaitWatching() // It finds all the Clusters at once.
	defer promptWatch(e.Capstan, other, held, passed)()

	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for _, i := range []int{caller, callers + caller} { // The tenant itself may have to wait.
				if err := promptGate(e.Capstan, e, fmt.Sprint("c-", i), "v1.33.1").ask(); err != nil && !os.IsTimeout(err) {
					t.Errorf("the gate of c-%d: %v", i, err)
				}
			}
		})
	}
	calling.Wait()
	e.Await("the other tenant's gate passes", func() bool { return hookPasses(loadExpectAnswers(e.Capstan, other, "bystander")) })
	// The audit log is far cheaper to ask than a list of these proxies.
	e.Await("the first addons are installed", func() bool { return loadRequests(e, "create", "/helmchartproxies") >= configMaps })
	loadAwaitProxies(e, configMaps, "1.0.0")
	for i := range clusters {
		e.Await(fmt.Sprint("the addons of c-", i, " are in progress"), func() bool {
			return e.Get(rig.ClusterKind, fmt.Sprint("c-", i)).Condition("CapstanAddonsReady").Str("reason") == "InProgress"
		})
	}

	peak, limit := e.Capstan.MemoryKB(t, "VmHWM")>>10, tenantChartMemoryMiB(t)
	t.Logf("peak memory was %d MiB", peak)
	if peak >= limit {
		t.Errorf("the chart allows %d MiB", limit)
	}
}
