/* The standard set from C, as a shared library, so that python.py can time it in turns with Python's read. */
#include "smitap.h"
#include "standard.h"

static smitap_set *set;

void open_standard_set(void) {
    smitap *session;
    find_standard_set("");
    REQUIRE(smitap_open(NULL, &session) == SMITAP_OK);
    REQUIRE(smitap_set_create(session, names, gpus * PER_GPU, &set) == SMITAP_OK && smitap_set_start(set) == SMITAP_OK);
}

void read_standard_set(int calls) {
    static int64_t values[MAX_GPUS * PER_GPU];
    static uint8_t statuses[MAX_GPUS * PER_GPU];
    while (calls--) {
        /* The rig's clock is running, and on a busy machine a table can be stale for a moment. */
        smitap_result result = smitap_set_read(set, values, statuses, gpus * PER_GPU);
        REQUIRE(result == SMITAP_OK || result == SMITAP_PARTIAL);
    }
}
