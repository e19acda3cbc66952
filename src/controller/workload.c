#include "workload.h"

#include "capstan/base/log.h"

struct job *workload_read_job(struct api *api, const char *name, GPtrArray **out_pods, GError **error)
{
    GError *cause = NULL;
    struct job *job = (struct job *)api_get(api, &job_resource, JOB_NAMESPACE, name, &cause);
    if (!tolerate_absence_take(cause, error) || !job || job->complete)
        return job;

    g_autofree char *labels = g_strconcat(LABEL_JOB "=", name, NULL);
    *out_pods = api_list(api, &pod_resource, &(struct selector){ .namespace = JOB_NAMESPACE, .labels = labels }, error);
    return job;
}

/* A connection's error has timings in it, and a message that changed on every try would be written on every try. */
char *workload_explain(struct pass *pass, const GError *error)
{
    if (!error)
        return NULL;
    g_autofree char *key = g_strconcat(pass->namespace, "/", pass->name, NULL);
    log_debug(key, "reading the workload cluster: %s", error->message);
    if (!error_is(error, ERROR_UNAVAILABLE))
        return g_strdup(error->message);
    pass->workload_silent = pass->workload != NULL;
    return g_strdup(pass->workload ? WORKLOAD_SILENT : "its kubeconfig cannot be read");
}
