/* The subcommands. Each gets the arguments from its own name on, and returns the exit status. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define DEFAULT_CATALOG "default-helm-addons-config"

enum {
    EXIT_USAGE = 2,
};

int serve_main(int argc, char **argv);
int status_main(int argc, char **argv);
int plan_main(int argc, char **argv);
int addons_main(int argc, char **argv);
int rollout_main(int argc, char **argv);
int history_main(int argc, char **argv);
int hold_main(int argc, char **argv);
int resume_main(int argc, char **argv);
int approve_main(int argc, char **argv);
int retry_main(int argc, char **argv);
int validate_main(int argc, char **argv);
int schema_main(int argc, char **argv);
int node_main(int argc, char **argv);
int names_main(int argc, char **argv);

struct usage {
    const char *arguments; /* "[CLUSTER]" */
    const char *summary;
    const char *examples;
    int most_arguments; /* -1 for any number */
};

/* Parses the flags, leaving the other arguments from argv[1] on. Prints one line and returns false if they are wrong.
 * --help prints the usage and exits. `more` is a second table of flags, or NULL. */
bool flags_parse(const struct usage *usage, const GOptionEntry *flags, const GOptionEntry *more, int *argc,
                 char ***argv);

/* Prints "capstan: <message>" as one line on stderr, and returns `status`. */
int complain(int status, const char *format, ...) G_GNUC_PRINTF(2, 3);
