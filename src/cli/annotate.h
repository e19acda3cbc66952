/* What the commands that steer Capstan share. Each sets one annotation on a Cluster, and prints what it did. */
#pragma once

#include "commands.h"

#include "capstan/model/blocker.h"
#include "capstan/model/snapshot.h"

struct edit {
    bool wanted;         /* if not, nothing is written */
    char *value;         /* NULL removes the annotation */
    char *message;       /* what follows from the edit, or why there is none */
    GPtrArray *blockers; /* those that it acts on */
};

struct annotator {
    struct usage usage;
    const char *annotation;
    /* Pure. The snapshot has PART_MACHINES. */
    void (*decide)(const struct snapshot *snapshot, int64_t now_ms, struct edit *edit);
};

int annotator_main(const struct annotator *annotator, int argc, char **argv);
