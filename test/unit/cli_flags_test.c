#include "../../src/cli/commands.h"
#include "expect.h"

/* "A" and "w" for the switches that are on, then the value of -o; or NULL if the flags are wrong. */
static char *parsed(const char *line)
{
    gboolean all = false;
    gboolean watch = false;
    g_autofree char *output = NULL;
    const GOptionEntry flags[] = {
        { "all", 'A', 0, G_OPTION_ARG_NONE, &all, NULL, NULL },
        { "watch", 'w', 0, G_OPTION_ARG_NONE, &watch, NULL, NULL },
        { "output", 'o', 0, G_OPTION_ARG_STRING, (void *)&output, NULL, NULL },
        { 0 },
    };
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    int argc = (int)g_strv_length(words);
    g_autofree char **copy = g_memdup2((const void *)words, sizeof *words * ((size_t)argc + 1));
    char **argv = copy;
    if (!flags_parse(&(struct usage){ .most_arguments = 1 }, flags, NULL, &argc, &argv))
        return NULL;
    return g_strconcat(all ? "A" : "", watch ? "w" : "", output, NULL);
}

static void flags_read_as_they_do_in_go(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        { "status -Aw -ojson", "Awjson" },  { "status - -o=json", "json" },
        { "status --all=1 -w=true", "Aw" }, { "status --all=0 -w=False", "" },
        { "status -A --all=false", "" },    { "status --all=false -A", "A" },
        { "status --all=no", NULL },        { "status --all=", NULL },
        { "status --allx", NULL },          { "status a b", NULL },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *result = parsed(rows[i][0]);
        expect_text(result, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_read_as_they_do_in_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
