#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include "story_host.h"

#define FAILED "Failed, reason: BackoffLimitExceeded"

/* Turns after a host has gone down. */
enum {
    MISSED = 3,
    BACK = 5,
};

static const json_t *container_of(const struct object *job)
{
    return json_array_get(json_peek(job->json, "spec.template.spec.containers"), 0);
}

const json_t *story_job_container(const struct story *story, const char *prefix)
{
    EACH_OF (&job_resource, job, story->world)
        if (g_str_has_prefix(job->name, prefix))
            return container_of(job);
    fail_msg("there is no Job %s...", prefix);
    return NULL;
}

const char *container_variable(const json_t *container, const char *name)
{
    size_t index;
    const json_t *variable;
    json_array_foreach (json_peek(container, "env"), index, variable)
        if (text_equal(json_peek_text(variable, "name"), name))
            return json_peek_text(variable, "value");
    return NULL;
}

bool container_has_argument(const json_t *container, const char *argument)
{
    size_t index;
    const json_t *given;
    json_array_foreach (json_peek(container, "args"), index, given)
        if (text_equal(json_string_value(given), argument))
            return true;
    return false;
}

static void end_job(struct story *story, struct object *job, const char *how)
{
    world_patch(story->world, job, "{status: {conditions: [{type: %s, status: 'True'}]}}", how);
}

static void note_job(struct story *story, const char *name, const char *what)
{
    host_note_work(story, name);
    g_string_append_printf(story->installs, ":%s", what);
}

/* As `capstan node reboot`. */
static void run_reboot(struct story *story, struct object *job, const char *name)
{
    struct host *host = host_of(story, name);
    const json_t *node = world_find(story->world, &node_resource, name)->json;
    g_autofree char *this_boot = g_strconcat("--boot-id=", json_peek_text(node, "status.nodeInfo.bootID"), NULL);
    if (!container_has_argument(container_of(job), this_boot) ||
        (container_has_argument(container_of(job), "--if-required") && !host->reboot_required)) {
        end_job(story, job, "Complete");
        return;
    }
    end_job(story, job, FAILED);
    if (host->boot == BOOT_IGNORED || host->boot == BOOT_REFUSED) {
        world_patch(story->world, world_find(story->world, &world_job_pods, job->name),
                    "{status: {phase: Failed, containerStatuses: [{state: {terminated: %s}}]}}",
                    host->boot == BOOT_REFUSED ? "{exitCode: 1, message: no systemd here}" : "{exitCode: 143}");
        return;
    }
    host->down_turns = 1;
    note_job(story, name, "reboot");
}

void host_boot(struct story *story, const char *name)
{
    struct host *host = host_of(story, name);
    if (!host->down_turns)
        return;
    host->down_turns++;
    const bool back = host->boot == BOOT_UNSEEN || (host->down_turns >= BACK && host->boot != BOOT_HANGS);
    if (!back && host->down_turns != MISSED)
        return;

    struct world *world = story->world;
    g_autofree char *kubelet = g_strdup(story_kubelet(story, name));
    if (back) {
        host->down_turns = 0;
        host->reboot_required = false;
        world_patch(world, world_find(world, &node_resource, name), "{status: {nodeInfo: {bootID: boot-%d}}}",
                    story->install_count);
    }
    world_set_node(world, name, kubelet, back);
    world_copy_status(world, name);
}

/* A node's view has the pods on it, where the real one has those of its claim's Job. */
static void add_pod(struct world *world, const struct object *job, const char *node)
{
    EACH_OF (&world_job_pods, earlier, world)
        if (text_equal(json_peek_text(earlier->json, "spec.nodeName"), node))
            world_patch(world, earlier, "{spec: ~}");
    world_patch(world, world_add(world, &world_job_pods, job->name, "{}"),
                "{metadata: {namespace: " JOB_NAMESPACE ", labels: {" LABEL_JOB ": %s}}, spec: {nodeName: %s}}",
                job->name, node);
}

void host_run_job(struct story *story, struct object *job)
{
    const json_t *container = container_of(job);
    const char *name = container_variable(container, "CAPSTAN_NODE");
    const char *id = container_variable(container, "CAPSTAN_MAINTENANCE_ID");
    const bool reboot = g_str_has_prefix(job->name, "reboot-");
    const struct host *host = host_of(story, name);
    if (host->down_turns || json_peek(job->json, "status.conditions") ||
        json_is_true(json_peek(job->json, "spec.suspend")))
        return;
    if (!json_peek(job->json, "status")) {
        if (!reboot)
            note_job(story, name, id ? id : container_variable(container, "CAPSTAN_FIRST"));
        world_patch(story->world, job, "{status: {active: 1}}");
        add_pod(story->world, job, name);
        return;
    }
    if (reboot) {
        run_reboot(story, job, name);
        return;
    }

    const enum script script = host->script;
    if (script == SCRIPT_HOLDS)
        return;
    if (!id && script != SCRIPT_IDLE && script != SCRIPT_FAILS)
        host_install(story, name, container_variable(container, "CAPSTAN_VERSION"));
    if (script != SCRIPT_LINGERS)
        end_job(story, job, script == SCRIPT_FAILS || script == SCRIPT_RESTARTS ? FAILED : "Complete");
}
