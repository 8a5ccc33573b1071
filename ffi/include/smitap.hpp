// smitap for C++11 and later: handles that free themselves, and a scope guard for regions. smitap.h describes each call.
//
// A constructor or a method that fails throws smitap::error. Every handle converts to its C pointer, so the C calls take
// it too, and those are the ones to use in a signal handler.
#ifndef SMITAP_HPP
#define SMITAP_HPP

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "smitap.h"

// In C, `smitap` is already the type of a node's handle, so it cannot be a namespace too. The classes are nested in that
// type instead. No object of it is ever made here.
struct smitap {
    smitap() = delete;

    class error : public std::runtime_error {
    public:
        error(smitap_result result, const char *message) : std::runtime_error(message), result_(result) {}
        smitap_result result() const noexcept { return result_; }

    private:
        smitap_result result_;
    };

    // Throws for an error. Otherwise it tells whether the result was whole, and not SMITAP_PARTIAL.
    static bool check(smitap_result result) {
        if (result > SMITAP_PARTIAL) throw error(result, smitap_last_error());
        return result == SMITAP_OK;
    }

    // Owns a C handle. It can be moved, and not copied.
    template <class T, void (*destroy)(T *)>
    class handle {
    public:
        T *get() const noexcept { return pointer_.get(); }
        operator T *() const noexcept { return get(); }

    protected:
        // Calls a C function whose last argument receives the new handle.
        template <class Create, class... Arguments>
        explicit handle(Create create, Arguments... arguments) {
            T *made = nullptr;
            check(create(arguments..., &made));
            pointer_.reset(made);
        }

    private:
        struct deleter {
            void operator()(T *pointer) const noexcept { destroy(pointer); }
        };
        std::unique_ptr<T, deleter> pointer_;
    };

    // The entries of one of the C API's lists, which last as long as it does.
    template <class T, class Entry, void (*destroy)(T *), smitap_result (*count)(const T *, size_t *),
              smitap_result (*entry)(const T *, size_t, const Entry **)>
    class list : public handle<T, destroy> {
    public:
        using iterator = typename std::vector<const Entry *>::const_iterator;
        size_t size() const noexcept { return entries_.size(); }
        const Entry *at(size_t index) const { return entries_.at(index); }
        iterator begin() const noexcept { return entries_.begin(); }
        iterator end() const noexcept { return entries_.end(); }

    protected:
        template <class Create, class... Arguments>
        explicit list(Create create, Arguments... arguments) : handle<T, destroy>(create, arguments...) {
            size_t length = 0;
            check(count(this->get(), &length));
            entries_.resize(length);
            for (size_t i = 0; i < length; i++) check(entry(this->get(), i, &entries_[i]));
        }

    private:
        std::vector<const Entry *> entries_;
    };

    class node : public handle<smitap, smitap_close> {
    public:
        node() : handle(smitap_open, nullptr) {}
        explicit node(const smitap_options &options) : handle(smitap_open, &options) {}

        std::vector<uint32_t> job_gpus() const {
            size_t count = 0;
            check(smitap_job_gpus(get(), nullptr, 0, &count));
            std::vector<uint32_t> devices(count);
            check(smitap_job_gpus(get(), devices.data(), count, nullptr));
            return devices;
        }

        uint32_t region_id(const char *name) const {
            uint32_t id = 0;
            check(smitap_region_id(get(), name, &id));
            return id;
        }

        smitap_region_total total(const char *name) const {
            smitap_region_total found;
            check(smitap_region_read(get(), name, &found));
            return found;
        }
    };

    class event : public handle<smitap_event, smitap_event_free> {
    public:
        event(const smitap *opened, const char *name) : handle(smitap_event_find, opened, name) {}
        event(smitap_set *owner, size_t index) : handle(smitap_set_event, owner, index) {}
        event(const smitap_sampler *owner, size_t index) : handle(smitap_sampler_event, owner, index) {}
        const smitap_event *operator->() const noexcept { return get(); }
    };

    // It is running once it has been made.
    class set : public handle<smitap_set, smitap_set_destroy> {
    public:
        set(const smitap *opened, const std::vector<std::string> &names)
            : handle(smitap_set_create, opened, pointers_to(names).data(), names.size()) {
            size_t count = 0;
            check(smitap_set_count(get(), &count));
            values_.resize(count);
            statuses_.resize(count);
            check(smitap_set_start(get()));
        }

        size_t size() const noexcept { return values_.size(); }

        // It allocates nothing. A value that is missing is SMITAP_NO_VALUE, and statuses() says why.
        const std::vector<int64_t> &read() {
            check(smitap_set_read(get(), values_.data(), statuses_.data(), size()));
            return values_;
        }

        const std::vector<uint8_t> &statuses() const noexcept { return statuses_; }
        void reset() { check(smitap_set_reset(get())); }

