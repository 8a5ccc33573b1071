/* Asks the lite archive for each thing that it lacks. Every refusal must name the feature. */
#include <smitap.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void refused(smitap_result result, const char *feature) {
    if (result != SMITAP_ERROR_FEATURE || !strstr(smitap_last_error(), feature)) {
        fprintf(stderr, "result %d, and no word of %s in: %s\n", result, feature, smitap_last_error());
        exit(1);
    }
}

int main(void) {
    static const char *const variables[][3] = {
        {"SMITAP_SIM", "mi300x", "`sim`"},
        {"SMITAP_DEFINITIONS", "events.toml", "`derived`"},
    };
    smitap *node;
    setenv("SMITAP_OUTPUT", "no/folder", 1); /* It concerns only programs that use regions. */
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        setenv(variables[i][0], variables[i][1], 1);
        refused(smitap_open(NULL, &node), variables[i][2]);
        unsetenv(variables[i][0]);
    }
    const char *defines[] = {"watts=power / 1e6", NULL}, *shipped[] = {"power_from_energy"};
    smitap_options defining = SMITAP_OPTIONS_INIT, simulating = SMITAP_OPTIONS_INIT;
    defining.defines = defines;
    simulating.simulation = "mi300x";
    refused(smitap_open(&defining, &node), "`derived`");
    refused(smitap_open(&simulating, &node), "`sim`");

    smitap_set *set;
    if (smitap_open(NULL, &node)) return 1;
    refused(smitap_region_begin(node, "step"), "`record`");
    refused(smitap_set_create(node, shipped, 1, &set), "`derived`");
    smitap_close(node);
    return 0;
}
