#include "commands.h"

#include "capstan/base/clock.h"
#include "capstan/base/log.h"
#include "capstan/kube/api.h"

#include <locale.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

static int version_main(int argc, char **argv)
{
    static const struct usage usage = { .summary = "Prints Capstan's version.", .examples = "  capstan version\n" };
    if (!flags_parse(&usage, (const GOptionEntry[]){ { 0 } }, NULL, &argc, &argv))
        return EXIT_USAGE;
    puts("capstan " CAPSTAN_VERSION);
    return EXIT_SUCCESS;
}

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary; /* NULL for one that is not for people */
} commands[] = {
    { "serve", serve_main, "run the runtime extension" },
    { "status", status_main, "show how Clusters, their addons and their upgrades stand" },
    { "plan", plan_main, "show what an upgrade, an edit or a whole commit would change" },
    { "addons", addons_main, "show which Clusters run which version of an addon" },
    { "rollout", rollout_main, "show how far a change has come through the waves of a fleet" },
    { "history", history_main, "show past upgrades, maintenance and addon changes" },
    { "hold", hold_main, "start no more work on a Cluster's nodes" },
    { "resume", resume_main, "end a hold" },
    { "approve", approve_main, "give an approval that a check asks for" },
    { "retry", retry_main, "go on with a Cluster's failed upgrade or maintenance" },
    { "validate", validate_main, "check addon ConfigMaps, Clusters and RolloutPolicies, offline" },
    { "schema", schema_main, "print the ClusterClass variable's definition" },
    { "node", node_main, "what Capstan's Jobs run on a node" },
    { "version", version_main, "print the version" },
    { "__names", names_main, NULL },
};

static int print_usage(FILE *stream, int status)
{
    fputs("Capstan keeps Cluster API clusters' Helm addons at their versions and upgrades their machines in place.\n\n"
          "Usage:\n  capstan COMMAND [flags]\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (commands[i].summary)
            fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    fputs("\nRun `capstan COMMAND --help` for a command's flags and examples.\n", stream);
    return status;
}

/* jansson would hand back NULL, which reads as "absent". Out of memory aborts instead, as it does in GLib. */
static void *allocate_or_abort(size_t size)
{
    return g_malloc(MAX(size, 1));
}

/* When the API server goes away every watch fails at once, and one line says as much as ten. */
static void tell_of_trouble(const char *message)
{
    static _Atomic int64_t quiet_until_ms;
    const int64_t now_ms = clock_monotonic_ms();
    int64_t until_ms = quiet_until_ms;
    if (now_ms >= until_ms && atomic_compare_exchange_strong(&quiet_until_ms, &until_ms, now_ms + MINUTE_MS))
        complain(0, "what is shown may be out of date: %s", message);
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "C.UTF-8"); /* GLib converts arguments and help text by it */
    signal(SIGPIPE, SIG_IGN);
    json_set_alloc_funcs(allocate_or_abort, g_free);
    json_object_seed(0);
    api_global_init();
    log_divert(tell_of_trouble); /* until `serve` configures its log */

    if (argc < 2)
        return print_usage(stderr, EXIT_USAGE);
    const char *name = g_str_equal(argv[1], "--version") ? "version" : argv[1];
    if (g_strv_contains((const char *const[]){ "help", "--help", "-h", NULL }, name))
        return print_usage(stdout, EXIT_SUCCESS);

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(name, commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    if (*name == '-')
        return complain(EXIT_USAGE, "the command comes before its flags; see capstan --help");
    return complain(EXIT_USAGE, "unknown command \"%s\"; see capstan --help", name);
}
