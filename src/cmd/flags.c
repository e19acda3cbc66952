#include "commands.h"

#include "capstan/base/text.h"

#include <stdio.h>
#include <string.h>

enum {
    COMPLAINT_LIMIT = 4096,
};

int complain(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *line = text_one_line(message, COMPLAINT_LIMIT);
    fprintf(stderr, "capstan: %s\n", line);
    return status;
}

static const GOptionEntry *find_flag(const GOptionEntry *flags, const char *argument)
{
    const size_t length = strcspn(argument + 2, "=");
    for (const GOptionEntry *flag = flags; flag && flag->long_name; flag++) {
        if (argument[1] == '-' ? strlen(flag->long_name) == length && !strncmp(flag->long_name, argument + 2, length)
                               : argument[1] == flag->short_name)
            return flag;
    }
    return NULL;
}

/* Kubernetes users also write --switch=false, -v=2 and -ojson, none of which GLib knows. NULL drops the argument. */
static char *in_glib_form(const char *argument, const GOptionEntry *flags, const GOptionEntry *more)
{
    if (argument[0] != '-' || strlen(argument) <= 2)
        return g_strdup(argument);

    const GOptionEntry *flag = find_flag(flags, argument);
    if (!flag && !(flag = find_flag(more, argument)))
        return g_strdup(argument);

    const char *value = strchr(argument, '=');
    if (flag->arg == G_OPTION_ARG_NONE && text_equal(value, "=false"))
        return NULL;
    if (flag->arg == G_OPTION_ARG_NONE && text_equal(value, "=true"))
        return g_strconcat("--", flag->long_name, NULL);
    if (flag->arg != G_OPTION_ARG_NONE && argument[1] != '-')
        return g_strconcat("--", flag->long_name, "=", argument + (argument[2] == '=' ? 3 : 2), NULL);
    return g_strdup(argument);
}

static void rewrite_arguments(int *argc, char **argv, const GOptionEntry *flags, const GOptionEntry *more)
{
    int kept = 1;
    for (int i = 1; i < *argc; i++) {
        g_autofree char *argument = in_glib_form(argv[i], flags, more);
        if (argument)
            argv[kept++] = (char *)g_intern_string(argument); /* it must live as long as argv */
    }
    *argc = kept;
    argv[kept] = NULL;
}

bool flags_parse(const struct usage *usage, const GOptionEntry *flags, const GOptionEntry *more, int *argc,
                 char ***argv)
{
    g_autofree char *command = g_strconcat("capstan ", (*argv)[0], NULL);
    g_set_prgname(command);

    g_autoptr(GOptionContext) context = g_option_context_new(usage->arguments);
    g_autofree char *examples = g_strconcat("Examples:\n", usage->examples, NULL);
    g_option_context_set_summary(context, usage->summary);
    g_option_context_set_description(context, examples);
    g_option_context_add_main_entries(context, flags, NULL);
    if (more)
        g_option_context_add_main_entries(context, more, NULL);

    rewrite_arguments(argc, *argv, flags, more);
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, argc, argv, &error))
        return complain(false, "%s; see %s --help", error->message, command);
    if (usage->most_arguments >= 0 && *argc - 1 > usage->most_arguments)
        return complain(false, "unexpected argument \"%s\"; see %s --help", (*argv)[usage->most_arguments + 1],
                        command);
    return true;
}
