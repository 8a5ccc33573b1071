/* Prints the processes of device 1, and checks that bad arguments are refused. */
#include <inttypes.h>

#include "check.h"

int main(void) {
    smitap *node = open_node();
    smitap_processes *list;
    const smitap_process *process;
    size_t count;
    CHECK(smitap_processes_create(node, SIZE_MAX, &list) != SMITAP_OK && list == NULL);
    CHECK(smitap_processes_create(node, 99, &list) == SMITAP_ERROR_UNKNOWN_DEVICE);
    CHECK(smitap_processes_count(NULL, &count) == SMITAP_ERROR_NULL);
    OK(smitap_processes_create(node, 1, &list));
    smitap_close(node);
    OK(smitap_processes_count(list, &count));
    for (size_t i = 0; i < count; i++) {
        OK(smitap_processes_get(list, i, &process));
        CHECK(process->gtt_bytes == SMITAP_NO_VALUE);
        printf("%" PRId64 " %s %" PRId64 "\n", process->pid, process->command_line, process->vram_bytes);
    }
    CHECK(smitap_processes_get(list, count, &process) == SMITAP_ERROR_COUNT);
    smitap_processes_destroy(list);
    smitap_processes_destroy(NULL);
    return 0;
}
