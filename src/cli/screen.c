#include "screen.h"

#include "commands.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    TEXT_LIMIT = 4096,
    BAR_WIDTH = 20,
    COLUMN_GAP = 2,
    COLUMN_LIMIT = 12,
    NARROWEST_TEXT = 28, /* with less room than this, wrapped text starts on a line of its own */
    FALLBACK_INDENT = 6,
};

static bool is_set(const char *value)
{
    return value && *value;
}

static bool locale_is_utf8(void)
{
    static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *locale = g_getenv(variables[i]);
        if (is_set(locale))
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

struct screen screen_new(void)
{
    struct screen screen = {
        .text = g_string_new(NULL),
        .terminal = isatty(STDOUT_FILENO) && !text_equal(g_getenv("TERM"), "dumb"),
        .unicode = locale_is_utf8(),
    };
    screen.colour = screen.terminal && !is_set(g_getenv("NO_COLOR"));

    struct winsize size;
    if (screen.terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        screen.width = size.ws_col;
        screen.height = size.ws_row;
    }
    return screen;
}

void screen_clear(struct screen *screen)
{
    g_string_free(screen->text, true);
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        const gunichar character = g_utf8_get_char(at);
        if (!g_unichar_iszerowidth(character))
            width += g_unichar_iswide(character) ? 2 : 1;
    }
    return width;
}

void screen_add(struct screen *screen, enum style style, const char *format, ...)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",  [STYLE_DIM] = "2",      [STYLE_GOOD] = "32",
        [STYLE_BUSY] = "36", [STYLE_WARNING] = "33", [STYLE_BAD] = "31",
    };
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *text = text_one_line(raw, TEXT_LIMIT);
    if (screen->colour && style != STYLE_PLAIN && *text)
        g_string_append_printf(screen->text, "\033[%sm%s\033[0m", codes[style], text);
    else
        g_string_append(screen->text, text);
    screen->column += width_of(text);
}

void screen_end_line(struct screen *screen)
{
    GString *text = screen->text;
    while (text->len > 0 && text->str[text->len - 1] == ' ')
        g_string_truncate(text, text->len - 1);
    g_string_append_c(text, '\n');
    screen->column = 0;
}

static void pad_to(struct screen *screen, size_t column)
{
    for (; screen->column < column; screen->column++)
        g_string_append_c(screen->text, ' ');
}

static void break_line(struct screen *screen, size_t indent)
{
    screen_end_line(screen);
    pad_to(screen, indent);
}

void screen_add_wrapped(struct screen *screen, enum style style, const char *text)
{
    g_autofree char *safe = text_one_line(text, TEXT_LIMIT);
    const bool fits = screen->width == 0 || screen->column + width_of(safe) <= screen->width;
    if (!fits && screen->column + NARROWEST_TEXT > screen->width)
        break_line(screen, FALLBACK_INDENT);

    const size_t indent = screen->column;
    g_auto(GStrv) words = g_strsplit(safe, " ", fits ? 1 : -1);
    for (char **word = words; *word; word++) {
        if (word != words && screen->column + 1 + width_of(*word) > screen->width)
            break_line(screen, indent);
        else if (word != words)
            pad_to(screen, screen->column + 1);
        screen_add(screen, style, "%s", *word);
    }
    screen_end_line(screen);
}

void screen_add_fact(struct screen *screen, const char *label, enum style style, const char *word, const char *text)
{
    screen_add(screen, STYLE_DIM, "%-9s", label);
    screen_add(screen, style, "%s", word);
    screen_add(screen, STYLE_PLAIN, "%s", text && *word ? ": " : "");
    screen_add_wrapped(screen, STYLE_PLAIN, text_or_empty(text));
}

static void add_run(struct screen *screen, enum style style, const char *glyph, int count)
{
    g_autoptr(GString) run = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append(run, glyph);
    screen_add(screen, style, "%s", run->str);
}

void screen_add_bar(struct screen *screen, enum style style, int done, int total)
{
    const int filled = done >= total ? BAR_WIDTH : (int)((gint64)done * BAR_WIDTH / total);
    screen_add(screen, STYLE_PLAIN, "%s", screen->unicode ? "" : "[");
    add_run(screen, style, screen->unicode ? "█" : "#", filled);
    add_run(screen, STYLE_DIM, screen->unicode ? "░" : "-", BAR_WIDTH - filled);
    screen_add(screen, STYLE_PLAIN, "%s", screen->unicode ? "" : "]");
}

const char *screen_arrow(const struct screen *screen)
{
    return screen->unicode ? "→" : "->";
}

