/* The records of one watched kind. Thread-safe. */
#pragma once

#include "capstan/kube/record.h"

struct store;

struct store *store_new(void);
void store_free(struct store *store);

/* False until a whole list has arrived: before that, a miss proves nothing. */
bool store_synced(struct store *store);

/* How many have arrived. Only with a list can its records go back, as they do after a restore of etcd. */
unsigned store_count_lists(struct store *store);

/* The highest resourceVersion that has been put in since the last list, or that came with it. */
uint64_t store_version(struct store *store);

/* Returns once that has reached `version`, or else at the deadline, which is in clock_monotonic_ms. */
void store_await(struct store *store, uint64_t version, int64_t deadline_ms);

/* NULL if there is none. */
struct record *store_get(struct store *store, const char *namespace, const char *name);

/* The records of a namespace whose `index` is this one, in name order, at a cost in proportion to their number. */
GPtrArray *store_by_index(struct store *store, const char *namespace, const char *index);
size_t store_count_index(struct store *store, const char *namespace, const char *index);

/* The records of a namespace, or of all for NULL, in no order. */
GPtrArray *store_all(struct store *store, const char *namespace);

/* The rest is for the store's one writer: a watch, or a test. */

/* Both return the record that had this name before, or NULL. */
struct record *store_put(struct store *store, const struct record *record);
struct record *store_remove(struct store *store, const char *namespace, const char *name);

/* Makes these the only records, in one step, and the store synced. Returns those that were there before. */
GPtrArray *store_replace(struct store *store, const GPtrArray *records);
