/* Which Clusters own a ConfigMap. */
#include "capstan/addons/owners.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/share.h"
#include "capstan/base/text.h"
#include "scene.h"

#include "expect.h"

#define OWNER(name) "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, name: " name ", uid: uid-" name "}"
#define OTHER "{apiVersion: v1, kind: Secret, name: other, uid: o}"
#define OWNED_BY(...) "labels: {capstan/owned: 'true'}, ownerReferences: [" __VA_ARGS__ "]"
#define MOVING "labels: {clusterctl.cluster.x-k8s.io/move: capstan}"

struct row {
    const char *name;
    const char *metadata;
    /* A letter for each Cluster. It names the ConfigMap, unless "-" follows; "!" is paused, "?" has a configuration
     * that cannot be read, and "~" is being deleted. */
    const char *clusters;
    const char *patch; /* the owners and the labels, or NULL for no write */
    bool crowded;
    bool catalog;
    bool again;
};

static const struct row rows[] = {
    { "all in one write", "ownerReferences: [" OTHER "]", "a b! c~", "other a b {\"capstan/owned\":\"true\"}" },
    { "settled", OWNED_BY(OWNER("b") "," OWNER("a")), "a b", NULL },
    { "in a move", "", "a! b!", NULL },
    { "in a move of a crowd", MOVING, "a!", NULL },
    { "one that is gone is the collector's", OWNED_BY(OWNER("a")), "", NULL },
    { "an earlier one of that name",
      OWNED_BY("{apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster, name: a, uid: old}"), "a",
      "a {\"capstan/owned\":\"true\"}" },
    { "one leaves", OWNED_BY(OWNER("a") "," OWNER("b")), "a- b", "b {\"capstan/owned\":\"true\"}" },
    { "the last leaves", OWNED_BY(OWNER("a")), "a-", "{\"capstan/owned\":null}" },
    { "not while paused", OWNED_BY(OWNER("a")), "a-!", NULL, .again = true },
    { "nor in doubt", OWNED_BY(OWNER("a")), "a-?", NULL, .again = true },
    { "another tool's owner", "ownerReferences: [" OWNER("a") "]", "a-", NULL },
    { "the catalog", "", "a", NULL, .catalog = true },
    { "opted out", OWNED_BY(OWNER("a")) ", annotations: {capstan/own: 'false'}", "a", "{\"capstan/owned\":null}" },
    { "a crowd that opts out", MOVING ", annotations: {capstan/own: 'false'}", "",
      "{\"clusterctl.cluster.x-k8s.io/move\":null}", .crowded = true },
    { "past the limit", OWNED_BY(OWNER("a") "," OWNER("gone")), "a",
      "{\"capstan/owned\":null,\"clusterctl.cluster.x-k8s.io/move\":\"capstan\"}", .crowded = true },
    { "a settled crowd", MOVING, "", NULL, .crowded = true },
    { "the user's own label", "labels: {clusterctl.cluster.x-k8s.io/move: ''}", "", NULL, .crowded = true },
    { "which stays", "labels: {clusterctl.cluster.x-k8s.io/move: ''}", "a", "a {\"capstan/owned\":\"true\"}" },
    { "the last of a crowd", MOVING, "a~ b~",
      "a b {\"capstan/owned\":\"true\",\"clusterctl.cluster.x-k8s.io/move\":null}" },
};

static struct cluster *cluster_new(const char *code)
{
    g_autofree char *text = g_strdup_printf("metadata: {namespace: ns, name: %c, uid: uid-%c}", *code, *code);
    json_auto_t *object = scene_parse(text);
    struct cluster *cluster = (struct cluster *)record_new(&cluster_type, object);
    cluster->record.index = strchr(code, '-') ? NULL : text_share("addons");
    cluster->record.deleting = strchr(code, '~');
    cluster->paused = strchr(code, '!');
    cluster->config_error = strchr(code, '?') ? g_strdup("unreadable") : NULL;
    return cluster;
}

static char *show(const struct write *write)
{
    if (!write)
        return NULL;
    expect_text(json_peek_text(write->body, "metadata.resourceVersion"), "7");
    GString *shown = g_string_new(NULL);
    size_t index;
    const json_t *owner;
    json_array_foreach (json_peek(write->body, "metadata.ownerReferences"), index, owner)
        g_string_append_printf(shown, "%s ", json_peek_text(owner, "name"));
    g_autofree char *labels = json_to_text(json_peek(write->body, "metadata.labels"));
    return g_string_free(g_string_append(shown, labels), false);
}

static void the_owners_are_as_the_row_says(void **state)
{
    const struct row *row = *state;
    g_autofree char *text =
        g_strdup_printf("metadata: {namespace: ns, name: addons, resourceVersion: '7', %s}", row->metadata);
    json_auto_t *object = scene_parse(text);
    g_autoptr(record_t) map = record_new(&config_map_metadata_type, object);
    g_autoptr(GPtrArray) names = config_map_owner_names((const struct config_map *)map);
    g_autoptr(GPtrArray) users = records_new();
    g_autoptr(GPtrArray) owners = records_new();
    g_auto(GStrv) codes = g_strsplit(row->clusters, " ", -1);
    for (char **code = codes; *code; code++) {
        g_autoptr(record_t) cluster = &cluster_new(*code)->record;
        if (cluster->index && !row->crowded)
            g_ptr_array_add(users, record_ref(cluster));
        if (g_ptr_array_find_with_equal_func(names, cluster->name, g_str_equal, NULL))
            g_ptr_array_add(owners, record_ref(cluster));
    }

    const struct installation installation = { .v1beta2 = true };
    const struct ownership ownership = { &installation, (const struct config_map *)map,
                                         row->catalog,  row->crowded,
                                         users,         owners };
    g_autoptr(changes_t) changes = changes_new();
    owners_decide(&ownership, changes);
    g_autofree char *patch = show(each_peek(changes->writes, 0));
    expect_text(patch, row->patch);
    assert_int_equal(changes->again_ms > 0, row->again);
}

static void a_crowd_owns_what_another_owner_would_take_along(void **state G_GNUC_UNUSED)
{
    json_auto_t *object = scene_parse("metadata: {name: addons, resourceVersion: '7', ownerReferences: [" OTHER "]}");
    g_autoptr(record_t) record = record_new(&config_map_metadata_type, object);
    const struct config_map *map = (const struct config_map *)record;
    assert_true(owners_are_foreign(map));

    g_autoptr(GPtrArray) users = records_new();
    for (int i = 0; i < 2 * OWNER_LIMIT; i++) {
        json_auto_t *user = json_pack("{s{so}}", "metadata", "name", json_sprintf("c%d", i));
        g_ptr_array_add(users, record_new(&cluster_type, user));
    }
    g_autoptr(changes_t) changes = changes_new();
    owners_decide(&(struct ownership){ &(struct installation){ 0 }, map, .users = users }, changes);
    const struct write *write = each_peek(changes->writes, 0);
    assert_int_equal(json_array_size(json_peek(write->body, "metadata.ownerReferences")), OWNER_LIMIT + 1);
}

int main(void)
{
    struct CMUnitTest tests[G_N_ELEMENTS(rows) + 1] = { [G_N_ELEMENTS(rows)] = cmocka_unit_test(
                                                            a_crowd_owns_what_another_owner_would_take_along) };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        tests[i] =
            (struct CMUnitTest){ rows[i].name, the_owners_are_as_the_row_says, .initial_state = (void *)&rows[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
