/* Which commands upgrade a kubeadm node. */
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/yaml.h"
#include "capstan/node/plan.h"

#include "expect.h"

#define SKIP_PROXY " --skip-phases=addon/kube-proxy"
#define SKIP_BOTH SKIP_PROXY ",addon/coredns"
#define NO_DNS_CHECKS " --ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration"
#define GATE "ControlPlaneKubeletLocalMode"

struct row {
    const char *version;
    const char *configured; /* NULL for a worker */
    const char *expected;
    const char *more_config;
    const char *args[4];
    bool first;
    bool skip_coredns;
    bool without_coredns;
};

static struct node_plan *decide(const struct row *row, GError **error)
{
    g_autofree char *config = g_strconcat("kubernetesVersion: ", row->configured, "\n", row->more_config, NULL);
    const struct node_request request = {
        .version = row->version,
        .bin_dir = "/opt/bin/",
        .args = row->args,
        .control_plane = row->configured != NULL,
        .first = row->first,
        .skip_coredns = row->skip_coredns,
    };
    const struct node_facts facts = { config, !row->without_coredns };
    return node_plan_decide(&request, row->configured ? &facts : &(struct node_facts){ 0 }, error);
}

static char *describe(const struct node_step *step)
{
    static const char *const programs[] = { "kubeadm", "kubectl", "kubelet" };
    if (step->action == NODE_RUN)
        return g_strjoinv(" ", step->argv);
    if (step->action == NODE_INSTALL)
        return g_strconcat("install ", programs[step->program], NULL);
    return g_strdup(step->action == NODE_FLUSH ? "flush" : "drop flags");
}

static void the_kubelet_comes_last(G_GNUC_UNUSED void **state)
{
    static const struct row rows[] = {
        { "v1.34.0", NULL,
          "install kubeadm; /opt/bin/kubeadm upgrade node; flush; install kubectl; install kubelet; "
          "systemctl daemon-reload; systemctl restart kubelet; " },
        { "v1.36.0", NULL,
          "install kubeadm; /opt/bin/kubeadm upgrade node; drop flags; flush; install kubectl; "
          "install kubelet; systemctl daemon-reload; systemctl restart kubelet; " },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(node_plan_t) plan = decide(&rows[i], NULL);
        g_autoptr(GString) all = g_string_new("");
        EACH (const struct node_step, step, plan->steps) {
            g_autofree char *text = describe(step);
            g_string_append_printf(all, "%s; ", text);
        }
        expect_text(all->str, rows[i].expected);
        assert_null(plan->cluster_config);
    }
}

static void kubeadm_gets_what_its_version_accepts(G_GNUC_UNUSED void **state)
{
    static const struct row rows[] = {
        { "v1.34.0", "v1.33.1", "apply v1.34.0 --yes" SKIP_PROXY, .first = true },
        { "v1.34.0", "v1.34.0", "node" SKIP_PROXY },
        /* A retry, or a rollout, in which KubeadmControlPlane has written the version. */
        { "v1.34.0", "v1.34.0", "apply v1.34.0 --yes" SKIP_PROXY, .first = true },
        /* A peer has the new kubelet, but no node has run `upgrade apply`. */
        { "v1.34.2", "v1.34.1", "apply v1.34.2 --yes" SKIP_PROXY },
        /* A straggler never takes the cluster back. */
        { "v1.33.1", "v1.34.0", "node" SKIP_PROXY, .first = true },
        { "v1.34.0", NULL, "node", .first = true, .skip_coredns = true },

        { "v1.32.0", "v1.31.4", "apply v1.32.0 --yes" SKIP_BOTH NO_DNS_CHECKS, .skip_coredns = true },
        { "v1.36.0", "v1.35.0", "apply v1.36.0 --yes" SKIP_BOTH NO_DNS_CHECKS, .without_coredns = true },
        { "v1.36.0", "v1.36.0", "node" SKIP_BOTH, .without_coredns = true },
        { "v1.30.3", "v1.30.1", "apply v1.30.3 --yes" },
        { "v1.31.4", "v1.31.4", "node" },
        { "v1.31.4", "v1.30.3", "apply v1.31.4 --yes" NO_DNS_CHECKS, .skip_coredns = true, .without_coredns = true },

        { "v1.34.0", "v1.33.1", "apply v1.34.0 --yes" SKIP_PROXY " --force=true --patches /p",
          .args = { "--force=true", "--patches", "/p" } },
        { "v1.34.0", NULL, "node --patches /p", .args = { "--force=true", "--patches", "/p" } },
        { "v1.34.0", "v1.33.1", "apply v1.34.0 --yes" SKIP_BOTH " --ignore-preflight-errors All",
          .args = { "--ignore-preflight-errors", "All" }, .skip_coredns = true },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(node_plan_t) plan = decide(&rows[i], NULL);
        assert_non_null(plan);
        g_autofree char *command = describe(plan->steps->pdata[1]);
        expect_text(command + strlen("/opt/bin/kubeadm upgrade "), rows[i].expected);
    }
}

