/*
 * smitap: AMD GPU telemetry as named events, read inside your own process.
 *
 * - A call that can fail returns a smitap_result, and smitap_last_error() then says why. It stores NULL
 *   in a handle that it could not make.
 * - A pointer may be NULL only where its description says so; elsewhere NULL gives SMITAP_ERROR_NULL.
 *   Any other pointer must be valid, text must end with a zero byte, and a handle must not have been freed.
 * - A call that gives text takes `buffer`, `size` and `needed`. It stores the size of the whole text, zero
 *   byte included, in `needed` unless that is NULL. If the text does not fit, it leaves an empty string and
 *   returns SMITAP_ERROR_BUFFER. `buffer` may be NULL when `size` is 0.
 * - Handles are independent: they can be freed in any order. Any thread may use any of them, but a set
 *   serves one call at a time.
 * - Structs that the library hands out may gain fields at their end.
 */

#ifndef SMITAP_H
#define SMITAP_H

/* Written by ffi/header.sh from the Rust source. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** What stands in the place of a value whose status has none. */
#define SMITAP_NO_VALUE INT64_MIN

/** Written to a control, it gives that back to the driver: the default cap, or automatic fans and clocks. */
#define SMITAP_DEFAULT (INT64_MIN + 1)

/** Initialises a smitap_options with every option unset. */
#define SMITAP_OPTIONS_INIT {sizeof(smitap_options), NULL, NULL, NULL, NULL, NULL}

/**
 * No event has this code. It starts and ends a walk with `smitap_code_next`.
 */
#define SMITAP_NO_CODE 4294967295

/**
 * The device of an event that has none.
 */
#define SMITAP_NO_DEVICE -1

/**
 * A buffer of this size holds any event's name.
 */
#define SMITAP_NAME_SIZE 257

/**
 * A file that holds one number, such as `mem_info_vram_used`.
 */
#define SMITAP_FILE_NUMBER 0

/**
 * A hwmon file, in which all ones mean that there is no value.
 */
#define SMITAP_FILE_SENSOR 1

/**
 * `pp_dpm_sclk` and its like: the level in use, in MHz.
 */
#define SMITAP_FILE_CLOCK 2

/**
 * `current_link_speed`, in MT/s.
 */
#define SMITAP_FILE_LINK_SPEED 3

/**
 * `ras/BLOCK_err_count`: the correctable errors.
 */
#define SMITAP_FILE_CORRECTABLE 4

/**
 * `ras/BLOCK_err_count`: the uncorrectable errors.
 */
#define SMITAP_FILE_UNCORRECTABLE 5

/**
 * `ras/gpu_vram_bad_pages`: how many there are.
 */
#define SMITAP_FILE_BAD_PAGES 6

/**
 * For `smitap_regions_start`: each edge takes a sample of its own and waits for it.
 */
#define SMITAP_REGIONS_EXACT 1

/**
 * In `smitap_region_total.doubts`: some of the energy was integrated from the power sensor.
 */
#define SMITAP_DOUBT_ESTIMATED 1

/**
 * The energy includes a die or partition outside the job.
 */
#define SMITAP_DOUBT_SHARED 2

/**
 * A call was too short for the sensor.
 */
#define SMITAP_DOUBT_BELOW_RESOLUTION 4

/**
 * Samples are missing, or the counter froze or restarted.
 */
#define SMITAP_DOUBT_INTERRUPTED 8

/**
 * For `smitap_sampler_frame` and `smitap_ring_read`: the newest frame.
 */
#define SMITAP_LATEST 0

/**
 * The value was read from the device.
 */
#define SMITAP_STATUS_OK 0

/**
 * The value was worked out, not measured. Every later status has no value.
 */
#define SMITAP_STATUS_ESTIMATED 1

/**
 * This GPU, driver or library does not report it.
 */
#define SMITAP_STATUS_UNSUPPORTED 2

/**
 * Another device of the package reports it.
 */
#define SMITAP_STATUS_SHARED 3

/**
 * It needs a permission.
 */
#define SMITAP_STATUS_DENIED 4

/**
 * The GPU is runtime-suspended and was left so.
 */
