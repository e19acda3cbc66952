/* What users should hear of though no operation is at work on it. */
#pragma once

#include "engine.h"

/* After the operations have been advanced. It may set how an idle subject stands. */
void warnings_add(struct engine *engine);

/* Those that a Cluster gets even if Capstan has nothing else to do with it. */
void warnings_add_for_any(struct engine *engine);
