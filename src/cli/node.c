/* capstan node: what Capstan's Jobs run on a node. */
#include "commands.h"

int node_main(int argc, char **argv)
{
    return complain(EXIT_USAGE, "unknown command \"%s\"; see capstan --help", argc > 1 ? argv[1] : "");
}
