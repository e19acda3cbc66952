#include "commands.h"

#include "capstan/base/text.h"

#include <stdio.h>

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

    g_autoptr(GError) error = NULL;
    if (!g_option_context_parse(context, argc, argv, &error))
        return complain(false, "%s; see %s --help", error->message, command);
    if (usage->most_arguments >= 0 && *argc - 1 > usage->most_arguments)
        return complain(false, "unexpected argument \"%s\"; see %s --help", (*argv)[usage->most_arguments + 1],
                        command);
    return true;
}
