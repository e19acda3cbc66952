#include "annotate.h"

#include "screen.h"
#include "session.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"

#include <stdlib.h>

enum {
    MOST_ATTEMPTS = 10, /* Cluster API writes a Cluster's status often during an upgrade */
};

void edit_clear(struct edit *edit)
{
    g_free(edit->value);
    g_free(edit->message);
    g_ptr_array_unref(edit->blockers);
}

void edit_refuse(struct edit *edit, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    edit->message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    edit->refused = true;
}

static bool write_annotation(const struct annotator *annotator, const struct pass *pass, const struct record *cluster,
                             const char *value, GError **error)
{
    const char *key = annotator->annotation;
    const struct resource clusters = kind_resource(KIND_CLUSTER, &pass->installation);
    g_autofree char *path = resource_path(&clusters, pass->namespace, pass->name);
    json_auto_t *patch = json_pack("{s{ss*}}", "metadata", "resourceVersion",
                                   annotator->builds_on_value ? cluster->resource_version : NULL);
    patch_annotate(patch, key, value);
    json_auto_t *written = api_call(pass->api, API_MERGE_PATCH, path, patch, error);
    if (error_is(*error, ERROR_FORBIDDEN))
        g_prefix_error(error, "to set %s, you need patch on clusters.cluster.x-k8s.io in the namespace %s: ", key,
                       pass->namespace);
    return written != NULL;
}

static void show_edit(struct screen *screen, const struct pass *pass, const char *key, const struct edit *edit)
{
    screen_add(screen, STYLE_BOLD, "%s/%s: ", pass->namespace, pass->name);
    if (edit->wanted && edit->value)
        screen_add(screen, STYLE_PLAIN, "set %s=%s", key, edit->value);
    else if (edit->wanted)
        screen_add(screen, STYLE_PLAIN, "removed %s", key);
    else
        screen_add(screen, STYLE_PLAIN, "not changed");
    screen_end_line(screen);
    screen_add_wrapped(screen, STYLE_PLAIN, edit->message);
    EACH (const struct blocker, blocker, edit->blockers) {
        screen_add(screen, STYLE_PLAIN, "  ");
        screen_add_wrapped(screen, STYLE_PLAIN, blocker->message);
    }
}

static json_t *edit_to_json(const struct pass *pass, const char *key, const struct edit *edit)
{
    json_t *blockers = json_array();
    EACH (const struct blocker, blocker, edit->blockers)
        json_array_append_new(blockers, blocker_to_json(blocker));
    return json_pack("{so so sb ss so so so}", "namespace", json_safe_text(pass->namespace), "name",
                     json_safe_text(pass->name), "changed", edit->wanted, "annotation", key, "value",
                     json_safe_text(edit->value), "message", json_safe_text(edit->message), "blockers", blockers);
}

static int print_edit(const struct pass *pass, const char *key, const struct edit *edit, bool as_json)
{
    g_auto(screen_t) screen = screen_new();
    json_auto_t *json = as_json ? edit_to_json(pass, key, edit) : NULL;
    if (json)
        screen_add_json(&screen, json, false);
    else
        show_edit(&screen, pass, key, edit);
    return screen_print(&screen) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int annotate(const struct annotator *annotator, const struct session *session, const char *name,
                    const char *argument, bool as_json)
{
    g_auto(pass_t) pass = session_pass(session, name);
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(snapshot_t) snapshot = session_observe(session, name, PART_MACHINES, &error);
        if (!snapshot)
            return complain(EXIT_FAILURE, "%s", error->message);

        g_auto(edit_t) edit = { .blockers = blockers_new() };
        annotator->decide(snapshot, argument, clock_now_ms(), &edit);
        if (edit.refused)
            return complain(EXIT_FAILURE, "%s", edit.message);
        if (!edit.wanted || write_annotation(annotator, &pass, &snapshot->cluster->record, edit.value, &error))
            return print_edit(&pass, annotator->annotation, &edit, as_json);
        if (!error_is(error, ERROR_CONFLICT) || attempt == MOST_ATTEMPTS)
            return complain(EXIT_FAILURE, "%s", error->message);
    }
}

int annotator_main(const struct annotator *annotator, int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *table = session_flags_table(&flags, 0);
    if (!flags_parse(&annotator->usage, table, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (argc < 2)
        return complain(EXIT_USAGE, "name a Cluster; see %s --help", g_get_prgname());
    if (!session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;

    g_autofree char *argument = argc > 2 ? g_strjoinv(" ", argv + 2) : NULL;
    g_autoptr(session_t) session = session_open(&flags);
    return session ? annotate(annotator, session, argv[1], argument, flags.json) : EXIT_FAILURE;
}
