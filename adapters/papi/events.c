/* Native codes. A code is a place in one of two tables: the events that were asked for by name, or the list
 * of all that exist. Only enumeration makes the list, because it tries every event and loads AMD SMI. */
#include "events.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LISTED = 1 << 30,
    /* The entry for a listed event's qualifier, which stands for the event on its first device. */
    QUALIFIED = 1 << 29,
    PLACE = QUALIFIED - 1,
};

/* Guards the variables below. PAPI's own locks do nothing until PAPI_thread_init. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static smitap *node;
static smitap_list *list;
static smitap_event **named;
static unsigned int named_count;

static void disable(void) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    info->disabled = PAPI_ENOSUPP;
    snprintf(info->disabled_reason, sizeof info->disabled_reason, "%s", smitap_last_error());
}

smitap *amd_smi_node(void) {
    PAPI_component_info_t *info = &_amd_smi_vector.cmp_info;
    pthread_mutex_lock(&lock);
    if (info->disabled == PAPI_EDELAY_INIT) {
        if (smitap_open(NULL, &node) == SMITAP_OK) {
            bool simulated = false;
            smitap_is_simulated(node, &simulated);
            snprintf(info->description, sizeof info->description, "AMD GPU telemetry through smitap%s",
                     simulated ? " (SIMULATED)" : "");
            info->disabled = PAPI_OK;
            info->disabled_reason[0] = 0;
        } else {
            disable();
        }
        info->initialized = 1;
    }
    smitap *opened = node;
    pthread_mutex_unlock(&lock);
    return opened;
}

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
    } else if (code < named_count) {
        event = named[code];
    }
    pthread_mutex_unlock(&lock);
    return event;
}

static void make_list(void) {
    size_t count;
    smitap *opened = amd_smi_node();
    pthread_mutex_lock(&lock);
    if (opened && !list && smitap_list_create(opened, &list) == SMITAP_OK &&
        smitap_list_count(list, &count) == SMITAP_OK) {
        _amd_smi_vector.cmp_info.num_native_events = (int)count;
    }
    pthread_mutex_unlock(&lock);
}

/* The code under which the list has this event. Enumeration may go on from a code that came from a name. */
static unsigned int listed_code(unsigned int code) {
    const smitap_event *event = amd_smi_event(code), *entry;
    if (code & LISTED) return code;
    make_list();
    for (code = LISTED; (entry = amd_smi_event(code)); code++) {
        if (event && strcmp(entry->name, event->name) == 0) break;
    }
    return code;
}

int amd_smi_enum_events(unsigned int *code, int modifier) {
    unsigned int next;
    switch (modifier) {
    case PAPI_ENUM_FIRST:
        make_list();
        next = LISTED;
        break;
    case PAPI_ENUM_EVENTS:
        next = (listed_code(*code) & ~QUALIFIED) + 1;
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

int amd_smi_name_to_code(const char *name, unsigned int *code) {
    smitap *opened = amd_smi_node();
    smitap_event *event;
    if (!opened || !is_supported(opened, name) || smitap_event_find(opened, name, &event) != SMITAP_OK) {
        return PAPI_ENOEVNT;
    }
    return keep(event, code);
}

int amd_smi_code_to_name(unsigned int code, char *name, int size) {
    const smitap_event *event = amd_smi_event(code);
    if (!event) return PAPI_ENOEVNT;
    int length = code & QUALIFIED ? snprintf(name, size, "%s:device=%u", event->name, event->devices[0])
                                  : snprintf(name, size, "%s", event->full_name);
    return length < size ? PAPI_OK : PAPI_EBUF;
}

int amd_smi_code_to_descr(unsigned int code, char *description, int size) {
    const smitap_event *event = amd_smi_event(code);
    if (!event) return PAPI_ENOEVNT;
    int length = snprintf(description, size, "%s Unit: %s.", event->description, event->unit);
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
    info->value_type = event->kind == SMITAP_KIND_COUNTER ? PAPI_VALUETYPE_RUNNING_SUM : PAPI_VALUETYPE_ABSOLUTE;
    info->timescope = PAPI_TIMESCOPE_POINT;
    amd_smi_code_to_descr(code, info->long_descr, sizeof info->long_descr);
    return amd_smi_code_to_name(code, info->symbol, sizeof info->symbol);
}