#define SMITAP_STATUS_ASLEEP 5

/**
 * A passing state, such as a reset.
 */
#define SMITAP_STATUS_BUSY 6

/**
 * The device or its file is gone.
 */
#define SMITAP_STATUS_LOST 7

/**
 * The source gave something that cannot be decoded.
 */
#define SMITAP_STATUS_MALFORMED 8

/**
 * Not sampled yet.
 */
#define SMITAP_STATUS_PENDING 9

/**
 * A formula has no result, as when it divides by zero.
 */
#define SMITAP_STATUS_UNDEFINED 10

/**
 * The GPU is there, but its firmware has stopped answering or has met a fatal error.
 */
#define SMITAP_STATUS_FAILED 11

/**
 * The value rises and falls.
 */
#define SMITAP_KIND_GAUGE 0

/**
 * A running total that only rises.
 */
#define SMITAP_KIND_COUNTER 1

/**
 * The value does not change.
 */
#define SMITAP_KIND_CONSTANT 2

/**
 * Constant text, which reads as its hash. `smitap_text` gives the text.
 */
#define SMITAP_KIND_TEXT 3

/**
 * The value describes one compute partition, or the whole GPU when that is not partitioned.
 */
#define SMITAP_SCOPE_PARTITION 0

/**
 * The value describes a PCI device, and all its partitions show the same.
 */
#define SMITAP_SCOPE_DEVICE 1

/**
 * The value describes a package, and only its first device reports it.
 */
#define SMITAP_SCOPE_PACKAGE 2

/**
 * The value describes the host.
 */
#define SMITAP_SCOPE_NODE 3

/**
 * The names that exist on a node.
 */
typedef struct smitap_list smitap_list;

/**
 * The GPUs of this machine, or of a simulated one.
 */
typedef struct smitap smitap;

/**
 * The processes that used a device at one moment.
 */
typedef struct smitap_processes smitap_processes;

/**
 * Events that a thread of smitap's reads at a fixed period.
 */
typedef struct smitap_sampler smitap_sampler;

/**
 * Events that are read together, on the caller's thread.
 */
typedef struct smitap_set smitap_set;

/**
 * `SMITAP_OK`, `SMITAP_PARTIAL` or one of `SMITAP_ERROR_*`.
 */
typedef int32_t smitap_result;

/**
 * What the catalog says about a code. The strings are constants.
 */
typedef struct smitap_code_info {
  /**
   * The unit of the integer value, such as `uW`.
   */
  const char *unit;
  /**
   * The family, such as `power`.
   */
  const char *category;
  /**
   * The device's number, or `SMITAP_NO_DEVICE`.
   */
  int32_t device;
  /**
   * One of `SMITAP_KIND_*`.
   */
  uint8_t kind;
  /**
   * One of `SMITAP_SCOPE_*`.
   */
  uint8_t scope;
  /**
   * Whether it is a control.
   */
  bool writable;
} smitap_code_info;

/**
 * An event. Its strings and its array last as long as it does.
 */
typedef struct smitap_event {
  /**
   * The name without a qualifier, such as `power`.
   */
  const char *name;
  /**
   * The name with its device, such as `power:device=3`.
   */
  const char *full_name;
  /**
   * The unit of the integer value, such as `uW`.
   */
  const char *unit;
  /**
   * The family, such as `power`.
   */
  const char *category;
  /**
   * What it measures.
   */
  const char *description;
  /**
   * For an event of a set or a sampler, its backend: `sysfs`, `amdsmi` or `sim`. Else NULL.
   */
  const char *source;
  /**
   * For an entry of a list, the devices that have it.
   */
  const uint32_t *devices;
  /**
   * The length of `devices`: 0 outside a list, and for an event of the host.
   */
  size_t device_count;
  /**
   * Its code. That of a derived event means something only to `smitap_event_of_code`, on this node.
   */
  uint32_t code;
  /**
   * Its device; `SMITAP_NO_DEVICE` for an event of the host, and in a list.
   */
  int32_t device;
  /**
   * One of `SMITAP_KIND_*`.
   */
  uint8_t kind;
  /**
   * One of `SMITAP_SCOPE_*`.
   */
  uint8_t scope;
  /**
   * Whether it is a control.
   */
  bool writable;
  /**
   * Whether it is worked out from two readings, so that a set's first has no value.
   */
  bool spans_readings;
} smitap_event;

