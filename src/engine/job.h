/* The Jobs that Capstan runs in a workload cluster: for an executor, and for a check. */
#pragma once

#include "engine.h"

struct job_plan {
    const char *name;
    const char *container;       /* its name */
    const json_t *settings;      /* image, command, args, imagePullSecrets and env, as in upgrade.inPlace.job */
    json_t *env;                 /* Capstan's own variables; taken */
    const char *version;         /* for the image's placeholders; NULL to take the image as it is */
    const char *node;            /* it runs there, with every privilege; or NULL, anywhere and with none */
    const char *service_account; /* or NULL */
    bool as_root;                /* whatever user its image names */
    int64_t deadline_ms;
    const char *near; /* without a `node`, the one that the scheduler should prefer; or NULL */
};

/* "WHAT-OF-HASH", new for each attempt. */
char *job_name(const char *what, const char *of, const char *attempt, int64_t now_ms);

/* Adds a variable, unless its value is NULL. */
void job_env_add(json_t *env, const char *name, const char *value);

/* The text with each "$" doubled, since Kubernetes would expand "$(NAME)" in an argument or a variable. */
json_t *job_literal(const char *text);

void job_create(struct engine *engine, const struct job_plan *plan);
void job_delete(struct engine *engine, const char *name);
json_t *job_patch_spec(struct engine *engine, const struct job *job, json_t *spec);

/* The pod that cannot start or has failed, or NULL. */
const struct pod *job_troubled_pod(const GPtrArray *pods);

/* If its image cannot be pulled, suspends the Job and says so. Else NULL. */
struct blocker *job_stop_if_stuck(struct engine *engine, const struct job *job, const GPtrArray *pods);

/* How a Job that has not ended stands. */
struct blocker *job_progress(const struct job *job, const GPtrArray *pods);

/* Of a Job that has failed, with the end of its log, or that is NULL because it was deleted. */
struct blocker *job_failure(const char *name, const struct job *job, const GPtrArray *pods);

#define JOB_BLOCKER(name, ...) blocker_about("Job", name, __VA_ARGS__)
