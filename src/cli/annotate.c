#include "annotate.h"

#include "screen.h"
#include "session.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"

#include <stdlib.h>

static void edit_clear(struct edit *edit)
{
    g_free(edit->value);
    g_free(edit->message);
    g_ptr_array_unref(edit->blockers);
}
typedef struct edit edit_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(edit_t, edit_clear)

static bool write_annotation(const struct pass *pass, const char *key, const char *value, GError **error)
{
    const struct resource clusters = kind_resource(KIND_CLUSTER, &pass->installation);
    g_autofree char *path = resource_path(&clusters, pass->namespace, pass->name);
    json_auto_t *patch = json_object();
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

static int annotate(const struct annotator *annotator, const struct session *session, const char *name, bool as_json)
{
    g_auto(pass_t) pass = session_pass(session, name);
    g_autoptr(GError) error = NULL;
    g_autoptr(snapshot_t) snapshot = session_observe(session, name, PART_MACHINES, &error);
    if (!snapshot || snapshot->read_error)
        return complain(EXIT_FAILURE, "%s", snapshot ? snapshot->read_error : error->message);

    g_auto(edit_t) edit = { .blockers = blockers_new() };
    annotator->decide(snapshot, clock_now_ms(), &edit);
    if (edit.wanted && !write_annotation(&pass, annotator->annotation, edit.value, &error))
        return complain(EXIT_FAILURE, "%s", error->message);

    g_auto(screen_t) screen = screen_new();
    json_auto_t *json = as_json ? edit_to_json(&pass, annotator->annotation, &edit) : NULL;
    if (json)
        screen_add_json(&screen, json, false);
    else
        show_edit(&screen, &pass, annotator->annotation, &edit);
    return screen_print(&screen) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int annotator_main(const struct annotator *annotator, int argc, char **argv)
{
    g_auto(session_flags_t) flags = { 0 };
    g_autofree GOptionEntry *table = session_flags_table(&flags, false);
    if (!flags_parse(&annotator->usage, table, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (argc < 2)
        return complain(EXIT_USAGE, "name a Cluster; see %s --help", g_get_prgname());
    if (!session_flags_check(&flags, argv[1]))
        return EXIT_USAGE;

    g_autoptr(GError) error = NULL;
    g_autoptr(session_t) session = session_open(&flags, false, &error);
    return session ? annotate(annotator, session, argv[1], flags.json) : complain(EXIT_FAILURE, "%s", error->message);
}
