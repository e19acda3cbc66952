/* Threads for the calls that memory cannot answer. Every function here is called on the loop's thread. */
#pragma once

#include "capstan/hooks/protocol.h"
#include "capstan/hooks/request.h"

#include <event2/event.h>

struct workers;
struct hook_job;
struct hook_call;

/* Runs on the loop, once for each job that was not cancelled. The job is gone by then. */
typedef void workers_callback(struct hook_call *call, const struct hook_response *response);

struct workers *workers_new(struct event_base *loop, const struct router *router, workers_callback *finished);

/* Waits for the handlers that are running. All jobs must have finished or been cancelled. */
void workers_free(struct workers *workers);

/* NULL when the backlog is full. */
struct hook_job *workers_submit_take(struct workers *workers, const struct hook *hook, struct parsed_request *request,
                                     struct hook_call *call);

/* A job that still waits never runs; the answer of one that has started is thrown away. */
void workers_cancel(struct workers *workers, struct hook_job *job);
