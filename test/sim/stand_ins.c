/* What else Capstan would ask of the system. Like api_server.c, these take the real functions' place at link time. */
#include "schedule.h"

#include "capstan/base/log.h"
#include "capstan/base/thread.h"
#include "capstan/kube/lease.h"
#include "capstan/kube/watch.h"

/* The clock shares its file with functions that are wanted, so the linker's --wrap replaces it. */
int64_t __wrap_clock_now_ms(void);
int64_t __wrap_clock_monotonic_ms(void);

int64_t __wrap_clock_now_ms(void)
{
    return schedule.now_ms;
}

int64_t __wrap_clock_monotonic_ms(void)
{
    return schedule.now_ms - START_MS + 1;
}

/* The only thread would be the timer of a queue that nothing is put in. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
    (void)name;
    (void)run;
    (void)argument;
    return pthread_self(); /* joining which fails at once */
}

struct kube_config *kube_config_from_secret(const char *text, size_t length, GError **error)
{
    static max_align_t any;
    (void)text;
    (void)length;
    (void)error;
    return (struct kube_config *)&any;
}

void kube_config_free(struct kube_config *config)
{
    (void)config;
}

bool lease_held(struct lease *lease)
{
    (void)lease;
    return true;
}

/* The simulation feeds the stores itself, so no watch is ever started. */
struct watch *watch_start(struct api *api, const struct resource *resource, const struct selector *selector,
                          struct store *store, struct watch_listener listener)
{
    (void)api;
    (void)selector;
    (void)store;
    (void)listener;
    g_error("a watch of %s was started", resource->plural);
}

void watch_wake(struct watch *watch)
{
    (void)watch;
}

void watch_stop(struct watch *watch)
{
    (void)watch;
}

/* The log repeats the Events, which the timeline shows. */
#define DEFINE_SILENT(level)                                                                                           \
    void log_##level(const char *cluster, const char *format, ...)                                                     \
    {                                                                                                                  \
        (void)cluster;                                                                                                 \
        (void)format;                                                                                                  \
    }

DEFINE_SILENT(debug)
DEFINE_SILENT(info)
DEFINE_SILENT(warning)
DEFINE_SILENT(error)
