#include "engine.h"

static void node_free(struct node *node)
{
    claim_free(node->claim);
    checkpoints_free(node->checkpoints);
    blocker_free(node->blocker);
    g_free(node);
}

static struct blocker *not_understood(const char *kind, const struct record *object, const char *key)
{
    return blocker_about(
        kind, object->name, REASON_RECORD_NOT_UNDERSTOOD,
        "the annotation %s of %s %s is not understood, so nothing starts. Run the release of Capstan that wrote it, "
        "or check the nodes and remove the annotation",
        key, kind, object->name);
}

static void note_record(struct engine *engine, const struct stored *stored, const char *kind,
                        const struct record *object, const char *key)
{
    if (stored && !stored->understood && !engine->not_understood)
        engine->not_understood = not_understood(kind, object, key);
}

/* What a claim says if it has no reason of its own, as in format 1. */
static struct blocker *stored_blocker(const struct machine *machine, const struct claim *claim)
{
    const bool draining = claim->phase == PHASE_DRAINING;
    const enum reason fallback = claim->phase == PHASE_FAILED ? REASON_UPGRADE_FAILED
                                 : draining                   ? REASON_DRAINING
                                                              : REASON_MACHINE_UPGRADING;
    const char *message = claim->message ? claim->message : draining ? "draining" : "upgrading";
    struct blocker *blocker = MACHINE_BLOCKER(machine, reason_named(claim->reason, fallback), "%s", message);
    if (claim->object)
        text_set(&blocker->object, "%s", claim->object);
    return blocker;
}

static struct node *node_new(struct engine *engine, const struct machine *machine)
{
    static const enum node_state states[] = {
        [PHASE_DRAINING] = NODE_DRAINING,   [PHASE_STARTING] = NODE_EXECUTING, [PHASE_EXECUTING] = NODE_EXECUTING,
        [PHASE_VERIFYING] = NODE_VERIFYING, [PHASE_FAILED] = NODE_FAILED,
    };
    struct node *node = g_new(struct node, 1);
    *node = (struct node){ .machine = machine, .claim = claim_copy(machine->claim) };
    note_record(engine, (const struct stored *)machine->checkpoints, "Machine", &machine->record, CAPSTAN_CHECKS);
    if (!node->claim)
        return node;

    const bool understood = node->claim->stored.understood;
    note_record(engine, &node->claim->stored, "Machine", &machine->record, CAPSTAN_CLAIM);
    node->state = understood ? states[node->claim->phase] : NODE_UNKNOWN;
    node->blocker =
        understood ? stored_blocker(machine, node->claim) : not_understood("Machine", &machine->record, CAPSTAN_CLAIM);
    return node;
}

static void subject_free(struct subject *subject)
{
    g_ptr_array_unref(subject->nodes);
    blocker_free(subject->behind);
    blocker_free(subject->blocker);
    g_free(subject);
}

static struct subject *subject_new(struct engine *engine, struct resource resource, const struct group *group)
{
    const struct cluster *cluster = engine->snapshot->cluster;
    struct subject *subject = g_new(struct subject, 1);
    *subject = (struct subject){
        .resource = resource,
        .record = group ? &group->record : &cluster->record,
        .progress = group ? &group->progress : &cluster->progress,
        .group = group,
        .nodes = g_ptr_array_new(),
    };
    const struct progress *progress = subject->progress;
    const struct {
        const struct stored *stored;
        const char *key;
    } records[] = {
        { (const struct stored *)progress->step, CAPSTAN_STEP },
        { (const struct stored *)progress->request, CAPSTAN_REQUEST },
        { (const struct stored *)progress->maintenance, CAPSTAN_MAINTENANCE },
        { (const struct stored *)progress->catch_up, CAPSTAN_CATCH_UP },
        { (const struct stored *)progress->checkpoints, CAPSTAN_CHECKS },
        { group ? (const struct stored *)group->hand_over : NULL, CAPSTAN_HAND_OVER },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(records); i++)
        note_record(engine, records[i].stored, resource.kind, subject->record, records[i].key);
    if (group)
        g_ptr_array_add(engine->groups, subject);
    return subject;
}

static void sort_into_groups(struct engine *engine)
{
    const struct snapshot *snapshot = engine->snapshot;
    if (snapshot->control_plane)
        engine->control_plane = subject_new(engine, snapshot->control_plane_resource, snapshot->control_plane);

    const struct resource resource = kind_resource(KIND_MACHINE_DEPLOYMENT, &snapshot->installation);
    g_autoptr(GHashTable) deployments = g_hash_table_new(g_str_hash, g_str_equal);
    EACH (const struct group, deployment, snapshot->deployments)
        g_hash_table_insert(deployments, deployment->record.name, subject_new(engine, resource, deployment));

    EACH (const struct machine, machine, snapshot->machines) {
        struct node *node = node_new(engine, machine);
        g_ptr_array_add(engine->nodes, node);
        if (machine->control_plane)
            node->group = engine->control_plane;
        else if (machine->deployment)
            node->group = g_hash_table_lookup(deployments, machine->deployment);
        if (node->group)
            g_ptr_array_add(node->group->nodes, node);
    }
}

