/* Native codes. A code is a place in one of two tables: the events that were asked for by name, or the list
 * of all that exist. Only enumeration makes the list, because it tries every event and loads AMD SMI. */
#include "events.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    LISTED = 1 << 30,
    /* The entry for a listed event's qualifier, which stands for the event on its first device. */
    QUALIFIED = 1 << 29,
    /* The counter under its second name, which begins with LIFETIME_PREFIX. */
    LIFETIME = 1 << 28,
    PLACE = LIFETIME - 1,
};

#define LIFETIME_PREFIX "lifetime_"

/* Guards the variables below. PAPI's own locks do nothing until PAPI_thread_init. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static smitap *node;
static smitap_list *list;
static smitap_event **named;
static unsigned int named_count;
static bool exclusive;

static void disable(const char *reason) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    info->disabled = PAPI_ENOSUPP;
    snprintf(info->disabled_reason, sizeof info->disabled_reason, "%s", reason);
}

/* Returns false for a value that is neither yes nor no. */
static bool parse_switch(const char *text, bool *is_on) {
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true", ""};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        *is_on = i % 2;
        if (strcasecmp(text ? text : "", words[i]) == 0) return true;
    }
    return false;
}

smitap *amd_smi_node(void) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    pthread_mutex_lock(&lock);
    if (info->disabled == PAPI_EDELAY_INIT) {
        if (!parse_switch(getenv("PAPI_AMDSMI_EXCLUSIVE"), &exclusive)) {
            disable("PAPI_AMDSMI_EXCLUSIVE is not 0 or 1");
        } else if (smitap_open(NULL, &node) == SMITAP_OK) {
            bool simulated = false;
            smitap_is_simulated(node, &simulated);
            snprintf(info->description, sizeof info->description, "AMD GPU telemetry through smitap%s",
                     simulated ? " (SIMULATED)" : "");
            info->disabled = PAPI_OK;
            info->disabled_reason[0] = 0;
        } else {
            disable(smitap_last_error());
        }
        info->initialized = 1;
    }
    smitap *opened = node;
    pthread_mutex_unlock(&lock);
    return opened;
}

bool amd_smi_is_exclusive(void) { return exclusive; }

bool amd_smi_is_lifetime(unsigned int code) { return code & LIFETIME; }

void amd_smi_close(void) {
    pthread_mutex_lock(&lock);
    while (named_count > 0) smitap_event_free(named[--named_count]);
    free(named);
    smitap_list_destroy(list);
    smitap_close(node);
    named = NULL, list = NULL, node = NULL;
    _amd_smi_vector.cmp_info.num_native_events = 0;
    _amd_smi_vector.cmp_info.initialized = 0;
    pthread_mutex_unlock(&lock);
}

const smitap_event *amd_smi_event(unsigned int code) {
    const smitap_event *event = NULL;
    pthread_mutex_lock(&lock);
    if (code & LISTED) {
        smitap_list_get(list, code & PLACE, &event);
    } else if ((code & PLACE) < named_count) {
        event = named[code & PLACE];
    }
    pthread_mutex_unlock(&lock);
    return event;
}

/* Whether the driver keeps a total of this event. Where it has no counter of energy, smitap's estimate begins at 0. */
static bool has_lifetime(smitap *opened, const smitap_event *event) {
    if (event->kind != SMITAP_KIND_COUNTER || event->counts_from_start) return false;
    if (strcmp(event->name, "energy") != 0 && strcmp(event->name, "package_energy") != 0) return true;
    char name[SMITAP_NAME_SIZE];
    bool has_counter = false;
    /* The counter's resolution exists on each die and partition, and costs no read. */
    snprintf(name, sizeof name, "energy_resolution%s", event->full_name + strlen(event->name));
    smitap_event_exists(opened, name, &has_counter);
    return has_counter;
}

static void make_list(void) {
    size_t count;
    smitap *opened = amd_smi_node();
    pthread_mutex_lock(&lock);
    if (opened && !list && smitap_list_create(opened, &list) == SMITAP_OK &&
        smitap_list_count(list, &count) == SMITAP_OK) {
        const smitap_event *event;
        for (size_t i = 0; i < count && smitap_list_get(list, i, &event) == SMITAP_OK; i++) {
            _amd_smi_vector.cmp_info.num_native_events += 1 + has_lifetime(opened, event);
        }
    }
    pthread_mutex_unlock(&lock);
}

/* The code under which the list has this event. Enumeration may go on from a code that came from a name. */
static unsigned int listed_code(unsigned int code) {
    const smitap_event *event = amd_smi_event(code), *entry;
    if (code & LISTED) return code;
    make_list();
    for (code = LISTED | (code & LIFETIME); (entry = amd_smi_event(code)); code++) {
        if (event && strcmp(entry->name, event->name) == 0) break;
    }
    return code;
}

/* A counter's lifetime total comes right after it. */
static unsigned int next_listed(unsigned int code) {
    const smitap_event *event = amd_smi_event(code);
    if (event && !(code & LIFETIME) && has_lifetime(amd_smi_node(), event)) return code | LIFETIME;
    return (code & ~LIFETIME) + 1;
}