/**
 * How to open a node. Start from `SMITAP_OPTIONS_INIT`. What is left NULL comes from the environment.
 */
typedef struct smitap_options {
  /**
   * `sizeof(smitap_options)` as the caller was compiled, which lets the struct grow.
   */
  size_t size;
  /**
   * `auto`, `sysfs` or `amdsmi` (`SMITAP_SOURCE`).
   */
  const char *source;
  /**
   * A simulated node such as `mi300x` or `mi250x:4`, or the path of a dump (`SMITAP_SIM`).
   */
  const char *simulation;
  /**
   * The file of the AMD SMI library, which is then looked for nowhere else (`SMITAP_AMDSMI_LIB`).
   */
  const char *library;
  /**
   * A TOML file of derived events (`SMITAP_DEFINITIONS`).
   */
  const char *definitions;
  /**
   * More derived events, each as `NAME=FORMULA` or `NAME[UNIT]=FORMULA`. A NULL ends the array.
   */
  const char *const *defines;
} smitap_options;

/**
 * A GPU, or one partition of a GPU. What is not known is NULL or `SMITAP_NO_VALUE`.
 */
typedef struct smitap_device {
  /**
   * The N of `:device=N`.
   */
  uint32_t index;
  /**
   * The physical package, numbered from 0.
   */
  uint32_t package;
  /**
   * The device that reports the package's power and energy.
   */
  uint32_t package_owner;
  /**
   * The partition's number within its GPU.
   */
  uint32_t partition;
  /**
   * How many partitions the GPU has.
   */
  uint32_t partitions;
  /**
   * The PCI device id.
   */
  uint32_t device_id;
  /**
   * The size of the whole GPU's VRAM.
   */
  int64_t vram_bytes;
  /**
   * The PCI address, such as `0000:05:00.0`.
   */
  const char *pci;
  /**
   * The product's name.
   */
  const char *name;
  /**
   * The architecture, such as `gfx942`.
   */
  const char *arch;
  /**
   * The kind of VRAM.
   */
  const char *vram_type;
  /**
   * The VRAM's maker.
   */
  const char *vram_vendor;
} smitap_device;

/**
 * One process's use of one device. What is not known is NULL or `SMITAP_NO_VALUE`.
 */
typedef struct smitap_process {
  /**
   * The N of `:device=N`.
   */
  uint32_t device;
  /**
   * Its id in the host's pid namespace. Inside a container that number names another process, or none.
   */
  uint32_t host_pid;
  /**
   * Its id in the caller's `/proc`, where that is certain.
   */
  int64_t pid;
  /**
   * Its real user id.
   */
  int64_t uid;
  /**
   * The VRAM that it has allocated.
   */
  int64_t vram_bytes;
  /**
   * The host memory that it has mapped for the GPU.
   */
  int64_t gtt_bytes;
  /**
   * The compute units that its waves hold at this instant.
   */
  int64_t cu_occupancy;
  /**
   * The program's name, which the process chooses.
   */
  const char *command;
  /**
   * Its arguments, with blanks between them.
   */
  const char *command_line;
} smitap_process;

/**
 * One call of a region, which `smitap_call_begin` fills in. It is plain data, and needs no freeing.
 */
typedef struct smitap_call {
  /**
   * When it began, by `CLOCK_BOOTTIME`.
   */
  uint64_t begin_ns;
  /**
   * When it ended, or 0 while it is open.
   */
  uint64_t end_ns;
  /**
   * Its region.
   */
  uint32_t id;
} smitap_call;

/**
 * What one call used, on all of the job's packages or on one.
 */
