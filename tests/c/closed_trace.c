/* A program that turns into a daemon while SMITAP_OUTPUT records it. Only its own words may reach its files. */
#include "check.h"

#include <fcntl.h>

enum { NUMBERS = 8192 };

int main(void) {
    static char was_open[NUMBERS];
    close(1);
    smitap *node = open_node();
    OK(smitap_region_begin(node, "daemon"));
    printf("to a closed stream\n");
    fflush(stdout);
    int own = open("own", O_WRONLY | O_CREAT | O_APPEND, 0600);
    CHECK(own == 1 && chdir("/") == 0);
    closefrom(3);
    usleep(300000);
    for (int number = 3; number < NUMBERS; number++) was_open[number] = fcntl(number, F_GETFD) != -1;
    for (int number = 3; number < NUMBERS; number++)
        if (was_open[number]) CHECK(dup2(own, number) == number);
    usleep(300000);
    OK(smitap_regions_finish(node));
    smitap_close(node);
    for (int number = 3; number < NUMBERS; number++) CHECK(!was_open[number] || fcntl(number, F_GETFD) != -1);
    CHECK(write(own, "mine", 4) == 4);
    _exit(0);
}
