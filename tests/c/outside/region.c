/* Runs a shell command as the region `work`, and prints the region's joules. */
#include <smitap.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    smitap *node;
    smitap_region_total total;
    if (argc != 2 || smitap_open(NULL, &node) || smitap_region_begin(node, "work") || system(argv[1]) ||
        smitap_region_end(node, "work") || smitap_region_read(node, "work", &total)) {
        fprintf(stderr, "%s\n", smitap_last_error());
        return 1;
    }
    printf("%.0f\n", total.energy_j);
    smitap_close(node);
    return 0;
}
