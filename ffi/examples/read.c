/* Reads the first GPU's power and temperature, directly and through a sampler.
 *
 *   ffi/seal.sh target/release/libsmitap_ffi.a target/release/libsmitap.a
 *   cc -Iffi/include ffi/examples/read.c target/release/libsmitap.a -lpthread -ldl -lm -o read
 *   SMITAP_SIM=mi300x ./read
 */
#include <smitap.h>
#include <stdio.h>
#include <stdlib.h>

static void check(smitap_result result) {
    if (result != SMITAP_OK && result != SMITAP_PARTIAL) {
        fprintf(stderr, "%s\n", smitap_last_error());
        exit(1);
    }
}

static void show(const char *how, const int64_t *values, const uint8_t *statuses) {
    static const char *const units[] = {"W", "degC"};
    static const double scales[] = {1e6, 1e3};
    for (int i = 0; i < 2; i++) {
        if (values[i] == SMITAP_NO_VALUE) {
            printf("%s: %s\n", how, smitap_status_name(statuses[i]));
        } else {
            printf("%s: %.0f %s\n", how, (double)values[i] / scales[i], units[i]);
        }
    }
}

int main(void) {
    const char *names[] = {"power:device=0", "temperature:device=0"};
    int64_t values[2];
    uint8_t statuses[2];
    smitap *node;
    check(smitap_open(NULL, &node));

    smitap_set *set;
    check(smitap_set_create(node, names, 2, &set));
    check(smitap_set_start(set));
    check(smitap_set_read(set, values, statuses, 2));
    show("direct", values, statuses);
    smitap_set_destroy(set);

    smitap_sampler *sampler;
    check(smitap_sampler_start(node, names, 2, 10000000, &sampler));
    check(smitap_sampler_latest(sampler, values, statuses, 2, NULL));
    show("sampled", values, statuses);
    smitap_sampler_stop(sampler);

    smitap_close(node);
    return 0;
}
