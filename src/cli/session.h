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
    char *selector;
    gboolean all_namespaces;
    bool json; /* this and the next are set by session_flags_check */
    json_t *labels;
} session_flags_t;

enum flag_set {
    FLAGS_CATALOG = 1 << 0,  /* for a command that reads addons */
    FLAGS_LIST = 1 << 1,     /* for one that takes many Clusters: -A and -l */
    FLAGS_POLICIES = 1 << 2, /* with FLAGS_LIST: -l selects policies, and all namespaces are the default */
};

/* The flags that all those commands take, and the given sets, for flags_parse. Free the table with g_free. */
GOptionEntry *session_flags_table(struct session_flags *flags, unsigned sets);

/* Prints one line and returns false if a flag, or the Cluster's name (which may be NULL), is wrong. */
bool session_flags_check(struct session_flags *flags, const char *cluster);

void session_flags_clear(struct session_flags *flags);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(session_flags_t, session_flags_clear)

typedef struct session {
    struct api *api;
    struct installation installation;
    struct options options; /* the server's, as far as they can be told from outside */
    const char *namespace;  /* NULL for all */
    char *home;             /* that of -n or the context, also with -A */
    const json_t *labels;   /* the selector of -l, or NULL */
    char *catalog_namespace;
    bool unregistered; /* it is certain that no ExtensionConfig has Cluster API call Capstan for the namespace */
} session_t;

/* Connects, and finds out what is installed; or prints one line and returns NULL. Borrows the flags. */
struct session *session_open(const struct session_flags *flags);
void session_free(struct session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(session_t, session_free)

/* Says that the Cluster, or for NULL any, is not where it has looked. Returns `status`. */
int session_tell_of_absence(const struct session *session, const char *name, int status);

/* A pass that reads live, over a Cluster in the session's namespace. */
struct pass session_pass(const struct session *session, const char *name);

/* A live snapshot of such a Cluster. A part that cannot be read says so itself. */
struct snapshot *session_observe(const struct session *session, const char *name, unsigned parts, GError **error);
