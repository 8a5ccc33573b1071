/* Prints the bits of libm's results and their errno. Compile it with -fno-builtin, so that each is a call. */
#include <errno.h>
#include <math.h>
#include <stdio.h>

#ifdef WITH_SMITAP
#include "check.h"
#endif

#define SHOW(call)                                          \
    do {                                                    \
        errno = 0;                                          \
        double result = call;                               \
        int error = errno;                                  \
        printf("%s of %a: %a %d\n", #call, x, result, error); \
    } while (0)

int main(void) {
#ifdef WITH_SMITAP
    smitap_close(open_node());
#endif
    for (int step = -200; step <= 200; step++) {
        double x = step * 0.37;
        SHOW(cbrt(x));
        SHOW(cbrtf(x));
        SHOW(sqrt(x));
        SHOW(sqrtf(x));
        SHOW(fmod(7, x));
        SHOW(fmodf(7, x));
        SHOW(fma(x, x, 0.1));
        SHOW(fdim(x, 1));
        SHOW(round(x));
        SHOW(rint(x));
        SHOW(pow(x, 1.5));
        SHOW(log(x));
    }
    return 0;
}
