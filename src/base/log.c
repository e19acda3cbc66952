#include "capstan/base/log.h"

#include "capstan/base/clock.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"

#include <stdio.h>

enum {
    LINE_LIMIT = 4096,
};

static enum log_format chosen_format;
static int chosen_verbosity;
static void (*diversion)(const char *message);

void log_configure(enum log_format format, int verbosity)
{
    chosen_format = format;
    chosen_verbosity = verbosity;
    diversion = NULL;
}

void log_divert(void (*tell)(const char *message))
{
    chosen_verbosity = -1;
    diversion = tell;
}

G_GNUC_PRINTF(3, 0)
static void write_line(const char *level, const char *cluster, const char *format, va_list arguments)
{
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    g_autofree char *message = text_one_line(raw, LINE_LIMIT);
    g_autofree char *time = clock_format(clock_now_ms());

    if (diversion) {
        diversion(message);
    } else if (chosen_format == LOG_FORMAT_JSON) {
        json_auto_t *line =
            json_pack("{ss ss ss* ss}", "time", time, "level", level, "cluster", cluster, "message", message);
        g_autofree char *text = json_to_text(line);
        fprintf(stderr, "%s\n", text);
    } else if (cluster) {
        fprintf(stderr, "%s %-7s cluster=%s %s\n", time, level, cluster, message);
    } else {
        fprintf(stderr, "%s %-7s %s\n", time, level, message);
    }
}

#define DEFINE_LEVEL(level, verbosity)                                                                                 \
    void log_##level(const char *cluster, const char *format, ...)                                                     \
    {                                                                                                                  \
        if (chosen_verbosity < (verbosity))                                                                            \
            return;                                                                                                    \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        write_line(#level, cluster, format, arguments);                                                                \
        va_end(arguments);                                                                                             \
    }

DEFINE_LEVEL(debug, 1)
DEFINE_LEVEL(info, 0)
DEFINE_LEVEL(warning, -1)
DEFINE_LEVEL(error, -1)
