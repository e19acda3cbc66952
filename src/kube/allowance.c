#include "capstan/kube/allowance.h"

static _Thread_local struct allowance *thread_allowance;

void api_allow(struct allowance *allowance)
{
    thread_allowance = allowance;
}

struct allowance *api_peek_allowance(void)
{
    return thread_allowance;
}