typedef struct smitap_call_energy {
  /**
   * The call's length.
   */
  double elapsed_s;
  /**
   * NaN if no sample had a value.
   */
  double energy_j;
  /**
   * `SMITAP_DOUBT_*` bits. With none, the energy is measured.
   */
  uint32_t doubts;
  /**
   * `measured`, `unavailable`, or the gravest doubt in lower case.
   */
  char quality[20];
  /**
   * For a package, the first of the job's devices on it. For all of them, -1.
   */
  int32_t device;
  /**
   * Room for later fields. It is zero.
   */
  uint64_t reserved[4];
} smitap_call_energy;

/**
 * All calls of a region so far.
 */
typedef struct smitap_region_total {
  /**
   * How often it was begun.
   */
  uint64_t calls;
  /**
   * The time during which at least one call was open.
   */
  double elapsed_s;
  /**
   * What the job's packages used in that time; NaN if no sample had a value.
   */
  double energy_j;
  /**
   * `SMITAP_DOUBT_*` bits. With none, the energy is measured.
   */
  uint32_t doubts;
  /**
   * `measured`, `unavailable`, or the gravest doubt in lower case.
   */
  char quality[20];
} smitap_region_total;

/**
 * How far a sampler has come. Frames are numbered from 1.
 */
typedef struct smitap_progress {
  /**
   * The oldest frame in the history, which is the next to be overwritten.
   */
  uint64_t oldest;
  /**
   * The newest frame.
   */
  uint64_t latest;
  /**
   * How many periods passed without a sample, because the machine or the driver was too slow.
   */
  uint64_t missed;
} smitap_progress;

/**
 * Which frame was read.
 */
typedef struct smitap_stamp {
  /**
   * Frames are numbered from 1.
   */
  uint64_t number;
  /**
   * When it was sampled, on the writer's clock.
   */
  uint64_t time_ns;
} smitap_stamp;

/**
 * The call did all that was asked.
 */
#define SMITAP_OK 0

/**
 * A read worked, but at least one value is `SMITAP_NO_VALUE`. The others are good.
 */
#define SMITAP_PARTIAL 1

/**
 * A pointer is NULL, or not aligned for its type.
 */
#define SMITAP_ERROR_NULL 2

/**
 * A buffer is too short for the text.
 */
#define SMITAP_ERROR_BUFFER 3

/**
 * A text is not UTF-8.
 */
#define SMITAP_ERROR_UTF8 4

/**
 * A count is not the number of events, or an index is past the last.
 */
#define SMITAP_ERROR_COUNT 5

/**
 * An option, or the variable that sets it, has a value that cannot be used.
 */
#define SMITAP_ERROR_OPTION 6

/**
 * No AMD GPU was found.
 */
#define SMITAP_ERROR_NO_DEVICE 7

/**
 * AMD SMI is needed and cannot be used.
 */
#define SMITAP_ERROR_NO_LIBRARY 8

/**
 * A name is malformed.
 */
#define SMITAP_ERROR_MALFORMED_NAME 9

/**
 * No event has this name or code.
 */
#define SMITAP_ERROR_UNKNOWN_EVENT 10

/**
 * The node has no such device.
 */
#define SMITAP_ERROR_UNKNOWN_DEVICE 11

/**
 * There are more events or devices than smitap has room for.
 */
#define SMITAP_ERROR_TOO_MANY 12

/**
 * The call needs a set that is running.
 */
#define SMITAP_ERROR_NOT_RUNNING 13

/**
 * The call needs a set that is not running.
 */
#define SMITAP_ERROR_RUNNING 14

/**
 * Another set of this process has claimed the device.
 */
#define SMITAP_ERROR_CONFLICT 15

/**
 * Another call is using the set, or was when the process forked.
 */
#define SMITAP_ERROR_IN_USE 16

/**
 * The event is no control.
 */
#define SMITAP_ERROR_READ_ONLY 17

/**
 * The value is not one that the control takes.
 */
#define SMITAP_ERROR_RANGE 18

/**
 * The call needs a permission.
 */
#define SMITAP_ERROR_DENIED 19

/**
 * The device does not give the value or the control now.
 */
#define SMITAP_ERROR_UNAVAILABLE 20

/**
 * The frame has not been sampled yet.
 */
#define SMITAP_ERROR_NOT_YET 21

/**
 * The frame has left the history.
 */
