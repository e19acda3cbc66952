/* upgrade.windows, upgrade.soak and upgrade.checks: when an operator says that it is safe to go on. */
#pragma once

#include "capstan/capi/window.h"

enum {
    WINDOW_COUNT_LIMIT = 16,
    CHECK_COUNT_LIMIT = 16,
};

/* In the order in which an operation comes to them. */
enum check_point {
    BEFORE_UPGRADE,
    BEFORE_WORKERS,
    BEFORE_MACHINE,
    AFTER_MACHINE,
    AFTER_UPGRADE,
    CHECK_POINT_COUNT,
};

/* As users write them: "beforeUpgrade". The list ends in NULL. */
extern const char *const check_point_names[CHECK_POINT_COUNT + 1];

enum check_kind {
    CHECK_OBJECT,
    CHECK_JOB,
    CHECK_APPROVAL,
};

/* An object of the workload cluster, never a Secret, and what is expected of it. */
struct object_check {
    char *api_version;
    char *kind;
    char *namespace; /* NULL for a kind that has none */
    char *name;
    char *condition; /* the type of a condition that must be True; or NULL, and the next two are set */
    char *path;
    char *value; /* as text, even if it was written as a number or as true */
};

struct job_check {
    json_t *job;           /* as settings.job; it may have other members too */
    char *service_account; /* or NULL */
    bool on_node;
};

struct user_check {
    char *name;      /* a DNS label, which no other check has */
    unsigned points; /* bit i: it applies at enum check_point i */
    enum check_kind kind;
    int64_t timeout_ms; /* 0 for none, which a Job never has */
    struct object_check object;
    struct job_check job;
};

typedef struct safeguards {
    GPtrArray *windows;
    GPtrArray *checks; /* of user_check, as listed */
    int64_t soak_ms;
} safeguards_t;

/* Reads those three members of `upgrade`. Another extension may have members there, so it refuses only one that is
 * nearly named as they are. An error names the field under `path`, and the fix. */
struct safeguards *safeguards_parse(const json_t *upgrade, const char *path, GError **error);

/* What is wrong with each window and check, where safeguards_parse gives only the first: ".checks[1].when is ...". */
GPtrArray *safeguards_list_problems(const json_t *upgrade);

bool safeguards_are_empty(const struct safeguards *safeguards);
void safeguards_free(struct safeguards *safeguards);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(safeguards_t, safeguards_free)

/* NULL if the object is as expected. If not, what it shows instead, with any value quoted and capped:
 * `status.ceph.health is "HEALTH_WARN", not "HEALTH_OK"`. */
char *object_check_mismatch(const struct object_check *check, const json_t *object);

/* The NAME of each TARGET:NAME in the text of capstan/approve. An error names the annotation. */
char **approvals_parse_names(const char *text, GError **error);
