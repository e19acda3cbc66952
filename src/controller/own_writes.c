#include "own_writes.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#define WATCH_PATIENCE_MS SECOND_MS
#define FRESH_MS SECOND_MS

struct target {
    enum written kind;
    struct store *store; /* NULL if it is none of those */
};

static struct target target_of(const struct pass *pass, const char *path)
{
    enum {
        GROUP = 2,
        PLURAL = 6
    }; /* in /apis/GROUP/VERSION/namespaces/NAMESPACE/PLURAL/NAME */
    static const struct {
        enum written written;
        enum kind kind;
    } fixed[] = {
        { WRITTEN_CLUSTER, KIND_CLUSTER },
        { WRITTEN_DEPLOYMENT, KIND_MACHINE_DEPLOYMENT },
        { WRITTEN_MACHINE, KIND_MACHINE },
        { WRITTEN_PROXY, KIND_CHART_PROXY },
    };
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    if (g_strv_length(parts) <= PLURAL)
        return (struct target){ 0 };
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        if (text_equal(parts[PLURAL], kind_resource(fixed[i].kind, &pass->installation).plural))
            return (struct target){ fixed[i].written, cache_peek_store(pass->cache, fixed[i].kind, pass->namespace) };
    g_autofree char *crd = g_strconcat(parts[PLURAL], ".", parts[GROUP], NULL);
    return (struct target){ WRITTEN_CONTROL_PLANE, cache_peek_control_planes(pass->cache, crd) };
}

static uint64_t version_in(const json_t *object)
{
    return resource_version_parse(json_peek_text(object, "metadata.resourceVersion"));
}

bool own_writes_send(const struct pass *pass, const struct write *write, GError **error)
{
    struct own_writes *writes = pass->own_writes;
    const struct target target = writes ? target_of(pass, write->path) : (struct target){ 0 };
    const uint64_t known = target.store ? MAX(store_version(target.store), version_in(write->body)) : 0;
    const unsigned lists = target.store ? store_count_lists(target.store) : 0;
    const int64_t sent_ms = clock_monotonic_ms();
    json_auto_t *answer = api_call(pass->api, write->verb, write->path, write->body, error);
    if (!target.store)
        return answer != NULL;

    /* Without a new version it tells nothing. The write may have landed unanswered, or have changed nothing, or etcd
     * may have been restored. */
    const uint64_t version = write->verb != API_DELETE && version_in(answer) > known ? version_in(answer) : 0;
    if (version)
        writes->last[target.kind] = (struct own_write){ .store = target.store, .version = version, .lists = lists };
    if (target.kind == WRITTEN_MACHINE)
        writes->machine_sent_ms = version ? sent_ms : 0;
    if (target.kind == WRITTEN_PROXY && json_object_get(write->body, "spec"))
        writes->proxy_spec_version = version;
    return answer != NULL;
}

void own_writes_await(struct own_writes *writes)
{
    const int64_t deadline_ms = clock_monotonic_ms() + WATCH_PATIENCE_MS;
    for (struct own_write *write = writes->last; write < writes->last + WRITTEN_COUNT; write++) {
        if (write->store && !write->awaited)
            store_await(write->store, write->version, deadline_ms);
        write->awaited = true; /* a watch that is stuck delays one pass, not each */
    }
}

bool own_writes_outdate_cluster(const struct own_writes *writes, const struct record *cached)
{
    const struct own_write *last = &writes->last[WRITTEN_CLUSTER];
    return last->store && record_version(cached) < last->version && store_count_lists(last->store) == last->lists;
}

bool own_writes_date_machines(const struct own_writes *writes)
{
    return writes && writes->machine_sent_ms && clock_monotonic_ms() < writes->machine_sent_ms + FRESH_MS &&
           writes->last[WRITTEN_MACHINE].store &&
           store_version(writes->last[WRITTEN_MACHINE].store) >= writes->last[WRITTEN_MACHINE].version;
}
