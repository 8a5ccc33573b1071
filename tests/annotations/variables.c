/* Reads the variables of a Kokkos that is linked statically: of an old one, or with NEW of 3.7 and later. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    printf("%s", getenv("KOKKOS_PROFILE_LIBRARY") ? "old" : "");
#ifdef NEW
    printf("%s", getenv("KOKKOS_TOOLS_LIBS") ? "new" : "");
#endif
}
