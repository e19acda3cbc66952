/* `capstan plan`: reads Clusters, edits them in memory, and prints what would follow. */
#include "commands.h"
#include "plan_read.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"
#include "capstan/capi/names.h"

#include <stdlib.h>

/* The option without stray spaces, or the version with its "v". */
static char *read_target(const char *text, GError **error)
{
    struct option option;
    if (target_is_option(text))
        return option_parse(text, &option, error) ? option.text : NULL;

    char *version = input_read_version(text);
    if (!version)
        fail(error, ERROR_INVALID,
             "\"%.80s\" is neither a version nor an option; use v1.34.0, channel=1.34-classic/stable, revision=1234 or "
             "localPath=/path/to/k8s.snap",
             text);
    return version;
}

static void append_flag(GString *command, const char *flag, const char *value)
{
    g_autofree char *quoted = value ? g_shell_quote(value) : NULL;
    if (quoted)
        g_string_append_printf(command, " %s %s", flag, quoted);
}

/* The kubectl command that makes the edit, in the management cluster that was read; or NULL if no one command does. */
static char *command_for(const struct proposal *proposal, const struct session_flags *flags)
{
    const struct record *cluster = &proposal->snapshot->cluster->record;
    const bool option = target_is_option(proposal->to);
    if (!proposal->to || version_text_equal(proposal->to, proposal->version_before) ||
        (!option && !proposal->snapshot->cluster->topology_version))
        return NULL;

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

static void render(struct screen *screen, const GPtrArray *plans, const struct plan_request *request,
                   const struct session_flags *flags)
{
    const struct plan *one = request->name ? g_ptr_array_index(plans, 0) : NULL;
    if (flags->json) {
        json_auto_t *json = one ? plan_to_json(one) : plans_to_json(plans);
        json_object_set_new(json, "unused", input_unused_to_json(request->input));
        screen_add_json(screen, json, false);
        return;
    }
    /* The edit alone would start the upgrade without the files. */
    g_autofree char *command = one && request->input->objects->len == 0 ? command_for(&one->proposal, flags) : NULL;
    if (one)
        plan_show(screen, one, command);
    else
        plans_show(screen, plans);
    input_show_unused(screen, request->input);
}

static bool uses_any(const struct input *input)
{
    EACH (const struct input_object, object, input->objects)
        if (object->used)
            return true;
    return false;
}

static int run(const struct session *session, const struct session_flags *flags, struct plan_request request,
               char **paths)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(input_t) input = request.input = input_read(paths, session->home, &error);
    g_autoptr(GPtrArray) plans = input ? plans_read(session, &request, &error) : NULL;
    if (!plans)
        return complain(EXIT_FAILURE, "%s", error->message);
    if (plans->len == 0)
        return session_tell_of_absence(session, request.name, EXIT_FAILURE);

    g_auto(screen_t) screen = screen_new();
    render(&screen, plans, &request, flags);
    if (!screen_print(&screen))
        return EXIT_FAILURE;
    if (paths && !uses_any(input)) /* a wrong path or namespace must not pass for a harmless edit */
        return complain(EXIT_FAILURE,
                        "nothing in the files was used; give the Clusters, their ConfigMaps, the catalog or a policy");
    EACH (const struct plan, plan, plans)
        if (plan->notes[NOTE_REFUSAL]->len > 0)
            return EXIT_FAILURE;
    return EXIT_SUCCESS;
}

static const struct usage usage = {
    .arguments = "[CLUSTER]",
    .summary = "Shows, with no write, what would change, in order, and what would be refused.",
    .examples = "  capstan plan prod                                   # what is still to do\n"
                "  capstan plan prod --to v1.34.0                      # a new version\n"
                "  capstan plan edge --to channel=1.34-classic/stable  # an annotation\n"
                "  capstan plan prod -f addons.yaml                    # other addon entries\n"
                "  capstan plan -A -f clusters/ --diff                 # a whole commit\n",
    .most_arguments = 1,
};

int plan_main(int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *shared = session_flags_table(&flags, FLAGS_CATALOG | FLAGS_LIST);
    g_autofree char *asked = NULL;
    g_auto(GStrv) paths = NULL;
    gboolean diff = false;
    const GOptionEntry own[] = {
        { "to", 0, 0, G_OPTION_ARG_STRING, (void *)&asked, "A Kubernetes version, or a snap option", "TARGET" },
        { "filename", 'f', 0, G_OPTION_ARG_FILENAME_ARRAY, (void *)&paths, "A file or folder of manifests; - is stdin",
          "PATH" },
        { "diff", 0, 0, G_OPTION_ARG_NONE, &diff, "Show how each addon's values would change", NULL },
        { 0 },
    };
    if (!flags_parse(&usage, own, shared, &argc, &argv) || !session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;
    if (!argv[1] && !flags.all_namespaces && !flags.selector && !paths)
        return complain(EXIT_USAGE, "name a Cluster, or give -A, -l or -f; see capstan plan --help");

    g_autoptr(GError) error = NULL;
    g_autofree char *to = asked ? read_target(asked, &error) : NULL;
    if (error)
        return complain(EXIT_USAGE, "--to %s", error->message);

    g_autoptr(session_t) session = session_open(&flags);
    return session ? run(session, &flags, (struct plan_request){ argv[1], to, NULL, diff }, paths) : EXIT_FAILURE;
}
