#include "capstan/base/metrics.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    LABEL_LIMIT = G_N_ELEMENTS(NO_LABELS.values),
};

enum metric_type {
    COUNTER,
    GAUGE,
    HISTOGRAM,
};

struct family {
    enum metric_type type;
    const char *name;
    const char *help;
    const char *labels[LABEL_LIMIT];
};

static const struct family families[] = {
    [METRIC_HOOK_CALLS] = { COUNTER, "capstan_hook_calls_total", "Hook calls answered.", { "hook", "outcome" } },
    [METRIC_HOOK_SECONDS] = { HISTOGRAM,
                              "capstan_hook_duration_seconds",
                              "Time from the last byte of a hook's request to its answer.",
                              { "hook", "outcome" } },
    [METRIC_API_REQUESTS] = { COUNTER,
                              "capstan_api_requests_total",
                              "Requests made to Kubernetes API servers.",
                              { "site", "verb", "code" } },
    [METRIC_WATCH_RESTARTS] = { COUNTER, "capstan_watch_restarts_total", "Watches restarted.", { "kind", "reason" } },
    [METRIC_RECONCILES] = { COUNTER, "capstan_reconciles_total", "Reconciles that have ended.", { "kind", "outcome" } },
    [METRIC_QUEUE_DEPTH] = { GAUGE, "capstan_queue_depth", "Clusters waiting for a worker.", { NULL } },
    [METRIC_ADDONS] = { GAUGE, "capstan_addons", "Addons by state.", { "state" } },
    [METRIC_UPGRADES] = { GAUGE, "capstan_upgrades", "Upgrades by state.", { "state" } },
    [METRIC_LEADER] = { GAUGE, "capstan_leader", "1 while this replica is the one that acts.", { NULL } },
    [METRIC_CERTIFICATE_EXPIRY] = { GAUGE,
                                    "capstan_certificate_expiry_timestamp_seconds",
                                    "When the serving certificate expires, since the epoch.",
                                    { NULL } },
    [METRIC_REFUSALS] = { COUNTER,
                          "capstan_refusals_total",
                          "Requests and connections that the hook server turned away.",
                          { "reason" } },
    [METRIC_ROLLOUT_STATE] = { GAUGE,
                               "capstan_rollout_policy_state",
                               "1 for the state that a RolloutPolicy is in.",
                               { "policy", "state" } },
    [METRIC_ROLLOUT_CLUSTERS] = { GAUGE,
                                  "capstan_rollout_clusters",
                                  "Clusters by state, summed over a RolloutPolicy's open changes.",
                                  { "policy", "state" } },
    /* Prometheus gives the label "namespace" to the pod that it scrapes. */
    [METRIC_CLUSTER_STATUS] = { GAUGE,
                                "capstan_cluster_status",
                                "1 for each managed Cluster, with the state of its nodes and of its addons.",
                                { "cluster_namespace", "cluster", "nodes", "addons" } },
};

/* From an answer out of memory up to the hooks' timeout. */
static const double bucket_bounds[] = { 0.0001, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10 };

struct series {
    struct labels labels; /* which point into `copies` */
    char *copies[LABEL_LIMIT];
    double value; /* of a histogram, the sum */
    uint64_t count;
    uint64_t buckets[G_N_ELEMENTS(bucket_bounds)];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GTree *all_series[G_N_ELEMENTS(families)]; /* struct labels to struct series; NULL until the first is made */

/* An absent value sorts first, so the series that begin with some labels follow those labels directly. */
static int labels_compare(gconstpointer left, gconstpointer right, G_GNUC_UNUSED gpointer unused)
{
    const struct labels *a = left;
    const struct labels *b = right;
    int order = 0;
    for (size_t i = 0; i < LABEL_LIMIT && order == 0; i++)
        order = g_strcmp0(a->values[i], b->values[i]);
    return order;
}

static bool labels_begin_with(const struct labels *labels, const struct labels *first)
{
    for (size_t i = 0; i < LABEL_LIMIT && first->values[i]; i++)
        if (g_strcmp0(labels->values[i], first->values[i]) != 0)
            return false;
    return true;
}

static void series_free(struct series *series)
{
    for (size_t i = 0; i < LABEL_LIMIT; i++)
        g_free(series->copies[i]);
    g_free(series);
}

/* Under the lock. */
static struct series *series_peek(enum metric metric, struct labels labels)
{
    if (!all_series[metric])
        all_series[metric] = g_tree_new_full(labels_compare, NULL, NULL, (GDestroyNotify)series_free);
    struct series *series = g_tree_lookup(all_series[metric], &labels);
    if (series)
        return series;

