/* A limit on requests a second, with bursts of twice as many. Namespaces take turns. Thread-safe. */
#pragma once

struct flag;
struct limiter;

struct limiter *limiter_new(int per_second);
void limiter_free(struct limiter *limiter); /* takes NULL */

/* Returns when one request may be made, or as soon as the flag is raised. */
void limiter_wait(struct limiter *limiter, const char *namespace, const struct flag *cancel);