struct engine *engine_new(const struct snapshot *snapshot, int64_t now_ms)
{
    struct engine *engine = g_new(struct engine, 1);
    *engine = (struct engine){
        .snapshot = snapshot,
        .now_ms = now_ms,
        .groups = ARRAY_OWNING(subject_free),
        .nodes = ARRAY_OWNING(node_free),
        .operations = ARRAY_OWNING(operation_free),
        .skip = snapshot_skip(snapshot),
    };
    engine->cluster = subject_new(engine, snapshot->cluster_resource, NULL);
    sort_into_groups(engine);
    return engine;
}

void engine_free(struct engine *engine)
{
    changes_free(engine->changes);
    subject_free(engine->cluster);
    g_ptr_array_unref(engine->groups);
    g_ptr_array_unref(engine->nodes);
    g_ptr_array_unref(engine->operations);
    checkpoints_free(engine->checkpoints);
    blocker_free(engine->maintenance_refusal);
    blocker_free(engine->not_understood);
    blocker_free(engine->step_refusal);
    g_free(engine);
}

struct operation *operation_new_take(struct subject *subject, const struct trigger *trigger,
                                     struct operation_record *record, enum transition transition)
{
    struct operation *operation = g_new(struct operation, 1);
    *operation = (struct operation){ record, transition, subject, trigger, .groups = g_ptr_array_new() };
    return operation;
}

void operation_free(struct operation *operation)
{
    if (!operation)
        return;
    operation_record_free(operation->record);
    goal_clear(&operation->goal);
    g_ptr_array_unref(operation->groups);
    blocker_free(operation->awaited);
    blocker_free(operation->refusal);
    g_free(operation);
}

struct skip engine_skip(const struct engine *engine, const struct operation *operation)
{
    if (!operation)
        return engine->skip;
    const struct skip asked = engine->snapshot->cluster->skip;
    const char *target = operation->record->value;
    const struct skip own = operation->goal.declared ? skip_at(asked, target) : skip_for(asked, target);
    if (*own.target_hash || operation->goal.maintenance)
        return own;

    /* An annotation leaves the Cluster's version as it is, so a skip at that version would never run out. */
    struct skip skip = engine->skip;
    if (!operation->goal.declared)
        skip.windows = skip.checks = skip.rollout = false;
    return skip;
}

bool engine_retry_asked(const struct engine *engine, const char *at_failure)
{
    const char *retry = engine->snapshot->cluster->retry;
    return retry && !text_equal(retry, at_failure);
}

const struct operation *engine_operation_of(const struct engine *engine, const struct claim *claim,
                                            const struct subject *group)
{
    EACH (const struct operation, operation, engine->operations)
        if (operation->transition != TRANSITION_CANCEL && text_equal(operation->record->id, claim->operation) &&
            (operation->subject == engine->cluster || operation->subject == group))
            return operation;
    return NULL;
}

int64_t node_time_up_ms(const struct machine *machine, const struct claim *claim)
{
    return MAX(claim->since_ms, machine->resumed_ms) + claim->timeout_ms;
}

bool node_is_under_way(const struct node *node)
{
    return node->state >= NODE_DRAINING && node->state <= NODE_VERIFYING;
}

bool node_claimed_by(const struct node *node, const struct operation *operation)
{
    const struct claim *claim = node->claim ? node->claim : node->machine->claim;
    return claim && text_equal(claim->operation, operation->record->id);
}

const struct node *group_node_under_way(const struct subject *group)
{
    EACH (const struct node, node, group->nodes)
        if (node_is_under_way(node))
            return node;
    return NULL;
}

const struct node *operation_node_under_way(const struct operation *operation)
{
    const struct node *node = NULL;
    EACH (const struct subject, group, operation->groups)
        if (!node)
            node = group_node_under_way(group);
    return node;
}

const struct node *group_failed_node(const struct engine *engine, const struct operation *operation,
                                     const struct subject *group)
{
    EACH (const struct node, node, group->nodes)
        if (node->state == NODE_FAILED && node_claimed_by(node, operation) &&
            !engine_retry_asked(engine, node->claim->retry))
            return node;
    return NULL;
}

bool provider_has_request(const struct engine *engine, const struct subject *subject)
{
    return subject->group && engine->snapshot->installation.provider && subject->progress->k8sd_to;
}

enum outcome node_wait_take(struct node *node, struct blocker *blocker)
{
    blocker_set_take(&node->blocker, blocker);
    return OUTCOME_WAITING;
}

json_t *node_patch(struct engine *engine, const struct node *node)
{
    const struct resource machines = kind_resource(KIND_MACHINE, &engine->snapshot->installation);
    return changes_patch(engine->changes, API_MANAGEMENT, &machines, &node->machine->record);
}

const struct node_view *node_read(struct engine *engine, struct node *node, unsigned parts)
{
    const struct node_view *view = node_view_peek(engine->snapshot->node_views, node->machine, parts);
    if (!view) {
        const struct node_read read = { node->machine, parts };
        g_ptr_array_add(engine->changes->reads, g_memdup2(&read, sizeof read));
        node->awaits_read = true;
    }
    return view;
}

const struct node_view *node_read_workload(struct engine *engine, struct node *node, unsigned parts)
{
    const struct node_view *view = node_read(engine, node, parts);
    if (!view || !view->read_error)
        return view;
    changes_again(engine->changes, WORKLOAD_RETRY_MS);
    if (node->state != NODE_FAILED)
        NODE_WAIT(node, REASON_WORKLOAD_UNREACHABLE, "waiting for the workload cluster: %s", view->read_error);
    return NULL;
}
