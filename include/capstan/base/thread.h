/* Starting a thread. */
#pragma once

#include <pthread.h>

/* Aborts if it cannot, as out of memory does. The name, of at most 15 bytes, shows in `top -H` and in debuggers.
 * The thread inherits the caller's signal mask. */
pthread_t thread_start(const char *name, void *(*run)(void *), void *argument);
