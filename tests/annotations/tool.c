/* A user's own Kokkos tool, which prints its calls and has ids of its own. */
#include <stdint.h>
#include <stdio.h>

typedef struct {
    char name[64];
} space;

void kokkosp_init_library(void) { puts("init"); }
void kokkosp_finalize_library(void) { puts("finalize"); }
void kokkosp_push_profile_region(const char *name) { printf("push %s\n", name); }
void kokkosp_pop_profile_region(void) { puts("pop"); }
void kokkosp_begin_parallel_for(const char *name, uint32_t device, uint64_t *id) {
    printf("begin %s on %u\n", name, device);
    *id = 42;
}
void kokkosp_end_parallel_for(uint64_t id) { printf("end %d\n", (int)id); }
/* These two call the tool's own exported functions. */
void kokkosp_begin_parallel_reduce(const char *name, uint32_t device, uint64_t *id) {
    kokkosp_begin_parallel_for(name, device, id);
}
void kokkosp_end_parallel_reduce(uint64_t id) { kokkosp_end_parallel_for(id); }
void kokkosp_create_profile_section(const char *name, uint32_t *id) { *id = name[0]; }
void kokkosp_start_profile_section(uint32_t id) { printf("start %u\n", id); }
void kokkosp_stop_profile_section(uint32_t id) { printf("stop %u\n", id); }
void kokkosp_destroy_profile_section(uint32_t id) { printf("destroy %u\n", id); }
void kokkosp_begin_deep_copy(space to, const char *to_name, const void *to_data, space from, const char *from_name,
                             const void *from_data, uint64_t size) {
    printf("copy %s %s %s %s %d %d\n", to.name, to_name, from.name, from_name, to_data != from_data, (int)size);
}