#define SMITAP_ERROR_OVERWRITTEN 22

/**
 * The sampler was started before a fork, and does not run in the child.
 */
#define SMITAP_ERROR_FORKED 23

/**
 * The system refused a file or a thread.
 */
#define SMITAP_ERROR_SYSTEM 24

/**
 * A fault in smitap itself. Please report it, with the text of `smitap_last_error`.
 */
#define SMITAP_ERROR_INTERNAL 25

/**
 * No region of this name is open, or has been begun.
 */
#define SMITAP_ERROR_NO_REGION 26

/**
 * The sampler's thread has died, so no frame tells about the present.
 */
#define SMITAP_ERROR_DIED 27

/**
 * This build of the library lacks the feature that the call or a variable asks for.
 */
#define SMITAP_ERROR_FEATURE 28

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The code of a name of the catalog, with `:device=N` or with no qualifier. A code has 31 bits, and may
 * change between releases: store names.
 */
smitap_result smitap_name_to_code(const char *name, uint32_t *code);

/**
 * The name that a code stands for, with `:device=N` if it has a device.
 */
smitap_result smitap_code_to_name(uint32_t code, char *buffer, size_t size, size_t *needed);

/**
 * What the event with this code measures, in a sentence or two.
 */
smitap_result smitap_code_to_description(uint32_t code, char *buffer, size_t size, size_t *needed);

/**
 * The unit, kind, scope and device of a code.
 */
smitap_result smitap_code_to_info(uint32_t code, struct smitap_code_info *info);

/**
 * The code of the catalog's next name, on no device: the first for `SMITAP_NO_CODE`, and `SMITAP_NO_CODE`
 * after the last. `smitap_list_create` gives only the names that exist on a node.
 */
uint32_t smitap_code_next(uint32_t code);

/**
 * Decodes the `size` bytes of a `gpu_metrics` table, of any version, into the values of `count` events, as
 * `smitap_set_read` would fill them. The codes' devices are ignored, and `statuses` may be NULL.
 * `counts_energy` says that an energy count is 2^-16 J, as on MI200 and later; without it there is no energy.
 */
smitap_result smitap_decode_table(const uint8_t *table,
                                  size_t size,
                                  bool counts_energy,
                                  const uint32_t *codes,
                                  int64_t *values,
                                  uint8_t *statuses,
                                  size_t count);

/**
 * Decodes the `size` bytes of a text file of the driver's, whose kind is one of `SMITAP_FILE_*`. `status` may
 * be NULL. If the file gives no value, that is `SMITAP_NO_VALUE` and the result is `SMITAP_PARTIAL`.
 */
smitap_result smitap_decode_text(uint32_t kind,
                                 const char *file,
                                 size_t size,
                                 int64_t *value,
                                 uint8_t *status);

/**
 * Looks up a name such as `temp_current_sensor=1:device=3`. Without a qualifier it means the first of the
 * job's GPUs that has the event. Free the result with `smitap_event_free`.
 */
smitap_result smitap_event_find(const struct smitap *node, const char *name, struct smitap_event **out);

/**
 * As `smitap_event_find`, for a code.
 */
smitap_result smitap_event_of_code(const struct smitap *node, uint32_t code, struct smitap_event **out);

/**
 * Frees an event, or does nothing for NULL. An entry of a list goes with its list.
 */
void smitap_event_free(struct smitap_event *event);

/**
 * Whether the device has the event, by the test that `smitap_list_create` makes. A set also takes events
 * that do not exist, and gives them a status that says so.
 */
smitap_result smitap_event_exists(const struct smitap *node, const char *name, bool *exists);

/**
 * The text of an event of the kind `SMITAP_KIND_TEXT`.
 */
smitap_result smitap_text(const struct smitap *node,
                          const char *name,
                          char *buffer,
                          size_t size,
                          size_t *needed);

/**
 * Why an event has a status, for people to read: which device reports it, or which permission it needs.
 */
smitap_result smitap_reason(const struct smitap *node,
                            const char *name,
                            uint8_t status,
                            char *buffer,
                            size_t size,
                            size_t *needed);

