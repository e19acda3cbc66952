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
    if (argument[0] != '-' || argument[1] == '\0')
        return NULL;
    const size_t length = strcspn(argument + 2, "=");
    for (const GOptionEntry *flag = flags; flag && flag->long_name; flag++) {
        if (argument[1] == '-' ? strlen(flag->long_name) == length && !strncmp(flag->long_name, argument + 2, length)
                               : argument[1] == flag->short_name)
            return flag;
    }
    return NULL;
}

/* GLib would turn a switch on whatever its value. These are the values that Go's flags take. */
static bool set_switch(const GOptionEntry *flag, const char *argument)
{
    static const char *const on[] = { "=true", "=True", "=TRUE", "=t", "=T", "=1", NULL };
    static const char *const off[] = { "=false", "=False", "=FALSE", "=f", "=F", "=0", NULL };
    const char *value = strchr(argument, '=');
    const bool is_on = !value || g_strv_contains(on, value);
    if (!is_on && !g_strv_contains(off, value))
        return complain(false, "--%s \"%.100s\" is neither true nor false", flag->long_name, value + 1);
    *(gboolean *)flag->arg_data = is_on;
    return true;
}

/* Kubernetes users also write -v=2 and -ojson, which GLib does not know. The result lives as long as argv. */
static char *in_long_form(const GOptionEntry *flag, const char *argument)
{
    g_autofree char *text = g_strconcat("--", flag->long_name, "=", argument + (argument[2] == '=' ? 3 : 2), NULL);
    return (char *)g_intern_string(text);
}

/* Takes the switches out, and leaves the rest in a form that GLib reads. */
static bool rewrite_arguments(int *argc, char **argv, const GOptionEntry *flags, const GOptionEntry *more)
{
    int kept = 1;
    for (int i = 1; i < *argc; i++) {
        const GOptionEntry *flag = find_flag(flags, argv[i]);
        if (!flag)
            flag = find_flag(more, argv[i]);
        const bool short_with_more = flag && argv[i][1] != '-' && argv[i][2] != '\0';
        if (!flag || flag->arg != G_OPTION_ARG_NONE)
            argv[kept++] = short_with_more ? in_long_form(flag, argv[i]) : argv[i];
        else if (short_with_more && argv[i][2] != '=')
            argv[kept++] = argv[i]; /* several switches in one: -Aw */
        else if (!set_switch(flag, argv[i]))
            return false;
    }
    *argc = kept;
    argv[kept] = NULL;
    return true;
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

    if (!rewrite_arguments(argc, *argv, flags, more))
        return false;
    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, argc, argv, &error))
        return complain(false, "%s; see %s --help", error->message, command);
    if (usage->most_arguments >= 0 && *argc - 1 > usage->most_arguments)
        return complain(false, "unexpected argument \"%s\"; see %s --help", (*argv)[usage->most_arguments + 1],
                        command);
    return true;
}
