/* The seats that a Cluster's standing calls for. */
#pragma once

#include "book.h"
#include "capstan/rollout/ledger.h"

/* One Cluster in one policy. */
struct seating {
    struct book *book;
    const char *key;
    const struct report *report;
    char *const *reserved; /* the tracks on which an admission may have been stored that the report does not show */
    GPtrArray *seats;      /* gains those that are taken */
};

void seating_take(const struct seating *seating);