void screen_add_json(struct screen *screen, const json_t *value, bool one_line)
{
    g_autofree char *text = json_dumps(value, one_line ? JSON_COMPACT : JSON_INDENT(2));
    g_string_append_printf(screen->text, "%s\n", text);
}

json_t *json_safe_text(const char *text)
{
    g_autofree char *safe = text ? text_one_line(text, TEXT_LIMIT) : NULL;
    return safe ? json_string(safe) : json_null();
}

json_t *blocker_to_json(const struct blocker *blocker)
{
    if (!blocker)
        return json_null();
    g_autofree char *since = blocker->since_ms ? clock_format(blocker->since_ms) : NULL;
    g_autofree char *until = blocker->until_ms ? clock_format(blocker->until_ms) : NULL;
    return json_pack("{ss? so so ss? ss?}", "reason", reason_name(blocker->reason), "object",
                     json_safe_text(blocker->object), "message", json_safe_text(blocker->message), "since", since,
                     "until", until);
}

json_t *blocker_messages_to_json(const GPtrArray *blockers)
{
    json_t *array = json_array();
    EACH (const struct blocker, blocker, blockers)
        json_array_append_new(array, json_safe_text(blocker->message));
    return array;
}

static bool put(const char *text)
{
    if (fputs(text, stdout) != EOF && fflush(stdout) == 0)
        return true;
    return errno != EPIPE && complain(false, "cannot write the output: %s", g_strerror(errno));
}

bool screen_print(const struct screen *screen)
{
    return put(screen->text->str);
}

/* Each line is erased as it is replaced: clearing the whole screen first would flicker. */
bool screen_redraw(const struct screen *screen, bool last)
{
    g_auto(GStrv) lines = g_strsplit(screen->text->str, "\n", -1);
    const size_t count = MAX(g_strv_length(lines), 1) - 1;
    const size_t shown = last || screen->height < 3 || count < screen->height ? count : screen->height - 2;

    g_autoptr(GString) frame = g_string_new("\033[H");
    for (size_t i = 0; i < shown; i++)
        g_string_append_printf(frame, "\033[K%s\n", lines[i]);
    if (shown < count)
        g_string_append_printf(frame, "\033[K... and %zu more lines\n", count - shown);
    g_string_append(frame, "\033[J");
    return put(frame->str);
}

struct cell {
    enum style style;
    char *text;
};

struct table {
    GPtrArray *rows;             /* each an array of cells */
    size_t widths[COLUMN_LIMIT]; /* leaving out each row's last cell */
};

static void cell_free(void *element)
{
    struct cell *cell = element;
    g_free(cell->text);
    g_free(cell);
}

static void row_free(void *row)
{
    g_ptr_array_unref(row);
}

struct table *table_new(void)
{
    struct table *table = g_new0(struct table, 1);
    table->rows = g_ptr_array_new_with_free_func(row_free);
    return table;
}

void table_free(struct table *table)
{
    if (table)
        g_ptr_array_unref(table->rows);
    g_free(table);
}

void table_add_row(struct table *table)
{
    g_ptr_array_add(table->rows, g_ptr_array_new_with_free_func(cell_free));
}

void table_add_cell(struct table *table, enum style style, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    GPtrArray *row = g_ptr_array_index(table->rows, table->rows->len - 1);
    g_assert(row->len < COLUMN_LIMIT);
    if (row->len > 0) {
        const struct cell *previous = g_ptr_array_index(row, row->len - 1);
        table->widths[row->len - 1] = MAX(table->widths[row->len - 1], width_of(previous->text));
    }
    struct cell *cell = g_new(struct cell, 1);
    *cell = (struct cell){ style, text_one_line(raw, TEXT_LIMIT) };
    g_ptr_array_add(row, cell);
}

void table_add_heading(struct table *table, const char *const *titles)
{
    table_add_row(table);
    for (; *titles; titles++)
        table_add_cell(table, STYLE_DIM, "%s", *titles);
}

static void add_row(struct screen *screen, const struct table *table, const GPtrArray *row, size_t column)
{
    EACH (const struct cell, cell, row) {
        pad_to(screen, column);
        if (cell_index + 1 == row->len)
            screen_add_wrapped(screen, cell->style, cell->text);
        else
            screen_add(screen, cell->style, "%s", cell->text);
        if (table->widths[cell_index] > 0)
            column += table->widths[cell_index] + COLUMN_GAP;
    }
}

void screen_add_rows(struct screen *screen, const struct table *table, guint first, guint count, size_t indent)
{
    for (guint i = first; i < first + count; i++)
        add_row(screen, table, g_ptr_array_index(table->rows, i), indent);
}

void screen_add_table(struct screen *screen, const struct table *table, size_t indent)
{
    screen_add_rows(screen, table, 0, table->rows->len, indent);
}
