#include "capstan/addons/entry.h"

#include "capstan/base/each.h"
#include "capstan/base/text.h"

enum {
    PROBLEM_LIMIT = 32, /* errors of one entry, and as many warnings */
    PROBLEM_TEXT_LIMIT = 600,
};

static void problem_free(struct problem *problem)
{
    g_free(problem->text);
    g_free(problem);
}

GPtrArray *problems_new(void)
{
    return ARRAY_OWNING(problem_free);
}

void problems_add_take(GPtrArray *problems, struct problem problem)
{
    g_autofree char *text = problem.text;
    size_t alike = 0;
    EACH (const struct problem, other, problems)
        alike += other->warning == problem.warning;
    if (alike >= PROBLEM_LIMIT)
        return;
    problem.text = text_one_line(text, PROBLEM_TEXT_LIMIT);
    g_ptr_array_add(problems, g_memdup2(&problem, sizeof problem));
}

const struct problem *problems_peek_error(const GPtrArray *problems)
{
    EACH (const struct problem, problem, problems)
        if (!problem->warning)
            return problem;
    return NULL;
}