/**
 * The lowest and the highest value that a control takes, in its unit.
 */
smitap_result smitap_range(const struct smitap *node, const char *name, int64_t *lowest, int64_t *highest);

/**
 * The value for `smitap_set_write` that a whole number or a name stands for, or `SMITAP_ERROR_RANGE` if the
 * control does not take it. Every control takes `default` and `auto`, which give `SMITAP_DEFAULT`.
 * `perf_level` takes the names of its levels, and the others take `min` and `max`.
 */
smitap_result smitap_setting(const struct smitap *node, const char *name, const char *text, int64_t *value);

/**
 * Lists every name that exists on the node, by trying each. Under the source `auto` this loads AMD SMI.
 */
smitap_result smitap_list_create(const struct smitap *node, struct smitap_list **out);

/**
 * How many names a list holds.
 */
smitap_result smitap_list_count(const struct smitap_list *list, size_t *count);

/**
 * An entry of a list. It lasts until `smitap_list_destroy`.
 */
smitap_result smitap_list_get(const struct smitap_list *list,
                              size_t index,
                              const struct smitap_event **event);

/**
 * Frees a list, or does nothing for NULL.
 */
void smitap_list_destroy(struct smitap_list *list);

/**
 * The library's version, such as `0.1.0`, as a constant string.
 */
const char *smitap_version(void);

/**
 * Finds the GPUs. It reads no sensor and starts no thread. `options` may be NULL: all then come from the
 * environment.
 */
smitap_result smitap_open(const struct smitap_options *options, struct smitap **out);

/**
 * Frees a node and completes its trace, or does nothing for NULL. Its sets, samplers, events and lists keep
 * working.
 */
void smitap_close(struct smitap *node);

/**
 * Whether the values are made up or replayed, and not those of this machine.
 */
smitap_result smitap_is_simulated(const struct smitap *node, bool *simulated);

/**
 * The driver's version.
 */
smitap_result smitap_driver_version(const struct smitap *node, char *buffer, size_t size, size_t *needed);

/**
 * How many devices there are. A partition counts as a device.
 */
smitap_result smitap_device_count(const struct smitap *node, size_t *count);

/**
 * Describes a device. The description belongs to the node, and lasts until `smitap_close`.
 */
smitap_result smitap_device_get(const struct smitap *node, size_t index, const struct smitap_device **device);

/**
 * Lists the processes that use a device now, by rising pid.
 */
smitap_result smitap_processes_create(const struct smitap *node,
                                      size_t device,
                                      struct smitap_processes **out);

/**
 * How many processes a list has.
 */
smitap_result smitap_processes_count(const struct smitap_processes *list, size_t *count);

/**
 * A process of a list. It lasts until `smitap_processes_destroy`.
 */
smitap_result smitap_processes_get(const struct smitap_processes *list,
                                   size_t index,
                                   const struct smitap_process **process);

/**
 * Frees a list of processes, or does nothing for NULL.
 */
void smitap_processes_destroy(struct smitap_processes *list);

/**
 * Starts the node's regions with options; without this call, the first `smitap_region_begin` starts them.
 * `gpus` is a list such as "0,1,5-7", "all" or "local", or NULL for the job's GPUs. A `period_ns` of 0 means
 * `SMITAP_INTERVAL`, or else 10 ms.
 * `flags` is 0 or `SMITAP_REGIONS_EXACT`. `output` names a trace, or is NULL for `SMITAP_OUTPUT`.
 */
smitap_result smitap_regions_start(const struct smitap *node,
                                   const char *gpus,
                                   uint64_t period_ns,
                                   uint32_t flags,
                                   const char *output);

/**
 * Begins a call of a region, whose name has 1 to 1,024 bytes of UTF-8. Regions may nest, and any thread
 * may end them. Synchronise the GPU before this call and before the end: a region knows only the time
 * between them. The first call starts a sampler; one with a known name allocates nothing.
 */
smitap_result smitap_region_begin(const struct smitap *node, const char *name);

/**
 * Ends a call of a region, or gives `SMITAP_ERROR_NO_REGION` if none of this name is open.
 */
