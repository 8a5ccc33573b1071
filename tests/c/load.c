/* Steps of 700 W and gaps of 150 W on the device that the rank names. It prints the true joules of the steps. */
#include "check.h"
#include <smitap.h>
#include <unistd.h>

int main(void) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    size_t device = rank ? (size_t)atoi(rank) : 0;
    double before, after, sum = 0;
    smitap *node;
    OK(smitap_open(NULL, &node));
    FAILS(smitap_simulate_load(node, device, -1), SMITAP_ERROR_OPTION, "0 to 65000 W");
    FAILS(smitap_true_joules(node, 999, &before), SMITAP_ERROR_UNKNOWN_DEVICE, "999");
    for (int step = 0; step < 2; step++) {
        OK(smitap_simulate_load(node, device, 700));
        OK(smitap_true_joules(node, device, &before));
        usleep(200000);
        OK(smitap_true_joules(node, device, &after));
        OK(smitap_simulate_load(node, device, 150));
        usleep(20000);
        sum += after - before;
    }
    printf("%f\n", sum);
    smitap_close(node);
    return 0;
}
