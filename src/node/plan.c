#include "capstan/node/plan.h"

#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/json.h"
#include "capstan/base/version.h"
#include "capstan/base/yaml.h"

#include <string.h>

#define LOCAL_MODE_GATE "ControlPlaneKubeletLocalMode"

/* The versions that brought a change. */
#define WITH_GATE "1.31"
#define WITH_ADDON_PHASES "1.32"
#define WITHOUT_PAUSE_FLAG "1.35"
#define WITHOUT_GATE "1.36"

static void step_free(struct node_step *step)
{
    g_strfreev(step->argv);
    g_free(step);
}

void node_plan_free(struct node_plan *plan)
{
    if (!plan)
        return;
    g_free(plan->cluster_config);
    g_ptr_array_unref(plan->steps);
    g_free(plan);
}

static void add_step(struct node_plan *plan, struct node_step step)
{
    g_ptr_array_add(plan->steps, g_memdup2(&step, sizeof step));
}

static void add_command(struct node_plan *plan, const char *const *argv)
{
    add_step(plan, (struct node_step){ .action = NODE_RUN, .argv = g_strdupv((char **)argv) });
}

/* As KubeadmControlPlane would in a rollout. It too respects a value that the user has set. True if it changed. */
static bool settle_gate(json_t *config, const char *version)
{
    json_t *gates = json_object_get(config, "featureGates");
    if (version_text_at_least(version, WITHOUT_GATE))
        return json_object_del(gates, LOCAL_MODE_GATE) == 0;
    if (!version_text_at_least(version, WITH_GATE) || json_object_get(gates, LOCAL_MODE_GATE))
        return false;

    json_t *all = json_pack("{sb}", LOCAL_MODE_GATE, true);
    json_object_update(all, gates);
    json_object_set_new(config, "featureGates", all);
    return true;
}

/* Whether the argument is one of these flags, with or without a value. */
static bool is_flag(const char *argument, const char *const *flags)
{
    g_autofree char *name = g_strndup(argument, strcspn(argument, "="));
    return g_strv_contains(flags, name);
}

static bool has_flag(const char *const *args, const char *flag)
{
    for (; *args; args++)
        if (is_flag(*args, (const char *const[]){ flag, NULL }))
            return true;
    return false;
}

/* kubeadm refuses the name of a check beside "all". */
static bool ignores_all_checks(const char *const *args)
{
    g_autofree char *line = g_strjoinv(" ", (char **)args);
    return g_regex_match_simple("--ignore-preflight-errors[= ]all\\b", line, G_REGEX_CASELESS, 0);
}

static char **kubeadm_command(const struct node_request *request, bool apply, bool leave_coredns)
{
    static const char *const only_for_apply[] = {
        "--allow-experimental-upgrades",
        "--allow-release-candidate-upgrades",
        "--force",
        "-f",
        "--print-config",
        "--yes",
        "-y",
        NULL,
    };
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_autofree char *kubeadm = g_build_filename(request->bin_dir, "kubeadm", NULL);
    g_strv_builder_add_many(argv, kubeadm, "upgrade", apply ? "apply" : "node", NULL);
    if (apply)
        g_strv_builder_add_many(argv, request->version, "--yes", NULL);

    /* KubeadmControlPlane would set kube-proxy back to its own version, and raise it again later. */
    if (request->control_plane && version_text_at_least(request->version, WITH_ADDON_PHASES))
        g_strv_builder_add(argv, leave_coredns ? "--skip-phases=addon/kube-proxy,addon/coredns"
                                               : "--skip-phases=addon/kube-proxy");
    if (apply && leave_coredns && !ignores_all_checks(request->args))
        g_strv_builder_add(argv, "--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration");

    for (const char *const *argument = request->args; *argument; argument++)
        if (apply || !is_flag(*argument, only_for_apply))
            g_strv_builder_add(argv, *argument);
    return g_strv_builder_end(argv);
}

static bool decide_control_plane(const struct node_request *request, const struct node_facts *facts,
                                 struct node_plan *plan, bool *out_apply, GError **error)
{
    if (request->skip_coredns && facts->has_coredns && !version_text_at_least(request->version, WITH_ADDON_PHASES))
        return fail(error, ERROR_INVALID,
                    "kubeadm %s would overwrite CoreDNS, and cannot skip it before " WITH_ADDON_PHASES
                    "; remove KubeadmControlPlane's annotation skip-coredns to allow that",
                    request->version);

    const char *text = facts->cluster_config ? facts->cluster_config : "";
    json_auto_t *config = yaml_to_json(text, strlen(text), NULL);
    const char *configured = json_peek_text(config, "kubernetesVersion");
    if (!version_parse(configured, &(struct version){ 0 }))
        return fail(error, ERROR_INVALID,
                    "ConfigMap kube-system/kubeadm-config: ClusterConfiguration must be YAML with a kubernetesVersion");

    /* `upgrade node` installs the configured version, and `upgrade apply` sets it. So the first would leave the API
     * server behind its kubelet if that version is lower, and the second would take the cluster back if it is higher.
     */
    const bool behind = !version_text_at_least(configured, request->version);
    *out_apply = behind || (request->first && version_text_same(configured, request->version));
    if (settle_gate(config, behind ? request->version : configured))
        plan->cluster_config = yaml_from_json(config);
    return true;
}

struct node_plan *node_plan_decide(const struct node_request *request, const struct node_facts *facts, GError **error)
{
    if (has_flag(request->args, "--dry-run")) {
        fail(error, ERROR_INVALID, "with --dry-run only the kubelet would be upgraded; remove it from kubeadm.args");
        return NULL;
    }
    g_autoptr(node_plan_t) plan = g_new0(struct node_plan, 1);
    plan->steps = ARRAY_OWNING(step_free);
    bool apply = false;
    if (request->control_plane && !decide_control_plane(request, facts, plan, &apply, error))
        return NULL;

    /* From 1.32 kubeadm would install CoreDNS where there is none. */
    const bool leave_coredns = request->skip_coredns || !facts->has_coredns;
    add_step(plan, (struct node_step){ .action = NODE_INSTALL, .program = NODE_KUBEADM });
    add_step(plan, (struct node_step){ .action = NODE_RUN, .argv = kubeadm_command(request, apply, leave_coredns) });
    /* Only kubeadm 1.35 does this itself, and a worker may skip that version. */
    if (version_text_at_least(request->version, WITHOUT_PAUSE_FLAG))
        add_step(plan, (struct node_step){ .action = NODE_DROP_KUBELET_FLAGS });

    /* The kubelet comes last, also on the disk, because its new version tells Capstan that the node is done. */
    add_step(plan, (struct node_step){ .action = NODE_FLUSH });
    add_step(plan, (struct node_step){ .action = NODE_INSTALL, .program = NODE_KUBECTL });
    add_step(plan, (struct node_step){ .action = NODE_INSTALL, .program = NODE_KUBELET });
    add_command(plan, (const char *const[]){ "systemctl", "daemon-reload", NULL });
    add_command(plan, (const char *const[]){ "systemctl", "restart", "kubelet", NULL });
    return g_steal_pointer(&plan);
}

char *node_plan_kubelet_flags(const char *text)
{
    g_autoptr(GRegex) flag = g_regex_new(" ?--pod-infra-container-image=[^\\s\"]*", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_literal(flag, text, -1, 0, "", 0, NULL);
}
