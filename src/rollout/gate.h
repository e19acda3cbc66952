/* Which Cluster may take which change. */
#pragma once

#include "book.h"

/* Why no Cluster with this request may start, or NULL if they may as slots allow. Each of those Clusters stores the
 * message, so it says only what seldom changes. The rest goes to `out_detail`, which may be NULL. */
struct blocker *gate_hold(const struct book *book, const struct request *request, int64_t now_ms, char **out_detail);

/* How many more of them may start. G_MAXINT for no limit. */
int gate_free_slots(const struct book *book, const struct request *request);
struct blocker *gate_no_slot(const struct book *book, const struct request *request);

/* Whether a change is one that the waves are for. An entry that only one of several waves uses is not. */
bool change_is_rolled_out(const struct book *book, const struct change *change);
bool change_is_halted(const struct book *book, const struct change *change);

/* Whether both are versions on this track, and the first is the later. */
bool version_is_later(const char *track, const char *version, const char *than);

char *change_title(const struct change *change);

/* The first wave that selects no Cluster, of those that matter to this one; as a blocker, or NULL. */
struct blocker *gate_empty_wave(const struct book *book, int wave);
