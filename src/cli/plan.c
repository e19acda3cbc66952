/* `capstan plan`: reads a Cluster, edits it in memory, and prints what would follow. */
#include "plan.h"

#include "commands.h"
#include "manifest.h"
#include "session.h"

#include "capstan/addons/facts.h"
#include "capstan/base/clock.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <stdlib.h>

#define FULL_VERSION "^v?[0-9]+\\.[0-9]+\\.[0-9]+([-+][0-9A-Za-z.+-]+)?$"

/* The option without stray spaces, or the version with its "v". */
static char *read_target(const char *text, GError **error)
{
    struct option option;
    if (target_is_option(text))
        return option_parse(text, &option, error) ? option.text : NULL;

    struct version version;
    if (g_regex_match_simple(FULL_VERSION, text, G_REGEX_DOLLAR_ENDONLY, 0) && version_parse(text, &version))
        return g_strconcat(*text == 'v' ? "" : "v", text, NULL);
    fail(error, ERROR_INVALID,
         "\"%.80s\" is neither a version nor an option; use v1.34.0, channel=1.34-classic/stable, revision=1234 or "
         "localPath=/path/to/k8s.snap",
         text);
    return NULL;
}

static json_t *get_json(const struct pass *pass, enum kind kind, const char *namespace, const char *name,
                        GError **error)
{
    const struct resource resource = kind_resource(kind, &pass->installation);
    g_autofree char *path = resource_path(&resource, namespace, name);
    return api_call(pass->api, API_GET, path, NULL, error);
}

/* Like the server, it does without a class that it cannot read. */
static json_t *get_class(const struct pass *pass, const struct cluster *cluster)
{
    const char *namespace = cluster->class_namespace ? cluster->class_namespace : pass->namespace;
    return cluster->class_name ? get_json(pass, KIND_CLUSTER_CLASS, namespace, cluster->class_name, NULL) : NULL;
}

static bool observe_rest(struct pass *pass, struct snapshot *snapshot, const char *file, GError **error)
{
    json_auto_t *config_map = NULL;
    if (file && !snapshot->cluster->topology_version)
        return fail(error, ERROR_INVALID, "the Cluster has no ClusterClass, and so no variable to name a ConfigMap in");
    if (file && !(config_map = manifest_read_config_map(file, snapshot->cluster->record.index, error)))
        return false;

    observe_parts(pass, snapshot, PART_MACHINES | PART_CLASS);
    observe_addons(pass, snapshot, config_map);
    const char *read_error = snapshot->read_error ? snapshot->read_error : snapshot->addons->read_error;
    return !read_error || fail(error, ERROR_UNAVAILABLE, "%s", read_error);
}

static void append_flag(GString *command, const char *flag, const char *value)
{
    g_autofree char *quoted = value ? g_shell_quote(value) : NULL;
    if (quoted)
        g_string_append_printf(command, " %s %s", flag, quoted);
}

/* The kubectl command that makes the edit, in the management cluster that was read; or NULL if there is no edit. */
static char *command_for(const struct proposal *proposal, const struct session_flags *flags)
{
    if (!proposal->to || version_text_equal(proposal->to, proposal->version_before))
        return NULL;

    const struct record *cluster = &proposal->snapshot->cluster->record;
    const bool option = target_is_option(proposal->to);
    GString *command = g_string_new(NULL);
    g_string_printf(command, "kubectl %s cluster %s -n %s", option ? "annotate" : "patch", cluster->name,
                    cluster->namespace);
    append_flag(command, "--kubeconfig", flags->kubeconfig);
    append_flag(command, "--context", flags->context);
    g_autofree char *edit = option ? g_strconcat(K8SD_TO "=", proposal->to, NULL)
                                   : g_strdup_printf("{\"spec\":{\"topology\":{\"version\":\"%s\"}}}", proposal->to);
    append_flag(command, option ? "--overwrite" : "--type merge -p", edit);
    return g_string_free(command, false);
}

static int print_plan(const struct proposal *proposal, const char *command, bool as_json)
{
    g_autoptr(plan_t) plan = plan_new(proposal);
    g_auto(screen_t) screen = screen_new();
    json_auto_t *json = as_json ? plan_to_json(plan) : NULL;
    if (json)
        screen_add_json(&screen, json, false);
    else
        plan_show(&screen, plan, command);
    return screen_print(&screen) && plan->notes[NOTE_REFUSAL]->len == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run(const struct session *session, const struct session_flags *flags, const char *name, const char *to,
               const char *file)
{
    g_auto(pass_t) pass = session_pass(session, name);
    g_autoptr(GError) error = NULL;
    g_autoptr(snapshot_t) snapshot = session_observe(session, name, 0, &error);
    json_auto_t *cluster = snapshot ? get_json(&pass, KIND_CLUSTER, pass.namespace, name, &error) : NULL;
    if (!cluster)
        return complain(EXIT_FAILURE, "%s", error->message);

    g_autofree char *version_before = g_strdup(snapshot->cluster->topology_version);
    snapshot_propose(snapshot, cluster, to);
    if (!observe_rest(&pass, snapshot, file, &error))
        return complain(EXIT_FAILURE, "%s", error->message);

    json_auto_t *class = get_class(&pass, snapshot->cluster);
    const struct proposal proposal = {
        .to = to,
        .snapshot = snapshot,
        .version_before = version_before,
        .cluster_class = class,
        .unregistered = session->unregistered,
        .now_ms = clock_now_ms(),
    };
    /* The edit alone would start the upgrade without the file's addons. */
    g_autofree char *command = file ? NULL : command_for(&proposal, flags);
    return print_plan(&proposal, command, flags->json);
}

static const struct usage usage = {
    .arguments = "CLUSTER",
    .summary = "Shows, with no write, what would change, in order, and what would be refused.",
    .examples = "  capstan plan prod                                   # what is still to do\n"
                "  capstan plan prod --to v1.34.0                      # a new version\n"
                "  capstan plan edge --to channel=1.34-classic/stable  # an annotation\n"
                "  capstan plan prod -f addons.yaml                    # other addon entries\n",
    .most_arguments = 1,
};

int plan_main(int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *shared = session_flags_table(&flags, FLAGS_CATALOG);
    g_autofree char *asked = NULL;
    g_autofree char *file = NULL;
    const GOptionEntry own[] = {
        { "to", 0, 0, G_OPTION_ARG_STRING, (void *)&asked, "A Kubernetes version, or a snap option", "TARGET" },
        { "filename", 'f', 0, G_OPTION_ARG_FILENAME, (void *)&file, "An addon ConfigMap to try; - is stdin", "FILE" },
        { 0 },
    };
    if (!flags_parse(&usage, own, shared, &argc, &argv))
        return EXIT_USAGE;
    if (argc < 2)
        return complain(EXIT_USAGE, "name a Cluster; see capstan plan --help");
    if (!session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;

    g_autoptr(GError) error = NULL;
    g_autofree char *to = asked ? read_target(asked, &error) : NULL;
    if (error)
        return complain(EXIT_USAGE, "--to %s", error->message);

    g_autoptr(session_t) session = session_open(&flags);
    return session ? run(session, &flags, argv[1], to, file) : EXIT_FAILURE;
}