int amd_smi_enum_events(unsigned int *code, int modifier) {
    unsigned int next;
    switch (modifier) {
    case PAPI_ENUM_FIRST:
        make_list();
        next = LISTED;
        break;
    case PAPI_ENUM_EVENTS:
        next = next_listed(listed_code(*code) & ~QUALIFIED);
        break;
    case PAPI_NTV_ENUM_UMASKS:
        if (*code & QUALIFIED) return PAPI_ENOEVNT;
        next = listed_code(*code) | QUALIFIED;
        break;
    default:
        return PAPI_EINVAL;
    }
    const smitap_event *event = amd_smi_event(next);
    if (!event || (next & QUALIFIED && event->device_count == 0)) return PAPI_ENOEVNT;
    *code = next;
    return PAPI_OK;
}

/* Takes over the event, and gives every spelling of it the same code. */
static int keep(smitap_event *event, unsigned int *code) {
    smitap_event **longer;
    int result = PAPI_OK;
    unsigned int place = 0;
    pthread_mutex_lock(&lock);
    while (place < named_count && strcmp(named[place]->full_name, event->full_name) != 0) place++;
    if (place < named_count) {
        smitap_event_free(event);
    } else if ((longer = realloc(named, (named_count + 1) * sizeof *named))) {
        named = longer;
        named[named_count++] = event;
    } else {
        smitap_event_free(event);
        result = PAPI_ENOMEM;
    }
    pthread_mutex_unlock(&lock);
    *code = place;
    return result;
}

/* Whether the device has the event, with or without a value. Every rank of a job asks for the same names, and
 * one whose GPU is asleep or is its package's second die must not be refused. */
static bool is_supported(smitap *opened, const char *name) {
    bool exists = false;
    if (smitap_event_exists(opened, name, &exists) != SMITAP_OK || exists) return exists;
    smitap_set *set;
    int64_t value;
    uint8_t status = SMITAP_STATUS_UNSUPPORTED;
    if (smitap_set_create(opened, &name, 1, &set) == SMITAP_OK && smitap_set_start(set) == SMITAP_OK) {
        smitap_set_read(set, &value, &status, 1);
    }
    smitap_set_destroy(set);
    return status != SMITAP_STATUS_UNSUPPORTED;
}

static smitap_event *find(smitap *opened, const char *name) {
    smitap_event *event = NULL;
    if (is_supported(opened, name)) smitap_event_find(opened, name, &event);
    return event;
}

int amd_smi_name_to_code(const char *name, unsigned int *code) {
    smitap *opened = amd_smi_node();
    if (!opened) return PAPI_ENOEVNT;
    smitap_event *event = find(opened, name);
    if (event) return keep(event, code);

    /* Some releases of PAPI leave the component's prefix on the name. */
    if (strstr(name, ":::")) name = strstr(name, ":::") + strlen(":::");
    if (strncasecmp(name, LIFETIME_PREFIX, strlen(LIFETIME_PREFIX)) != 0) return PAPI_ENOEVNT;
    event = find(opened, name + strlen(LIFETIME_PREFIX));
    if (!event || !has_lifetime(opened, event)) {
        smitap_event_free(event);
        return PAPI_ENOEVNT;
    }
    int result = keep(event, code);
    *code |= LIFETIME;
    return result;
}

int amd_smi_code_to_name(unsigned int code, char *name, int size) {
    const smitap_event *event = amd_smi_event(code);
    if (!event) return PAPI_ENOEVNT;
    const char *prefix = code & LIFETIME ? LIFETIME_PREFIX : "";
    int length = code & QUALIFIED ? snprintf(name, size, "%s%s:device=%u", prefix, event->name, event->devices[0])
                                  : snprintf(name, size, "%s%s", prefix, event->full_name);
    return length < size ? PAPI_OK : PAPI_EBUF;
}

static bool is_count(unsigned int code, const smitap_event *event) {
    return event->kind == SMITAP_KIND_COUNTER && !(code & LIFETIME);
}

int amd_smi_code_to_descr(unsigned int code, char *description, int size) {
    const smitap_event *event = amd_smi_event(code);
    if (!event) return PAPI_ENOEVNT;
    const char *origin = code & LIFETIME         ? " The driver's own total, which no start or reset changes."
                         : is_count(code, event) ? " Counted from the start or the last reset."
                                                 : "";
    int length = snprintf(description, size, "%s%s Unit: %s.", event->description, origin, event->unit);
    /* PAPI's utilities show what follows "masks:" as the qualifier's description. */
    for (size_t i = 0; code & QUALIFIED && i < event->device_count && length < size; i++) {
        length += snprintf(description + length, size - length, "%s%u%s",
                           i == 0 ? " masks:The device, one of [" : ",", event->devices[i],
                           i + 1 == event->device_count ? "]" : "");
    }
    return PAPI_OK;
}

int amd_smi_code_to_info(unsigned int code, PAPI_event_info_t *info) {
    const smitap_event *event = amd_smi_event(code);
    if (!event) return PAPI_ENOEVNT;
    snprintf(info->units, sizeof info->units, "%s", event->unit);
    info->data_type = PAPI_DATATYPE_INT64;
    info->value_type = is_count(code, event) ? PAPI_VALUETYPE_RUNNING_SUM : PAPI_VALUETYPE_ABSOLUTE;
    info->timescope = is_count(code, event) ? PAPI_TIMESCOPE_SINCE_START : PAPI_TIMESCOPE_POINT;
    amd_smi_code_to_descr(code, info->long_descr, sizeof info->long_descr);
    return amd_smi_code_to_name(code, info->symbol, sizeof info->symbol);
}
