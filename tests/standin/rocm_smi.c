/* Takes the place of librocm_smi64, which exports the names of AMD SMI's insides with other layouts. */
#include <stdint.h>

int rsmi_init(uint64_t flags)
{
    (void)flags;
    return -1;
}