static void the_gate_is_there_from_1_31_to_1_35(G_GNUC_UNUSED void **state)
{
    static const struct row rows[] = {
        { "v1.30.3", "v1.30.1", NULL },
        { "v1.31.0", "v1.30.3", "{\"featureGates\":{\"" GATE "\":true},\"kubernetesVersion\":\"v1.30.3\"}" },
        { "v1.31.0", "v1.30.3",
          "{\"dns\":{\"imageTag\":\"1.10\"},\"featureGates\":{\"" GATE "\":true,\"Other\":false},"
          "\"kubernetesVersion\":\"v1.30.3\"}",
          "dns: {imageTag: \"1.10\"}\nfeatureGates: {Other: false}" },
        { "v1.31.0", "v1.30.3", NULL, "featureGates: {" GATE ": false}" },
        { "v1.35.9", "v1.34.0", NULL, "featureGates: {" GATE ": true}" },
        { "v1.36.0-rc.1", "v1.35.0", "{\"featureGates\":{\"Other\":true},\"kubernetesVersion\":\"v1.35.0\"}",
          "featureGates: {" GATE ": true, Other: true}" },
        { "v1.36.0", "v1.36.0", "{\"featureGates\":{},\"kubernetesVersion\":\"v1.36.0\"}",
          "featureGates: {" GATE ": false}" },
        { "v1.36.0", "v1.35.0", NULL },
        { "v1.35.0", "v1.36.0", NULL }, /* a straggler does not put it back */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(node_plan_t) plan = decide(&rows[i], NULL);
        const char *yaml = plan->cluster_config;
        json_auto_t *config = yaml ? yaml_to_json(yaml, strlen(yaml), NULL) : NULL;
        g_autofree char *text = yaml ? json_to_text(config) : NULL;
        expect_text(text, rows[i].expected);
    }
}

static void what_cannot_work_is_refused(G_GNUC_UNUSED void **state)
{
    static const struct row rows[] = {
        { "v1.31.4", "v1.30.3", "would overwrite CoreDNS", .skip_coredns = true },
        { "v1.34.0", NULL, "remove it from kubeadm.args", .args = { "--v=2", "--dry-run" } },
        { "v1.34.0", "stable", "must be YAML with a kubernetesVersion" },
        { "v1.34.0", "[", "must be YAML with a kubernetesVersion" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(decide(&rows[i], &error));
        expect_part(error->message, rows[i].expected);
    }
}

static void only_the_removed_flag_is_dropped(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        { "A=\"--a=1 --pod-infra-container-image=example.com/pause:3.10 --b=2\"\n", "A=\"--a=1 --b=2\"\n" },
        { "A=\"--pod-infra-container-image=pause\"\n", "A=\"\"\n" },
        { "A=\"--a=\xff\"\n", "A=\"--a=\xff\"\n" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *text = node_plan_kubelet_flags(rows[i][0]);
        expect_text(text, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kubelet_comes_last),
        cmocka_unit_test(kubeadm_gets_what_its_version_accepts),
        cmocka_unit_test(the_gate_is_there_from_1_31_to_1_35),
        cmocka_unit_test(what_cannot_work_is_refused),
        cmocka_unit_test(only_the_removed_flag_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
