/* Kubernetes Events. A thread of their own sends them, so that none delays or fails the work it tells of. */
#pragma once

#include "capstan/kube/api.h"

struct recorder;

struct recorder *recorder_start(struct api *api, const char *instance);

/* Never blocks: when the backlog is full the Event is dropped. A `cause` becomes its label capstan/reason. */
void recorder_add(struct recorder *recorder, const struct resource *resource, const struct record *about,
                  enum event_type type, const char *reason, const char *message, const char *cause);

/* Sends what it can of the backlog within a moment, then frees the recorder. */
void recorder_stop(struct recorder *recorder);
