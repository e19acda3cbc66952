/* What `capstan validate` found: each line once, as Clusters that share a ConfigMap share its problems. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct findings findings_t;

struct findings *findings_new(void);
void findings_free(struct findings *findings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(findings_t, findings_free)

/* `line` may be 0, and `subject` NULL. */
void findings_add(struct findings *findings, const char *file, int line, bool warning, const char *subject,
                  const char *text);
size_t findings_count(const struct findings *findings, bool warnings);

/* To standard output, by file and line. */
void findings_print(const struct findings *findings);
