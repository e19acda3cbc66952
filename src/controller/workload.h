/* What the readers of a workload cluster share. */
#pragma once

#include "capstan/controller/pass.h"

#define WORKLOAD_SILENT "its API server does not answer"

/* One of Capstan's Jobs and, unless it is complete, its pods. NULL without an error if it is absent. */
struct job *workload_read_job(struct api *api, const char *name, GPtrArray **out_pods, GError **error);

/* A read's error as a view tells it; NULL for NULL. After silence, the pass reads no more from that cluster. */
char *workload_explain(struct pass *pass, const GError *error);
