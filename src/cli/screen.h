/* Text for people: colours, columns, bars and wrapped lines. All text that goes in is made safe for a terminal. */
#pragma once

#include "capstan/model/blocker.h"

#include <jansson.h>

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_BUSY,
    STYLE_WARNING,
    STYLE_BAD,
};

typedef struct screen {
    GString *text;
    bool terminal; /* one that can move its cursor */
    bool colour;
    bool unicode;
    size_t width; /* this and the next are 0 unless it is a terminal */
    size_t height;
    size_t column;
} screen_t;

/* An empty screen that suits standard output as it is now. */
struct screen screen_new(void);
void screen_clear(struct screen *screen);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(screen_t, screen_clear)

/* Continues the line. */
void screen_add(struct screen *screen, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Finishes the line. On a terminal, what does not fit goes on below the column where it began. */
void screen_add_wrapped(struct screen *screen, enum style style, const char *text);

/* A whole line: "label    word: text". The word may be "", and the text NULL. */
void screen_add_fact(struct screen *screen, const char *label, enum style style, const char *word, const char *text);

void screen_end_line(struct screen *screen);
void screen_add_bar(struct screen *screen, enum style style, int done, int total);
const char *screen_arrow(const struct screen *screen);

static inline const char *or_dash(const char *text)
{
    return text ? text : "-";
}

/* Indented, or on one line. */
void screen_add_json(struct screen *screen, const json_t *value, bool one_line);

/* A JSON string that is safe to show, or null for NULL. */
json_t *json_safe_text(const char *text);

/* {reason, object, message, since, until}, or null for NULL. */
json_t *blocker_to_json(const struct blocker *blocker);
json_t *blocker_messages_to_json(const GPtrArray *blockers);

/* False if standard output cannot be written. It says why, unless the reader has gone. */
bool screen_print(const struct screen *screen);

/* Prints over what the terminal shows, cut to its height unless it is the last frame. */
bool screen_redraw(const struct screen *screen, bool last);

typedef struct table table_t;

struct table *table_new(void);
void table_free(struct table *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(table_t, table_free)

void table_add_heading(struct table *table, const char *const *titles); /* they end in NULL */
void table_add_row(struct table *table);
void table_add_cell(struct table *table, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Prints `count` rows from `first` on, in columns that fit every row of the table. A row's last cell is wrapped. */
void screen_add_rows(struct screen *screen, const struct table *table, guint first, guint count, size_t indent);
void screen_add_table(struct screen *screen, const struct table *table, size_t indent);