    series = g_new0(struct series, 1);
    for (size_t i = 0; i < LABEL_LIMIT; i++)
        series->labels.values[i] = series->copies[i] = g_strdup(labels.values[i]);
    g_tree_insert(all_series[metric], &series->labels, series);
    return series;
}

void metric_add(enum metric metric, struct labels labels, double amount)
{
    pthread_mutex_lock(&lock);
    series_peek(metric, labels)->value += amount;
    pthread_mutex_unlock(&lock);
}

void metric_set(enum metric metric, struct labels labels, double value)
{
    pthread_mutex_lock(&lock);
    series_peek(metric, labels)->value = value;
    pthread_mutex_unlock(&lock);
}

void metric_observe(enum metric metric, struct labels labels, double value)
{
    pthread_mutex_lock(&lock);
    struct series *series = series_peek(metric, labels);
    series->value += value;
    series->count++;
    for (size_t i = 0; i < G_N_ELEMENTS(bucket_bounds); i++)
        series->buckets[i] += value <= bucket_bounds[i];
    pthread_mutex_unlock(&lock);
}

void metric_remove(enum metric metric, struct labels labels)
{
    pthread_mutex_lock(&lock);
    while (all_series[metric]) {
        GTreeNode *node = g_tree_lower_bound(all_series[metric], &labels);
        if (!node || !labels_begin_with(g_tree_node_key(node), &labels))
            break;
        g_tree_remove(all_series[metric], g_tree_node_key(node));
    }
    pthread_mutex_unlock(&lock);
}

static void append_label(GString *text, const char *name, const char *value)
{
    g_string_append_printf(text, "%s%s=\"", text->len > 0 ? "," : "", name);
    for (const char *at = value; at && *at; at++) {
        if (strchr("\\\"\n", *at))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(text, '"');
}

static void append_sample(GString *text, const char *name, const char *suffix, const char *labels, double value)
{
    if (*labels)
        g_string_append_printf(text, "%s%s{%s} %.15g\n", name, suffix, labels, value);
    else
        g_string_append_printf(text, "%s%s %.15g\n", name, suffix, value);
}

static void append_bucket(GString *text, const char *name, const char *labels, const char *bound, uint64_t count)
{
    g_autoptr(GString) bounded = g_string_new(labels);
    append_label(bounded, "le", bound);
    append_sample(text, name, "_bucket", bounded->str, (double)count);
}

static void append_series(GString *text, const struct family *family, const struct series *series)
{
    g_autoptr(GString) labels = g_string_new(NULL);
    for (size_t i = 0; i < LABEL_LIMIT && family->labels[i]; i++)
        append_label(labels, family->labels[i], series->labels.values[i]);

    if (family->type != HISTOGRAM) {
        append_sample(text, family->name, "", labels->str, series->value);
        return;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(bucket_bounds); i++) {
        g_autofree char *bound = g_strdup_printf("%g", bucket_bounds[i]);
        append_bucket(text, family->name, labels->str, bound, series->buckets[i]);
    }
    append_bucket(text, family->name, labels->str, "+Inf", series->count);
    append_sample(text, family->name, "_sum", labels->str, series->value);
    append_sample(text, family->name, "_count", labels->str, (double)series->count);
}

static void append_heading(GString *text, enum metric_type type, const char *name, const char *help)
{
    static const char *const type_names[] = { [COUNTER] = "counter", [GAUGE] = "gauge", [HISTOGRAM] = "histogram" };
    g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type_names[type]);
}

static void append_single(GString *text, enum metric_type type, const char *name, const char *help, double value)
{
    append_heading(text, type, name, help);
    append_sample(text, name, "", "", value);
}

static void append_process(GString *text)
{
    struct timespec cpu = { 0 };
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    append_single(text, COUNTER, "process_cpu_seconds_total", "User and system CPU time spent.",
                  (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9);

    /* The second number in statm is the count of resident pages. */
    g_autofree char *statm = NULL;
    const char *resident = g_file_get_contents("/proc/self/statm", &statm, NULL, NULL) ? strchr(statm, ' ') : NULL;
    if (resident)
        append_single(text, GAUGE, "process_resident_memory_bytes", "Resident memory.",
                      strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE));
}

char *metrics_render(void)
{
    GString *text = g_string_new(NULL);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++) {
        GTreeNode *node = all_series[i] ? g_tree_node_first(all_series[i]) : NULL;
        if (node)
            append_heading(text, families[i].type, families[i].name, families[i].help);
        for (; node; node = g_tree_node_next(node))
            append_series(text, &families[i], g_tree_node_value(node));
    }
    pthread_mutex_unlock(&lock);
    append_process(text);
    return g_string_free(text, false);
}
