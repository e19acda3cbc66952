/* Capstan's marks that belong to no single operation: which are there, and keeping them right. */
#pragma once

#include "engine.h"

/* An object that carries a mark or the record of a step, as "Machine cp-1"; or NULL. */
char *marks_find(const struct snapshot *snapshot);

/* After the operations have been advanced: takes back what is left over, and sets block-move while work is open. */
void marks_update(struct engine *engine);

void marks_set_block_move(struct engine *engine, bool wanted);
