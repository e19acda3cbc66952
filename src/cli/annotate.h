/* What the commands that steer Capstan share. Each sets one annotation on a Cluster, and prints what it did. */
#pragma once

#include "commands.h"

#include "capstan/model/blocker.h"
#include "capstan/model/snapshot.h"

struct edit {
    bool wanted;         /* if not, nothing is written */
    bool refused;        /* the message says why, and the command fails */
    char *value;         /* NULL removes the annotation */
    char *message;       /* what follows from the edit, or why there is none */
    GPtrArray *blockers; /* those that it acts on */
};

struct annotator {
    struct usage usage;
    const char *annotation;
    bool builds_on_value; /* the new value is made from the old, so it must not replace one that was not seen */
    /* Pure. The snapshot has PART_MACHINES, or a read error. `argument` is what follows the Cluster's name, or NULL. */
    void (*decide)(const struct snapshot *snapshot, const char *argument, int64_t now_ms, struct edit *edit);
};

void edit_clear(struct edit *edit);
typedef struct edit edit_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(edit_t, edit_clear)

void edit_refuse(struct edit *edit, const char *format, ...) G_GNUC_PRINTF(2, 3);

extern const struct annotator hold_annotator;
extern const struct annotator resume_annotator;
extern const struct annotator approve_annotator;
extern const struct annotator retry_annotator;

int annotator_main(const struct annotator *annotator, int argc, char **argv);
