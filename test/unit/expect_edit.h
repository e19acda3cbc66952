/* What a subcommand that annotates a Cluster decides. */
#pragma once

#include "../../src/cli/annotate.h"
#include "capstan/base/each.h"
#include "expect_screen.h"
#include "world.h"

/* The annotation's new value, or the message if there is none. It writes the edit. */
static inline void expect_edit(struct world *world, const struct annotator *annotator, const char *argument,
                               bool refused, const char *part)
{
    g_autoptr(snapshot_t) snapshot = world_snapshot(world);
    g_auto(edit_t) edit = { .blockers = blockers_new() };
    annotator->decide(snapshot, argument, world->now_ms, &edit);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "[%s] %s", edit.wanted ? shown(edit.value) : "same", edit.message);
    EACH (const struct blocker, blocker, edit.blockers)
        g_string_append_printf(text, " %s", blocker->message);
    expect_parts(text->str, part);
    assert_int_equal(edit.refused, refused);
    if (edit.wanted)
        world_annotate(world, world->cluster, annotator->annotation, edit.value);
}
