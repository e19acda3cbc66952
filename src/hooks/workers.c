#include "workers.h"

#include "capstan/base/text.h"
#include "capstan/base/thread.h"
#include "capstan/hooks/limits.h"

struct hook_job {
    GList link;
    const struct hook *hook;
    struct parsed_request *request;
    struct hook_response response;
    struct hook_call *call; /* the loop's alone; NULL once cancelled */
    bool started;           /* under the lock */
};

struct workers {
    const struct router *router;
    workers_callback *finished;
    struct event *wake_loop;
    pthread_t threads[LIMIT_WORKERS];
    size_t backlog_calls; /* the loop's alone */
    size_t backlog_bytes; /* likewise */

    pthread_mutex_t lock;
    pthread_cond_t wake_worker;
    GQueue waiting;
    GQueue running;
    GQueue done;
    bool stopping;
};

static void job_free(struct workers *workers, struct hook_job *job)
{
    workers->backlog_calls--;
    workers->backlog_bytes -= job->request->weight_bytes;
    request_free(job->request);
    response_clear(&job->response);
    g_free(job);
}

/* The calls that are about no Cluster count as one namespace. */
static unsigned count_running_beside(const struct workers *workers, const struct hook_job *job)
{
    unsigned count = 0;
    for (const GList *link = workers->running.head; link; link = link->next) {
        const struct hook_job *other = link->data;
        count += text_equal(text_or_empty(other->request->view.namespace), text_or_empty(job->request->view.namespace));
    }
    return count;
}

/* Of the jobs whose namespace has room, the first of those that have the fewest threads; or NULL. */
static struct hook_job *peek_next(const struct workers *workers)
{
    struct hook_job *next = NULL;
    unsigned fewest = LIMIT_NAMESPACE_WORKERS;
    for (const GList *link = workers->waiting.head; link && fewest > 0; link = link->next) {
        const unsigned count = count_running_beside(workers, link->data);
        if (count < fewest) {
            fewest = count;
            next = link->data;
        }
    }
    return next;
}

/* NULL means stop. What waits by then is left to the threads that still run. */
static struct hook_job *await_job(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    struct hook_job *job;
    while (!(job = peek_next(workers)) && !workers->stopping)
        pthread_cond_wait(&workers->wake_worker, &workers->lock);
    if (job) {
        g_queue_unlink(&workers->waiting, &job->link);
        g_queue_push_tail_link(&workers->running, &job->link);
        job->started = true;
    }
    pthread_mutex_unlock(&workers->lock);
    return job;
}

static void *work(void *argument)
{
    struct workers *workers = argument;
    for (struct hook_job *job; (job = await_job(workers)) != NULL;) {
        job->response = router_call(workers->router, job->hook, &job->request->view, HOOK_ON_WORKER);

        pthread_mutex_lock(&workers->lock);
        g_queue_unlink(&workers->running, &job->link);
        g_queue_push_tail_link(&workers->done, &job->link);
        if (workers->waiting.head) /* This thread may take another job than the one that it has made room for. */
            pthread_cond_signal(&workers->wake_worker);
        pthread_mutex_unlock(&workers->lock);
        event_active(workers->wake_loop, 0, 0);
    }
    return NULL;
}

static void deliver(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    GQueue done = workers->done;
    g_queue_init(&workers->done);
    pthread_mutex_unlock(&workers->lock);

    for (const GList *link; (link = g_queue_pop_head_link(&done)) != NULL;) {
        struct hook_job *job = link->data;
        if (job->call)
            workers->finished(job->call, &job->response);
        job_free(workers, job);
    }
}

static void on_wake(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *workers)
{
    deliver(workers);
}

struct workers *workers_new(struct event_base *loop, const struct router *router, workers_callback *finished)
{
    struct workers *workers = g_new(struct workers, 1);
    *workers = (struct workers){
        .router = router,
        .finished = finished,
        .wake_loop = event_new(loop, -1, 0, on_wake, workers),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake_worker = PTHREAD_COND_INITIALIZER,
    };
    for (size_t i = 0; i < LIMIT_WORKERS; i++)
        workers->threads[i] = thread_start("hook worker", work, workers);
    return workers;
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->wake_worker);
    pthread_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < LIMIT_WORKERS; i++)
        pthread_join(workers->threads[i], NULL);

    deliver(workers);
    event_free(workers->wake_loop);
    pthread_cond_destroy(&workers->wake_worker);
    pthread_mutex_destroy(&workers->lock);
    g_free(workers);
}

struct hook_job *workers_submit_take(struct workers *workers, const struct hook *hook, struct parsed_request *request,
                                     struct hook_call *call)
{
    /* Only calls that bring a whole document are weighed, so that they cannot crowd out the gate. */
    const bool heavy = request->view.document && workers->backlog_bytes >= LIMIT_BACKLOG_BYTES;
    if (heavy || workers->backlog_calls >= LIMIT_BACKLOG_CALLS) {
        request_free(request);
        return NULL;
    }
    workers->backlog_calls++;
    workers->backlog_bytes += request->weight_bytes;

    struct hook_job *job = g_new(struct hook_job, 1);
    *job = (struct hook_job){ .link.data = job, .hook = hook, .request = request, .call = call };
    pthread_mutex_lock(&workers->lock);
    g_queue_push_tail_link(&workers->waiting, &job->link);
    pthread_cond_signal(&workers->wake_worker);
    pthread_mutex_unlock(&workers->lock);
    return job;
}

void workers_cancel(struct workers *workers, struct hook_job *job)
{
    job->call = NULL;
    pthread_mutex_lock(&workers->lock);
    const bool started = job->started;
    if (!started)
        g_queue_unlink(&workers->waiting, &job->link);
    pthread_mutex_unlock(&workers->lock);
    if (!started)
        job_free(workers, job);
}
