// A program with Kokkos' regions, sections and kernels. With FENCES set, it prints how often Kokkos has fenced.
#include "phases.h"

#include <Kokkos_Core.hpp>
#include <Kokkos_Profiling_ProfileSection.hpp>

// This takes the place of the library's own, which has nothing to wait for on the host.
static int fences;
void Kokkos::fence() { fences++; }

static void phases() {
#ifdef OWN_CALLS
    own_begin("outer"), work("1");
    own_begin("inner"), work("2"), own_end("inner");
    own_begin("across"), own_end("outer"), work("3");
    own_end("across");
#else
    Kokkos::Profiling::ProfilingSection unused("unused"), section("across");
    Kokkos::Profiling::pushRegion("outer");
    work("1");
    Kokkos::parallel_for("inner", 1, [](int) { work("2"); });
    section.start();
    Kokkos::Profiling::popRegion();
    work("3");
    section.stop();
#endif
}

static void kernels() {
    int sum = 0;
    Kokkos::View<int *> data("data", 4), copy("copy", 4);
    Kokkos::parallel_reduce("sum", 4, [](int n, int &part) { part += n; }, sum);
    Kokkos::parallel_scan("scan", 4, [=](int n, int &part, bool) { data(n) = part += n; });
    Kokkos::deep_copy(copy, data);
    CHECK(sum == 6 && copy(3) == 6);
    Kokkos::Profiling::popRegion();
}

namespace heat {
struct Edge {};
template <int N> struct Stencil {
    void operator()(int) const {}
    void operator()(Edge, int) const {}
};
} // namespace heat

static void functors() {
    for (int call = 0; call < 2; call++)
        Kokkos::parallel_for(1, heat::Stencil<3>());
    Kokkos::parallel_for(Kokkos::RangePolicy<heat::Edge>(0, 1), heat::Stencil<3>());
    Kokkos::parallel_for("5point", 1, heat::Stencil<3>());
    Kokkos::parallel_for("Norm", 1, heat::Stencil<3>());
}

int main(int argc, char **argv) {
    Kokkos::initialize(argc, argv);
    if (getenv("FUNCTORS"))
        functors();
    else
        phases();
    if (argc > 1)
        kernels();
    if (getenv("FENCES"))
        printf("%d", fences);
    Kokkos::finalize();
}
