#include "findings.h"

#include "capstan/base/text.h"

#include <stdio.h>
#include <string.h>

enum {
    LINE_LIMIT = 2048,
};

struct finding {
    char *file;
    int line;
    char *text;
};

struct findings {
    GHashTable *by_text;
    size_t warnings;
};

static void finding_free(void *element)
{
    struct finding *finding = element;
    g_free(finding->file);
    g_free(finding);
}

struct findings *findings_new(void)
{
    struct findings *findings = g_new0(struct findings, 1);
    findings->by_text = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finding_free);
    return findings;
}

void findings_free(struct findings *findings)
{
    if (!findings)
        return;
    g_hash_table_unref(findings->by_text);
    g_free(findings);
}

void findings_add(struct findings *findings, const char *file, int line, bool warning, const char *subject,
                  const char *text)
{
    g_autofree char *place = line ? g_strdup_printf("%s:%d", file, line) : g_strdup(file);
    g_autofree char *whole =
        g_strconcat(place, ": ", text_or_empty(subject), subject ? ": " : "", warning ? "warning: " : "", text, NULL);
    const struct finding finding = { g_strdup(file), line, text_one_line(whole, LINE_LIMIT) };
    if (g_hash_table_replace(findings->by_text, finding.text, g_memdup2(&finding, sizeof finding)) && warning)
        findings->warnings++;
}

size_t findings_count(const struct findings *findings, bool warnings)
{
    return warnings ? findings->warnings : g_hash_table_size(findings->by_text) - findings->warnings;
}

static int compare_findings(const void *a, const void *b)
{
    const struct finding *left = a;
    const struct finding *right = b;
    const int by_file = strcmp(left->file, right->file);
    return by_file ? by_file : left->line != right->line ? left->line - right->line : strcmp(left->text, right->text);
}

void findings_print(const struct findings *findings)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(findings->by_text), compare_findings);
    for (const GList *each = sorted; each; each = each->next)
        puts(((const struct finding *)each->data)->text);
    fflush(stdout);
}
