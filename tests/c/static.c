/* Linked with -static, it prints a value from the files, then the status of one from AMD SMI and the reason. */
#include <stdio.h>

#include "smitap.h"

int main(void) {
    const char *names[] = {"power", "uuid_length"};
    smitap *node;
    smitap_set *set;
    int64_t values[2];
    uint8_t statuses[2];
    char reason[512];
    if (smitap_open(NULL, &node) != SMITAP_OK || smitap_set_create(node, names, 2, &set) != SMITAP_OK ||
        smitap_set_start(set) != SMITAP_OK || smitap_set_read(set, values, statuses, 2) != SMITAP_PARTIAL ||
        smitap_reason(node, names[1], statuses[1], reason, sizeof reason, NULL) != SMITAP_OK) {
        fprintf(stderr, "%s\n", smitap_last_error());
        return 1;
    }
    printf("%lld %s: %s\n", (long long)values[0], smitap_status_name(statuses[1]), reason);
    return 0;
}
