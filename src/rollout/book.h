/* The sums for one policy. Each Cluster has *seats* on the *rolls* that it counts for. */
#pragma once

#include "capstan/capi/rollout_policy.h"
#include "capstan/capi/standing.h"
#include "capstan/model/blocker.h"

struct roll {
    int count;
    GSequence *seats; /* by rank, then by key; NULL while none has needed that */
};

struct seat {
    const char *key; /* the Cluster's */
    int64_t rank;
    struct roll *roll;
    GSequenceIter *place; /* NULL if it is only counted */

    /* What owns the roll. */
    struct book *book;
    struct line *line;
    struct change *change;
    struct waitlist *waitlist;

    char *note;    /* on a waitlist, the track; among the misplaced, what is wrong */
    bool is_short; /* of its change */
    bool has_slot; /* on a waitlist: it needs no other */
};

/* Of one change in one wave. No Cluster is on two of the first four. */
enum tally {
    TALLY_DONE,
    TALLY_WAITING,
    TALLY_GOING,
    TALLY_FAILED,
    TALLY_WITHDRAWN, /* it failed, and is no longer asked; ranked by when that is forgotten */
    TALLY_HEALTHY,   /* ranked by since when */
    TALLY_SLOTS,
    TALLY_ALONE, /* it is asked for this entry, and for no new chart version with it */
    TALLY_COUNT,
};

/* One value on a line. */
struct change {
    struct line *line;
    char *value;
    int seats;
    int asked;          /* the Clusters that are still short of it */
    GPtrArray *origins; /* the keys of the lines that Clusters have left for it, by naming another ConfigMap */
    struct roll waves[][TALLY_COUNT];
};

/* One facet of one track. Each ConfigMap's entry is a line of its own. */
struct line {
    char *key;
    char *track;
    enum facet facet;
    char *source; /* of FACET_ENTRY: "namespace/name" */
    int seats;
    GHashTable *changes; /* by value */
    struct {
        struct roll members;
        struct roll doubtful; /* those whose standing cannot be told */
    } waves[];
};

/* What a Cluster asks to start. */
struct request {
    int wave;
    struct change *changes[FACET_COUNT]; /* NULL for a facet that is not new to it */
    bool retries[FACET_COUNT];           /* it has failed on that one itself */
    bool lowers;                         /* the version is below the one that it runs */
    bool admitted;                       /* it has a slot, and has yet to move */
};

/* The Clusters that ask the same. */
struct waitlist {
    char *key;
    struct request request;
    struct roll asking; /* those that have started before come first */
    char *told;         /* the message that they were last woken for */
};

struct book {
    struct rollout_policy *policy;
    bool confined;
    struct roll selected;
    struct roll misplaced; /* in no wave, or in another policy too */
    struct roll members[WAVE_LIMIT];
    GHashTable *lines;     /* by key */
    GHashTable *open;      /* the changes that a Cluster is short of */
    GHashTable *waitlists; /* by key */
};

struct book *book_new(const struct rollout_policy *policy, bool confined);
void book_free(struct book *book); /* once every seat is given up */

/* Not a Cluster's track: its line has a value for each list of addons that Clusters have read in one ConfigMap. */
#define TRACK_ROSTER "roster"

char *line_key(const char *track, enum facet facet, const char *source);

/* These make what is not there yet. It stays for as long as it has a seat, so one must be taken at once. */
struct line *book_line(struct book *book, const char *track, enum facet facet, const char *source);
struct change *book_change(struct book *book, struct line *line, const char *value);
struct waitlist *book_waitlist(struct book *book, const struct request *request);

/* Takes a seat like `model`, and lists it on its roll if it is `named`. */
struct seat *book_seat(struct book *book, const struct seat *model, bool named);
void book_unseat(struct seat *seat);

/* Each seat of a roll that has names, in order. The first is NULL for an empty one. */
const struct seat *roll_first(const struct roll *roll);
const struct seat *seat_next(const struct seat *seat);

int change_count(const struct book *book, const struct change *change, enum tally tally);

#define EACH_VALUE(type, name, table)                                                                                  \
    for (GHashTableIter name##_iterator, *name##_at = &name##_iterator;                                                \
         name##_at && (g_hash_table_iter_init(name##_at, table), true); name##_at = NULL)                              \
        for (type * name; g_hash_table_iter_next(name##_at, NULL, (void **)&name);)
