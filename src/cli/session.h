/* How the commands reach the management cluster, by kubectl's habits. */
#pragma once

#include "capstan/controller/observe.h"

typedef struct session_flags {
    char *kubeconfig;
    char *context;
    char *namespace;
    char *catalog_namespace;
    char *catalog_name;
    char *output;
    bool json; /* set by session_flags_check */
} session_flags_t;

/* The flags that those commands take, for flags_parse. Free the table with g_free. */
GOptionEntry *session_flags_table(struct session_flags *flags, bool reads_addons);

/* Prints one line and returns false if a flag, or the Cluster's name (which may be NULL), is wrong. */
bool session_flags_check(struct session_flags *flags, const char *cluster);

void session_flags_clear(struct session_flags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(session_flags_t, session_flags_clear)

typedef struct session {
    struct api *api;
    struct installation installation;
    struct options options; /* the server's, as far as they can be told from outside */
    char *namespace;        /* NULL for all */
    char *catalog_namespace;
    bool unregistered; /* it is certain that no ExtensionConfig has Cluster API call Capstan for the namespace */
} session_t;

/* Connects, and finds out what is installed. Borrows the flags. */
struct session *session_open(const struct session_flags *flags, bool all_namespaces, GError **error);
void session_free(struct session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(session_t, session_free)

/* A pass that reads live, over a Cluster in the session's namespace. */
struct pass session_pass(const struct session *session, const char *name);

/* A live snapshot of such a Cluster. A part that cannot be read says so itself. */
struct snapshot *session_observe(const struct session *session, const char *name, unsigned parts, GError **error);

/* Turns the API server's 404 for a Cluster into a line that says where it was looked for. */
void session_explain_absence(const struct session *session, const char *name, GError **error);
