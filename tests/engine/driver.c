/* SPDX-License-Identifier: Apache-2.0 */

/* Lets the tests call the engine.  Each line of input is a command and its
 * argument in hexadecimal, and gets one line of output.  Arguments are copied
 * to blocks of their exact size, so that ASan sees any read beyond them. */

#include <pthread.h>
#include <stdlib.h>
#include "evs-gate.h"
#include "evs-names.h"

enum {
    N_THREADS = 4,
    N_PER_THREAD = 200000
};

static struct evs_gate *gate;

static void
put_number(struct evs_number x)
{
    putchar(' ');
    evs_number_format(x, stdout);
}

static void
judge(struct evs_packet *packet)
{
    struct evs_worker *worker = evs_worker_enter();

    printf("%d", evs_gate_judge(gate, worker, packet));
    evs_worker_leave(worker);
    if (evs_event_is_valid(&packet->event)) {
        putchar(' ');
        evs_type_format(&packet->event.type, stdout);
        put_number(evs_event_attr(&packet->event, 0));
        put_number(evs_event_attr(&packet->event, 1));
    }
}

static void
set_gate(const uint8_t *text, size_t n)
{
    char *copy = strndup((const char *) text, n);
    struct evs_spec spec;

    const char *error = evs_spec_parse(&spec, copy);
    if (error) {
        printf("error: %s", error);
    } else {
        evs_gate_destroy(gate);
        gate = evs_gate_create(&spec, NULL);
        evs_spec_format(&spec, stdout);
    }
    free(copy);
}

/* Sends rising values of four types to the gate, and reads the names. */
static void *
send_rising(void *thread)
{
    for (int i = 0; i < N_PER_THREAD; i++) {
        struct evs_worker *worker = evs_worker_enter();
        struct evs_packet packet;
        char text[32];

        int n = snprintf(text, sizeof text, "EVNT,T%d,%d", i % 4,
                         i / 4 * N_THREADS + *(int *) thread);
        evs_packet_init_udp(&packet, (uint8_t *) text, n);
        evs_gate_judge(gate, worker, &packet);
        if (!evs_names_contain(1)) {
            abort();
        }
        evs_worker_leave(worker);
    }
    return NULL;
}

/* Runs send_rising() in several threads while names come and go. */
static void
race(void)
{
    pthread_t threads[N_THREADS];
    int numbers[N_THREADS];

    evs_names_add(1);
    for (int i = 0; i < N_THREADS; i++) {
        numbers[i] = i;
        pthread_create(&threads[i], NULL, send_rising, &numbers[i]);
    }
    for (uint64_t name = 3; name < 2000; name += 2) {
        evs_names_add(name);
        evs_names_remove(name);
    }
    for (int i = 0; i < N_THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    evs_names_remove(1);
}

static void
run(const char *command, const uint8_t *data, size_t n)
{
    struct evs_packet packet;
    struct evs_type type;

    if (!strcmp(command, "number")) {
        put_number(evs_number_parse(data, n));
    } else if (!strcmp(command, "type")) {
        const char *error = evs_type_parse(&type, (const char *) data, n);

        if (error) {
            printf("error: %s", error);
        } else {
            evs_type_format(&type, stdout);
        }
    } else if (!strcmp(command, "gate")) {
        set_gate(data, n);
    } else if (!strcmp(command, "payload")) {
        evs_packet_init_udp(&packet, data, n);
        judge(&packet);
    } else if (!strcmp(command, "ipv4") || !strcmp(command, "ipv6")) {
        evs_packet_init(&packet, data, n, command[3] == '6');
        judge(&packet);
    } else if (!strcmp(command, "race")) {
        race();
    } else if (!strcmp(command, "report")) {
        putchar('{');
        evs_gate_report(gate, SIZE_MAX, stdout);
        putchar('}');
    } else {
        abort();
    }
}

int
main(void)
{
    size_t allocated = 0;
    char *line = NULL;

    while (getline(&line, &allocated, stdin) > 0) {
        char *hex = line;
        const char *command = strsep(&hex, " ");
        size_t n = strlen(hex) / 2;
        uint8_t *data = malloc(n);

        for (size_t i = 0; i < n; i++) {
            const char digits[] = {hex[2 * i], hex[2 * i + 1], '\0'};

            data[i] = strtoul(digits, NULL, 16);
        }
        run(command, data, n);
        puts("");
        fflush(stdout);
        free(data);
    }
    free(line);
    evs_gate_destroy(gate);
    return 0;
}
