/* What a test can expect of a story. */
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include "story_host.h"

void expect_standstill(struct story *story)
{
    const int starts = story->starts;
    const int installs = story->install_count;
    story_play(story);
    assert_int_equal(story->starts, starts);
    assert_int_equal(story->install_count, installs);
}

void expect_status(const struct object *object, const char *status, const char *part)
{
    expect_part(annotation(object, CAPSTAN_MESSAGE), part);
    expect_text(annotation(object, K8SD_STATUS), status);
}

static void expect_verdict(const struct verdict *verdict, enum state state, enum reason reason)
{
    expect_text(verdict->blocker ? reason_name(verdict->blocker->reason) : NULL, reason_name(reason));
    expect_text(state_name(verdict->state), state_name(state));
}

void expect_nodes(struct story *story, enum state state, enum reason reason, const char *part)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(upgrade_status_t) status = engine_decide(snapshot, story->world->now_ms);
    expect_part(status->versions.blocker ? status->versions.blocker->message : NULL, part);
    expect_verdict(&status->versions, state, reason);
}

void expect_up_to_date(struct story *story, const char *installs)
{
    expect_nodes(story, STATE_SETTLED, REASON_NONE, NULL);
    expect_standstill(story);
    expect_text(story->installs->str, installs);
    expect_no_marks(story);
}

void expect_operations(struct story *story, enum state state, enum reason reason)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(story->world);
    g_autoptr(upgrade_status_t) status = engine_decide(snapshot, story->world->now_ms);
    expect_verdict(&status->operations, state, reason);
}

void expect_hold(const struct story *story, enum reason reason, const char *part)
{
    expect_part(story->hold ? story->hold->message : NULL, part);
    expect_text(story->hold ? reason_name(story->hold->reason) : NULL, reason_name(reason));
}

void expect_no_marks(const struct story *story)
{
    g_autofree char *mark = world_mark_left(story->world);
    expect_text(mark, NULL);
}

void expect_released(const struct story *story, const struct object *object, const char *option)
{
    expect_text(annotation(object, K8SD_STATUS), "done");
    expect_text(annotation(object, K8SD_RELEASE), option);
    expect_no_marks(story);
}

void expect_cancelled(struct story *story)
{
    const struct world *world = story->world;
    expect_no_marks(story);
    expect_status(world->cluster, NULL, NULL);
    EACH (const struct object, object, world->objects)
        if (object == world->control_plane || object->resource == &world_deployments)
            assert_true(!annotation(object, K8SD_STATUS) || text_equal(annotation(object, K8SD_STATUS), "done"));
    expect_standstill(story);
}

void expect_settled_at(const struct story *story, const char *version)
{
    const struct world *world = story->world;
    expect_hold(story, REASON_NONE, NULL);
    expect_text(annotation(world->cluster, ANNOTATION_PENDING_HOOKS), NULL);
    expect_text(json_peek_text(world->control_plane->json, "status.version"), version);
    expect_text(json_peek_text(deployment(world)->json, DEPLOYMENT_VERSION), version);
    EACH_OF (&world_machines, object, world) {
        expect_text(json_peek_text(object->json, "spec.version"), version);
        expect_text(story_kubelet(story, object->name), version);
        assert_true(host_is_ready(story, object->name));
    }
    expect_no_marks(story);
}