smitap_result smitap_region_end(const struct smitap *node, const char *name);

/**
 * Gives the id of a region's name, which saves looking that up at each edge. It stays valid in a forked child.
 */
smitap_result smitap_region_id(const struct smitap *node,
                               const char *name,
                               uint32_t *id);

/**
 * As `smitap_region_begin`. Once this thread has made an edge, it is async-signal-safe unless the mode is exact.
 * It leaves no message.
 */
smitap_result smitap_region_begin_id(const struct smitap *node,
                                     uint32_t id);

/**
 * As `smitap_region_end`, and async-signal-safe as `smitap_region_begin_id` is.
 */
smitap_result smitap_region_end_id(const struct smitap *node, uint32_t id);

/**
 * Begins a call, and puts it on a stack of this thread's.
 */
smitap_result smitap_region_push(const struct smitap *node, const char *name);

/**
 * Ends the call that this thread has pushed last, or gives `SMITAP_ERROR_NO_REGION` if there is none.
 */
smitap_result smitap_region_pop(const struct smitap *node);

/**
 * Adds to a region's work, in any unit, such as tokens. Summaries then give its joules for each unit. An amount
 * that is negative or not finite gives `SMITAP_ERROR_RANGE`.
 */
smitap_result smitap_region_work(const struct smitap *node,
                                 uint32_t id,
                                 double amount);

/**
 * Begins a call that can be measured by itself. Such calls may overlap freely.
 */
smitap_result smitap_call_begin(const struct smitap *node, uint32_t id, struct smitap_call *call);

/**
 * Ends it.
 */
smitap_result smitap_call_end(const struct smitap *node, struct smitap_call *call);

/**
 * Gives what a call has used: in `energies[0]` on all of the job's packages, and in the entries after it on each, as
 * far as `count` allows. `needed`, unless it is NULL, gets the number of packages plus 1. An open call counts up to
 * now. With `settle` it first waits up to 60 ms for the tables that follow the call; without, the last few
 * milliseconds may be extrapolated, and the verdict allows for that. `SMITAP_PARTIAL` means that the energy is unknown.
 */
smitap_result smitap_call_read(const struct smitap *node,
                               const struct smitap_call *call,
                               bool settle,
                               struct smitap_call_energy *energies,
                               size_t count,
                               size_t *needed);

/**
 * Takes a sample, and gives a region's total up to it. `SMITAP_PARTIAL` means that the energy is unknown.
 */
smitap_result smitap_region_read(const struct smitap *node,
                                 const char *name,
                                 struct smitap_region_total *total);

/**
 * Stops measuring regions and completes the trace, as `smitap_close` or `exit` would, and gives
 * `SMITAP_ERROR_SYSTEM` if the trace could not be written in full. Totals can still be read.
 */
smitap_result smitap_regions_finish(const struct smitap *node);

/**
 * Starts sampling up to 4,096 names every `period_ns`, from 100 microseconds to a day, and returns once the
 * first frame is published. The sampler's threads block all signals.
 */
smitap_result smitap_sampler_start(const struct smitap *node,
                                   const char *const *names,
                                   size_t count,
                                   uint64_t period_ns,
                                   struct smitap_sampler **out);

/**
 * Copies the newest frame, as `smitap_set_read` would fill it, and its time on `CLOCK_BOOTTIME`. `statuses`
 * and `time_ns` may be NULL. Async-signal-safe: it takes no lock, allocates nothing and makes no system call.
 */
smitap_result smitap_sampler_latest(const struct smitap_sampler *sampler,
                                    int64_t *values,
                                    uint8_t *statuses,
                                    size_t count,
                                    uint64_t *time_ns);

/**
 * As `smitap_sampler_latest`, for a frame of the history, or the newest for `SMITAP_LATEST`. After
 * `SMITAP_ERROR_OVERWRITTEN` or `SMITAP_ERROR_NOT_YET` the arrays hold nothing of use. Async-signal-safe.
 */
smitap_result smitap_sampler_frame(const struct smitap_sampler *sampler,
                                   uint64_t number,
                                   int64_t *values,
                                   uint8_t *statuses,
                                   size_t count,
                                   uint64_t *time_ns);

