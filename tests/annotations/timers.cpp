// A Trilinos program with nested timers, a kernel and a copy. It saves its own timers' report as timers.PID.
#include <Kokkos_Core.hpp>
#include <Teuchos_StackedTimer.hpp>
#include <Teuchos_TimeMonitor.hpp>

#include <fstream>
#include <unistd.h>

struct Timed : Teuchos::TimeMonitor {
    explicit Timed(const char *name) : TimeMonitor(*getNewTimer(name)) {}
};

static void halo() {
    Timed timed("halo");
    Kokkos::View<int *> from("from", 64), to("to", 64);
    Kokkos::deep_copy(to, from);
}

int main(int argc, char **argv) {
    Kokkos::initialize(argc, argv);
    auto timers = Teuchos::rcp(new Teuchos::StackedTimer("main"));
    Teuchos::TimeMonitor::setStackedTimer(timers);
    {
        Timed timed("setup");
        halo(), halo();
    }
    for (int step = 0; step < 30; step++) {
        Timed timed("solve");
        for (int sweep = 0; sweep < 100; sweep++) {
            Timed timed("sweep");
            Kokkos::parallel_for("stencil", 64, [](int) {});
            halo();
        }
        halo();
    }
    timers->stopBaseTimer();
    std::ofstream report("timers." + std::to_string(getpid()));
    timers->report(report);
    Kokkos::finalize();
}
