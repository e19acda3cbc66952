#include "capstan/base/thread.h"

#include <glib.h>

pthread_t thread_start(const char *name, void *(*run)(void *), void *argument)
{
    pthread_t thread;
    const int failure = pthread_create(&thread, NULL, run, argument);
    if (failure)
        g_error("cannot start the %s thread: %s", name, g_strerror(failure));
    pthread_setname_np(thread, name);
    return thread;
}