    private:
        std::vector<int64_t> values_;
        std::vector<uint8_t> statuses_;
    };

    struct frame {
        uint64_t time_ns = 0;
        std::vector<int64_t> values;
        std::vector<uint8_t> statuses;
    };

    class sampler : public handle<smitap_sampler, smitap_sampler_stop> {
    public:
        sampler(const smitap *opened, const std::vector<std::string> &names, std::chrono::nanoseconds period,
                std::chrono::nanoseconds history = {})
            : handle(smitap_sampler_start_with_history, opened, pointers_to(names).data(), names.size(), to_ns(period),
                     to_ns(history)) {
            check(smitap_sampler_count(get(), &size_));
        }

        size_t size() const noexcept { return size_; }

        // Copies a frame. It returns false if that is still to come, or has left the history.
        bool read(frame &into, uint64_t number = SMITAP_LATEST) const {
            into.values.resize(size_);
            into.statuses.resize(size_);
            smitap_result result =
                smitap_sampler_frame(get(), number, into.values.data(), into.statuses.data(), size_, &into.time_ns);
            if (result == SMITAP_ERROR_NOT_YET || result == SMITAP_ERROR_OVERWRITTEN) return false;
            check_without_message(result);
            return true;
        }

        smitap_progress progress() const {
            smitap_progress found;
            check_without_message(smitap_sampler_progress(get(), &found));
            return found;
        }

        // It returns false if the time passed first.
        bool wait(uint64_t number = SMITAP_LATEST,
                  std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max()) const {
            smitap_result result = smitap_sampler_wait(get(), number, to_ns(timeout));
            return result != SMITAP_ERROR_NOT_YET && check(result);
        }

        void sample() const { check(smitap_sampler_sample(get())); }

    private:
        size_t size_ = 0;
    };

    // One call of a region, which ends with the scope. The node must outlive it.
    class region {
    public:
        region(const smitap *opened, const char *name) : node_(opened) {
            check(smitap_region_id(opened, name, &call_.id));
            check(smitap_call_enter(opened, call_.id, &call_));
        }
        region(const smitap *opened, const std::string &name) : region(opened, name.c_str()) {}
        region(const smitap *opened, uint32_t id) : node_(opened) { check(smitap_call_enter(opened, id, &call_)); }
        region(const region &) = delete;
        region &operator=(const region &) = delete;
        ~region() { end(); }

        // Ends it before its scope does. That fails only if the regions have finished, and then nothing is left to end.
        void end() noexcept {
            if (call_.end_ns == 0) smitap_call_end(node_, &call_);
        }

        void work(double amount) const { check(smitap_call_work(node_, &call_, amount)); }

        // Its part of the joules where calls overlap, or NaN if that is not known.
        double share() const {
            double joules;
            check(smitap_call_share(node_, &call_, &joules));
            return joules;
        }

        // What this call has used on all of the job's packages.
        smitap_call_energy energy(bool settle = true) const {
            smitap_call_energy used;
            check(smitap_call_read(node_, &call_, settle, &used, 1, nullptr));
            return used;
        }

    private:
        const smitap *node_;
        smitap_call call_ = {};
    };

    class region_list : public list<smitap_region_list, smitap_region_info, smitap_region_list_destroy,
                                    smitap_region_list_count, smitap_region_list_get> {
    public:
        explicit region_list(const smitap *opened, const char *name = nullptr)
            : list(smitap_region_list_create, opened, name) {}
    };

    class tree : public list<smitap_tree, smitap_path, smitap_tree_destroy, smitap_tree_count, smitap_tree_get> {
    public:
        explicit tree(const smitap *opened) : list(smitap_tree_create, opened) {}
    };

    class event_list : public list<smitap_list, smitap_event, smitap_list_destroy, smitap_list_count, smitap_list_get> {
    public:
        explicit event_list(const smitap *opened) : list(smitap_list_create, opened) {}
    };

    class process_list : public list<smitap_processes, smitap_process, smitap_processes_destroy, smitap_processes_count,
                                     smitap_processes_get> {
    public:
        process_list(const smitap *opened, size_t device) : list(smitap_processes_create, opened, device) {}
    };

private:
    // The async-signal-safe calls leave nothing for smitap_last_error.
    static void check_without_message(smitap_result result) {
        if (result > SMITAP_PARTIAL) throw error(result, smitap_result_message(result));
    }

    static std::vector<const char *> pointers_to(const std::vector<std::string> &names) {
        std::vector<const char *> pointers;
        for (const std::string &name : names) pointers.push_back(name.c_str());
        return pointers;
    }

    static uint64_t to_ns(std::chrono::nanoseconds time) {
        return time.count() < 0 ? 0 : static_cast<uint64_t>(time.count());
    }
};

#endif
