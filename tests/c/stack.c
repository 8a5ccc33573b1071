/* Everything that takes a user's input, at its limits, on a thread with 64 KB of stack. */
#include <pthread.h>

#include "check.h"

enum { DEPTH = 64, LONGEST = 4096 };

static char text[2 * LONGEST], chain[DEPTH + 1][40];

/* `before` and `after` are repeated around `middle`. */
static const char *nest(const char *start, const char *before, const char *middle, const char *after, int depth) {
    strcpy(text, start);
    for (int level = 0; level < depth; level++) strcat(text, before);
    strcat(text, middle);
    for (int level = 0; level < depth; level++) strcat(text, after);
    return text;
}

static smitap_result open_with(const char *const *defines, const char *file, smitap **node) {
    smitap_options options = SMITAP_OPTIONS_INIT;
    options.defines = defines;
    options.definitions = file;
    return smitap_open(&options, node);
}

/* The set outlives the node, so that it is what frees the definitions. */
static int64_t value_of(const char *const *defines, const char *name) {
    smitap *node;
    smitap_list *list;
    int64_t value;
    OK(open_with(defines, NULL, &node));
    OK(smitap_list_create(node, &list));
    smitap_list_destroy(list);
    smitap_set *set = running_set(node, &name, 1);
    smitap_close(node);
    OK(smitap_set_read(set, &value, NULL, 1));
    smitap_set_destroy(set);
    return value;
}

static void definitions(void) {
    const char *defines[DEPTH + 2] = {NULL};
    smitap *node;
    for (int link = 0; link <= DEPTH; link++) {
        snprintf(chain[link], sizeof *chain, "link%d=link%d + 1", link, link + 1);
        defines[link] = chain[link];
    }
    defines[DEPTH] = "link64=1";
    FAILS(open_with(defines, NULL, &node), SMITAP_ERROR_OPTION, "levels deep");
    defines[DEPTH] = NULL;
    defines[DEPTH - 1] = "link63=link0";
    FAILS(open_with(defines, NULL, &node), SMITAP_ERROR_OPTION, "cycle");
    defines[DEPTH - 1] = "link63=power > 0";
    CHECK(value_of(defines, "link0") == DEPTH);
}

static void formulas(void) {
    const char *shapes[][2] = {{"(", ")"}, {"-", ""}, {"0 if 0 else ", ""}, {"0 or 1 and 2 > 0 + 1 * max(0, ", ")"}};
    smitap *node;
    for (size_t shape = 0; shape < LENGTH(shapes); shape++) {
        const char *defines[] = {nest("x=", shapes[shape][0], "1", shapes[shape][1], DEPTH), NULL};
        CHECK(value_of(defines, "x") == 1);
        nest("x=", shapes[shape][0], "1", shapes[shape][1], DEPTH + 1);
        FAILS(open_with(defines, NULL, &node), SMITAP_ERROR_OPTION, "levels deep");
    }
}

static smitap_result open_file(const char *content) {
    smitap *node;
    FILE *file = fopen("events.toml", "w");
    CHECK(file && fputs(content, file) >= 0 && fclose(file) == 0);
    smitap_result result = open_with(NULL, "events.toml", &node);
    smitap_close(node);
    return result;
}

static void files(void) {
    OK(open_file("events = {x = {arch = {gfx942 = ['power', '1']}}}\n"));
    for (int depth = 5; depth < 1000; depth += depth < 100 ? 5 : 300) {
        FAILS(open_file(nest("x = ", "[", "1", "]", depth)), SMITAP_ERROR_OPTION, "events.toml:1");
        FAILS(open_file(nest("x = ", "{a=", "1", "}", depth)), SMITAP_ERROR_OPTION, "events.toml:1");
        FAILS(open_file(nest("", "a.", "a = 1", "", depth)), SMITAP_ERROR_OPTION, "events.toml:1");
        FAILS(open_file(nest("[", "a.", "a]", "", depth)), SMITAP_ERROR_OPTION, "events.toml:1");
    }
}

static void whole_node(void) {
    static const char *names[LONGEST];
    static int64_t values[LONGEST];
    smitap *node = open_node();
    smitap_list *list;
    smitap_set *set;
    smitap_sampler *sampler;
    smitap_region_total total;
    size_t listed, count = 0;
    OK(smitap_list_create(node, &list));
    OK(smitap_list_count(list, &listed));
    for (size_t at = 0; at < listed && count < LONGEST; at++) {
        const smitap_event *event;
        OK(smitap_list_get(list, at, &event));
        names[count++] = event->full_name;
        if (event->kind == SMITAP_KIND_TEXT) smitap_text(node, event->full_name, text, sizeof text, NULL);
    }
    set = running_set(node, names, count);
    CHECK(smitap_set_read(set, values, NULL, count) <= SMITAP_PARTIAL);
    smitap_set_destroy(set);
    OK(smitap_sampler_start(node, names, count / 8, 10000000, &sampler));
    smitap_sampler_stop(sampler);
    const char *unknown = nest("", "power", "", "", 50);
    FAILS(smitap_set_create(node, &unknown, 1, &set), SMITAP_ERROR_UNKNOWN_EVENT, "no event");
    OK(smitap_regions_start(node, NULL, 0, SMITAP_REGIONS_EXACT, "run.pftrace"));
    for (int call = 0; call < 5; call++) OK(smitap_region_begin(node, "solve"));
    CHECK(smitap_region_read(node, "solve", &total) <= SMITAP_PARTIAL && total.calls == 5);
    smitap_region_list *regions;
    OK(smitap_region_list_create(node, NULL, &regions));
    smitap_region_list_destroy(regions);
    OK(smitap_regions_finish(node));
    smitap_list_destroy(list);
    smitap_close(node);
}

static void *run(void *arguments) {
    const scenario all[] = {
        {"definitions", definitions}, {"formulas", formulas}, {"files", files}, {"whole_node", whole_node}};
    exit(run_scenario(2, arguments, all, LENGTH(all)));
}

int main(int argc, char **argv) {
    pthread_attr_t small;
    pthread_t thread;
    /* The wide guard keeps a large frame from stepping over it. */
    CHECK(argc == 2 && pthread_attr_init(&small) == 0 && pthread_attr_setguardsize(&small, 1 << 20) == 0);
    CHECK(pthread_attr_setstacksize(&small, 64 << 10) == 0 && pthread_create(&thread, &small, run, argv) == 0);
    return pthread_join(thread, NULL);
}