/**
 * Copies the time of each value of a frame, or of the newest for `SMITAP_LATEST`.
 * That is the frame's own time, except for a value that a slow GPU or a query that sleeps gave earlier.
 * Async-signal-safe.
 */
smitap_result smitap_sampler_times(const struct smitap_sampler *sampler,
                                   uint64_t number,
                                   uint64_t *times_ns,
                                   size_t count);

/**
 * Which frames the history holds. Async-signal-safe.
 */
smitap_result smitap_sampler_progress(const struct smitap_sampler *sampler, struct smitap_progress *progress);

/**
 * As `smitap_set_event`, for a sampler.
 */
smitap_result smitap_sampler_event(const struct smitap_sampler *sampler,
                                   size_t index,
                                   struct smitap_event **out);

/**
 * Ends a sampler's threads and frees it, or does nothing for NULL. No thread or signal handler may still
 * read it. A process may also exit without this call.
 */
void smitap_sampler_stop(struct smitap_sampler *sampler);

/**
 * Makes a set of up to 4,096 names, not yet started. Any number of sets may read a device.
 */
smitap_result smitap_set_create(const struct smitap *node,
                                const char *const *names,
                                size_t count,
                                struct smitap_set **out);

/**
 * As `smitap_set_create`, but the set claims its devices while it runs, as a PAPI event set does: the start
 * of another exclusive set, or a write, then gives `SMITAP_ERROR_CONFLICT`.
 */
smitap_result smitap_set_create_exclusive(const struct smitap *node,
                                          const char *const *names,
                                          size_t count,
                                          struct smitap_set **out);

/**
 * Starts a set that is not running.
 */
smitap_result smitap_set_start(struct smitap_set *set);

/**
 * Reads every event of a running set now, without allocating. `count` is the number of its events, and
 * `statuses` may be NULL. If any value is missing, it is `SMITAP_NO_VALUE` and the result is `SMITAP_PARTIAL`.
 */
smitap_result smitap_set_read(struct smitap_set *set,
                              int64_t *values,
                              uint8_t *statuses,
                              size_t count);

/**
 * Sets the control that is the set's `index`th event, in the event's unit, and claims its GPU until the set
 * stops or is destroyed. The setting outlasts the process. A refused write changes nothing.
 */
smitap_result smitap_set_write(struct smitap_set *set, size_t index, int64_t value);

/**
 * Makes the counters of a running set count from now. Other sets are not affected.
 */
smitap_result smitap_set_reset(struct smitap_set *set);

/**
 * Stops a running set and gives back its claims. It can be started again.
 */
smitap_result smitap_set_stop(struct smitap_set *set);

/**
 * Describes the set's `index`th event, with its device and source. Free the result with `smitap_event_free`.
 */
smitap_result smitap_set_event(struct smitap_set *set, size_t index, struct smitap_event **out);

/**
 * Frees a set, running or not, or does nothing for NULL.
 */
void smitap_set_destroy(struct smitap_set *set);

/**
 * Why this thread's last call that did not return `SMITAP_OK` failed, or "" if none has. The text stays
 * until the thread's next failure. Async-signal-safe calls leave no text: use `smitap_result_message`.
 */
const char *smitap_last_error(void);

/**
 * What a result means, as a constant string. Async-signal-safe.
 */
const char *smitap_result_message(smitap_result result);

/**
 * Copies the frame with this number, or the newest for `SMITAP_LATEST`, from a ring of `word_count` words
 * whose frames hold `count` events. `statuses` and `stamp` may be NULL. The results are those of
 * `smitap_sampler_frame`. Async-signal-safe, and safe in an interrupt.
 */
smitap_result smitap_ring_read(const uint64_t *words,
                               size_t word_count,
                               uint64_t number,
                               int64_t *values,
                               uint8_t *statuses,
                               size_t count,
                               struct smitap_stamp *stamp);

/**
 * The word for a status, such as `ok` or `asleep`, as a constant string. Async-signal-safe.
 */
const char *smitap_status_name(uint8_t status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SMITAP_H */
