/* The least that a program with regions does. */
#include <smitap.h>

int main(void) {
    smitap *node;
    smitap_region_total total;
    if (smitap_open(NULL, &node) || smitap_region_begin(node, "step") || smitap_region_end(node, "step")) return 1;
    smitap_result result = smitap_region_read(node, "step", &total);
    smitap_close(node);
    return result;
}
