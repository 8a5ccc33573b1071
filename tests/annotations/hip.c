/* A stand-in for libamdhip64, whose GPU is always busy for another 50 ms. It prints an S for each wait. */
#include <stdio.h>
#include <unistd.h>

int hipDeviceSynchronize(void) {
    putchar('S');
    return usleep(50000);
}
