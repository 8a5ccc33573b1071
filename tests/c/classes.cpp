// The C++ header, on a simulated node of four MI300X, of which the job has the last and the second.
#include <smitap.h>

#include <set>
#include <smitap.hpp>
#include <thread>
#include <type_traits>

#include "check.h"

using std::chrono::milliseconds;

static_assert(!std::is_copy_constructible<smitap::set>::value && std::is_nothrow_move_constructible<smitap::set>::value,
              "a handle has one owner");

template <class Action>
static bool throws(smitap_result result, const char *words, Action action) {
    try {
        action();
    } catch (const smitap::error &error) {
        return error.result() == result && strstr(error.what(), words);
    }
    return false;
}

static void reads(const smitap::node &node) {
    CHECK(node.job_gpus() == std::vector<uint32_t>({3, 1}));
    smitap::set made(node, {"power:visible=all", "fan_speed_sensor=0"});
    smitap::set set = std::move(made);
    smitap::event second(set, 1);
    CHECK(!made.get() && set.size() == 3 && second->device == 1 && set.read()[1] * second->scale == 250);
    CHECK(set.read()[2] == SMITAP_NO_VALUE && set.statuses()[2] == SMITAP_STATUS_UNSUPPORTED);
    CHECK(throws(SMITAP_ERROR_UNKNOWN_EVENT, "power", [&] { smitap::set(node, {"powr"}); }));
    CHECK(smitap::event_list(node).size() > 50 && smitap::process_list(node, 0).size() == 1);
}

static void samples(const smitap::node &node) {
    smitap::sampler sampler(node, {"power:device=1"}, std::chrono::hours(24));
    smitap::frame frame;
    CHECK(!sampler.wait(2, milliseconds(1)) && !sampler.read(frame, 2));
    sampler.sample();
    CHECK(sampler.wait(2) && sampler.progress().latest == 2 && sampler.read(frame) && frame.values[0] == 250000000);
}

static void regions(const smitap::node &node) {
    try {
        smitap::region outer(node, "outer");
        smitap::region inner(node, node.region_id("inner"));
        inner.work(7);
        std::this_thread::sleep_for(milliseconds(50));
        inner.end();
        CHECK(inner.energy().elapsed_s >= 0.05 && inner.energy().energy_j > 0);
        throw 1;
    } catch (int) {
    }
    std::set<std::string> seen;
    for (const smitap_region_info *region : smitap::region_list(node)) {
        CHECK(region->total.calls == 1 && !region->unfinished);
        seen.insert(region->name);
    }
    CHECK(seen == std::set<std::string>({"outer", "inner"}));
    CHECK(smitap::region_list(node, "inner").at(0)->work == 7 && node.total("outer").calls == 1);
    CHECK(throws(SMITAP_ERROR_MALFORMED_NAME, "name", [&] { smitap::region unnamed(node, ""); }));
}

int main() {
    smitap::node node;
    OK(smitap_simulate_load(node, 1, 250));
    std::this_thread::sleep_for(milliseconds(2));
    reads(node);
    samples(node);
    regions(node);
}
