#include "commands.h"

#include "capstan/base/yaml.h"
#include "capstan/handlers/variables.h"

#include <stdio.h>
#include <stdlib.h>

static const struct usage usage = {
    .summary = "Print the definition of Capstan's variable, for a ClusterClass's spec.variables.",
    .examples = "  capstan schema\n"
                "  capstan schema --name capstan    # where another extension owns clusterConfig\n",
};

int schema_main(int argc, char **argv)
{
    g_autofree char *name = NULL;
    const GOptionEntry flags[] = {
        { "name", 0, 0, G_OPTION_ARG_STRING, &name, "The variable's name: clusterConfig (default) or capstan", "NAME" },
        { 0 },
    };
    if (!flags_parse(&usage, flags, NULL, &argc, &argv))
        return EXIT_USAGE;
    if (name && !variable_name_is_ours(name))
        return complain(EXIT_USAGE, "--name must be clusterConfig or capstan, not \"%s\"", name);

    json_auto_t *definitions = json_pack("[o]", variable_definition(name ? name : "clusterConfig"));
    g_autofree char *text = yaml_from_json(definitions);
    if (fputs(text, stdout) == EOF || fflush(stdout) == EOF)
        return complain(EXIT_FAILURE, "cannot write to standard output");
    return EXIT_SUCCESS;
}
