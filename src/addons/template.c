#include "template.h"

#include "capstan/addons/entry.h"
#include "capstan/base/each.h"
#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <string.h>

#define SPACES " \t\r\n"
#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

static const char *skip_quoted(const char *at)
{
    const char quote = *at++;
    for (; *at && *at != quote; at++)
        if (*at == '\\' && quote != '`' && at[1])
            at++;
    return *at ? at + 1 : at;
}

/* Returns what follows the action that `at` is in, or NULL. The functions refused here would show a tenant CAAPH's
 * environment or network, which is why later versions of CAAPH drop them. */
static const char *skip_action(const char *at, GError **error)
{
    static const char *const forbidden[] = { "env", "expandenv", "getHostByName", NULL };
    while (*at && strncmp(at, "}}", 2) != 0) {
        const size_t length = strspn(at, WORD_CHARACTERS);
        g_autofree char *word = g_strndup(at, length);
        if (at[-1] != '.' && at[-1] != '$' && g_strv_contains(forbidden, word)) {
            fail(error, ERROR_INVALID, "calls %s, which reads CAAPH's own surroundings; write the value out", word);
            return NULL;
        }
        const char *comment_end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : at;
        if (!comment_end)
            break;
        at = comment_end != at ? comment_end + 2 : strchr("\"'`", *at) ? skip_quoted(at) : at + MAX(length, 1);
    }
    if (strncmp(at, "}}", 2) == 0)
        return at + 2;
    fail(error, ERROR_INVALID, "has a {{ without its }}; close it, or move literal text to Values");
    return NULL;
}

static const char *skip_opening(const char *action)
{
    return action + 2 + strspn(action + 2, "-" SPACES);
}

static bool action_is(const char *action, const char *const *words)
{
    action = skip_opening(action);
    g_autofree char *word = g_strndup(action, strspn(action, WORD_CHARACTERS));
    return g_strv_contains(words, word);
}

/* 1 for an action that opens a block, -1 for its end, else 0. */
static int nesting_of(const char *action)
{
    static const char *const openers[] = { "if", "range", "with", "define", "block", NULL };
    return action_is(action, openers) - action_is(action, (const char *const[]){ "end", NULL });
}

char *template_blank(const char *template, GError **error)
{
    g_autoptr(GString) outline = g_string_new(NULL);
    int depth = 0;
    for (const char *at = template; *at && depth >= 0;) {
        const bool action = strncmp(at, "{{", 2) == 0;
        depth += action ? nesting_of(at) : 0;
        g_string_append_c(outline, action ? '?' : *at);
        at = action ? skip_action(at + 2, error) : at + 1;
        if (!at)
            return NULL;
    }
    if (depth == 0)
        return g_string_free(g_steal_pointer(&outline), false);
    fail(error, ERROR_INVALID, "%s; give each if, range and with its own",
         depth > 0 ? "lacks an {{ end }}" : "has an {{ end }} too many");
    return NULL;
}

bool template_check(const char *template, GError **error)
{
    g_autofree char *blanked = template_blank(template, error);
    return blanked != NULL;
}

char *template_escape(const char *text)
{
    GString *escaped = g_string_new(text);
    g_string_replace(escaped, "{{", "{{\"{{\"}}", 0);
    return g_string_free(escaped, false);
}

static bool prints_nothing(const char *action)
{
    const char *body = skip_opening(action);
    const char *next = *body == '$' ? body + 1 + strspn(body + 1, WORD_CHARACTERS SPACES) : "";
    return nesting_of(action) || action_is(action, (const char *const[]){ "else", "break", "continue", NULL }) ||
           g_str_has_prefix(body, "/*") || g_str_has_prefix(next, ":=") || *next == '=';
}

static bool prints_lines(const struct outline *outline, const char *action, const char *after)
{
    const char *before = outline->text->str + outline->text->len;
    while (before > outline->text->str && before[-1] == ' ')
        before--;
    after += strspn(after, " \t\r");
    const bool alone = (before == outline->text->str || before[-1] == '\n') &&
                       (!*after || *after == '\n' || g_str_has_prefix(after, "{{"));
    return alone || strstr(action, "nindent");
}

static size_t printing_column(const struct outline *outline, const char *action)
{
    const char *indent = g_strrstr(action, "indent ");
    const size_t added = indent ? g_ascii_strtoull(indent + strlen("indent "), NULL, 10) : 0;
    const char *newline = strrchr(outline->text->str, '\n');
    return strstr(action, "nindent") ? added : added + strlen(newline ? newline + 1 : outline->text->str);
}

static void add_text(struct outline *outline, const char *text, struct place *place)
{
    for (; *text; text++) {
        g_string_append_c(outline->text, *text);
        g_array_append_val(outline->places, *place);
        place->least = place->depth;
        place->printed = G_MAXSIZE;
    }
}

/* Returns where the template goes on, or NULL. */
static const char *add_action(struct outline *outline, const char *at, struct place *place)
{
    const char *after = skip_action(at + 2, NULL);
    if (!after || g_str_has_prefix(at, TEMPLATE_GUARD))
        return after;
    g_autofree char *action = g_strndup(at, (size_t)(after - at));
    const bool silent = prints_nothing(action);
    if (!silent && !prints_lines(outline, action, after)) {
        g_autofree char *hash = text_hash(action, 8);
        add_text(outline, OUTLINE_ACTION, place);
        add_text(outline, hash, place);
        return after;
    }
    g_string_append(outline->hidden, action);
    if (!silent)
        place->printed = MIN(place->printed, printing_column(outline, action));
    place->depth += nesting_of(action);
    place->least = MIN(place->least, place->depth - action_is(action, (const char *const[]){ "else", NULL }));
    return silent && g_str_has_suffix(action, "-}}") ? after + strspn(after, SPACES) : after;
}

struct outline *outline_new(const char *template)
{
    g_autoptr(outline_t) outline = g_new0(struct outline, 1);
    outline->text = g_string_new(NULL);
    outline->hidden = g_string_new(NULL);
    outline->places = g_array_new(false, false, sizeof(struct place));
    struct place place = { .printed = G_MAXSIZE };
    for (const char *at = template; at && *at;) {
        place.offset = (guint)(at - template);
        if (strncmp(at, "{{", 2) == 0) {
            at = add_action(outline, at, &place);
            continue;
        }
        char text[4] = { *at }; /* in ASCII, a node's place is in bytes */
        if ((guchar)*at > G_MAXINT8)
            g_snprintf(text, sizeof text, "u%02x", (guchar)*at);
        add_text(outline, text, &place);
        at++;
    }
    int line;
    const struct yaml_rules rules = { .size_limit = 2 * ENTRY_SIZE_LIMIT, .repeated_keys = true };
    outline->stream = yaml_read_by(rules, outline->text->str, outline->text->len, &line, NULL);
    if (!outline->stream || outline->stream->documents->len > 1)
        return NULL;
    outline->root = each_peek(outline->stream->documents, 0);
    return g_steal_pointer(&outline);
}

void outline_free(struct outline *outline)
{
    if (!outline)
        return;
    g_string_free(outline->text, true);
    g_string_free(outline->hidden, true);
    g_array_unref(outline->places);
    yaml_stream_free(outline->stream);
    g_free(outline);
}
