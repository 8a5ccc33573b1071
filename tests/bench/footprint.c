/* The least that a program does with smitap: it reads one set. */
#include <smitap.h>

int main(void) {
    const char *name = "power";
    int64_t value;
    smitap *node;
    smitap_set *set;
    return smitap_open(NULL, &node) || smitap_set_create(node, &name, 1, &set) || smitap_set_start(set) ||
           smitap_set_read(set, &value, NULL, 1);
}
