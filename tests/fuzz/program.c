/* SPDX-License-Identifier: Apache-2.0 */

/* Query programs: their images, and all that reaches one that has loaded.
 *
 * Besides what the sanitizers find, each datagram that leaves must have the
 * right lengths and checksums, each answer and note must look like JSON, the
 * timers must come to an end, and no state may be left. */

#define _GNU_SOURCE 1
#include "batch.h"
#include "evs-operators.h"
#include "query/evs-remote.h"

/* Of the budget for state.  More would only make inputs slow. */
#define ROOM (4 << 20)

#define MAX_ROUNDS 100000

static struct evs_scope *scope;
static struct evs_object *object;
static FILE *junk;

static bool all_intact;   /* No frame that came in was malformed. */
static size_t n_withheld; /* Bytes of the budget. */
static char *part;        /* The latest partial result, in hexadecimal. */

/* Takes 'n' bytes of the budget, or gives them back, without allocating. */
static void
withhold(size_t n)
{
    evs_state_free(malloc(1), n_withheld - n);
    n_withheld = n;
}

static void
check_frame(const struct evs_frame *frame)
{
    struct evs_packet p;

    read_frame(frame, &p);
    if (all_intact && p.l3 && p.proto == IPPROTO_UDP && !p.fragment) {
        uint8_t sum[2] = {0xff, 0xff};

        if (!p.ipv6) {
            evs_checksum_put(sum, evs_checksum_add(0, p.l3, 20));
        }
        assert(evs_get_be16(sum) == UINT16_MAX);
        assert(p.payload + p.payload_len == frame->data + frame->size);
        assert(evs_datagram_is_intact(&p));
    }
}

/* Checks the frames of 'b' that leave, and frees all. */
static void
finish(struct batch *b, uint32_t staying)
{
    assert(!(staying & b->diverted));
    for (size_t i = 0; i < b->n; i++) {
        if (i >= b->n_given || (staying | b->diverted) >> i & 1) {
            check_frame(&b->frames[i]);
        }
    }
    batch_clear(b);
}

/* Returns the listener that 'number' picks, if there is any. */
static const struct evs_listener *
pick_listener(size_t number, struct evs_spec *spec)
{
    const struct evs_program *p = evs_object_content(object);
    size_t n = p ? p->listener_names.n : 0;
    char text[128];

    if (!n) {
        return NULL;
    }
    snprintf(text, sizeof text, "query:%s",
             p->listener_names.values[number % n].text.data);
    return evs_spec_parse(spec, text) ? NULL : &p->listeners[number % n];
}

/* Gives the frames of 'b' to a gate, and frees them. */
static void
receive(struct batch *b, const struct evs_spec *spec)
{
    struct evs_gate *gate = evs_gate_create(spec, scope);
    struct evs_packet packets[EVS_MAX_BATCH];

    b->n_given = b->n;
    for (size_t i = 0; i < b->n; i++) {
        read_frame(&b->frames[i], &packets[i]);
    }

    struct evs_worker *worker = evs_worker_enter();
    uint32_t staying = gate->op->process(gate, packets, b->n, &b->up);
    evs_worker_leave(worker);
    finish(b, staying);
    evs_gate_destroy(gate);
}

static void
aim_at_fragments(struct evs_spec *spec)
{
    evs_spec_parse(spec, "query:0");
}

/* Writes 'n' copies of 'step' to 'to', with a serial number for each '$'.
 * Returns their length. */
static size_t
expand(struct bytes step, size_t n, unsigned int *serial, uint8_t *to)
{
    size_t len = 0;

    for (; n; n--, ++*serial) {
        for (size_t i = 0; i < step.len && len + 8 < EVS_MAX_PAYLOAD; i++) {
            if (step.data[i] == '$') {
                len += snprintf((char *) &to[len], 8, "%u", *serial);
            } else {
                to[len++] = step.data[i];
            }
        }
    }
    return len;
}

/* Sends well-formed datagrams, or their fragments. */
static void
send_datagrams(struct bytes step)
{
    static uint8_t payload[EVS_MAX_PAYLOAD];
    struct evs_spec spec;
    const struct evs_listener *l = pick_listener(pull(&step, 1), &spec);
    size_t n_datagrams = pull(&step, 1) % EVS_MAX_BATCH + 1;
    size_t n_copies = pull(&step, 1) % 128 + 1;
    unsigned int serial = pull(&step, 1), sender = pull(&step, 1);
    size_t mtu = pull(&step, 1), stride = pull(&step, 1);
    struct batch made = EMPTY_BATCH, b = EMPTY_BATCH;

    if (!l) {
        return;
    }
    for (size_t i = 0, total = 0; i < n_datagrams && total < 8192; i++) {
        struct evs_origin from = {
            .peer = {.ip = {10, 0, 0, sender & 15},
                     .port = {1, sender & 16 ? i : 0}},
            .mtu = mtu ? 64 + 8 * mtu : 9000,
            .ipv6 = l->ipv6,
            .tags_len = (sender >> 5) % 3 * 4,
            .tags = {0x88, 0xa8, 0, 1, 0x81, 0, 0, 2},
        };
        size_t len = expand(step, n_copies, &serial, payload);

        evs_datagram_send(&made.up, EVS_NO_PACKET, &from, &l->peer, payload,
                          len);
        total += len;
    }

    /* Some strides reorder the frames, and others lose and repeat them. */
    if (made.n > n_datagrams) {
        aim_at_fragments(&spec);
    }
    for (size_t i = 0; i < made.n; i++) {
        const struct evs_frame *f =
            &made.frames[(i + stride * (i + 1)) % made.n];

        batch_add(&b, f->data, f->size);
        if (b.n == EVS_MAX_BATCH || i + 1 == made.n) {
            receive(&b, &spec);
        }
    }
    batch_clear(&made);
}

static void
send_frame(struct bytes step)
{
    struct batch b = EMPTY_BATCH;
    size_t number = pull(&step, 1);
    struct evs_spec spec;

    if (number >= 128 || !pick_listener(number, &spec)) {
        aim_at_fragments(&spec);
    }
    if (step.len >= 14) {
        all_intact = false;
        batch_add(&b, step.data, step.len);
        receive(&b, &spec);
    }
}

/* Runs the timers as the switch does in a replay. */
static void
run_timers(enum evs_tick tick)
{
    for (size_t n = 0;; n++) {
        struct batch b = EMPTY_BATCH;
        int64_t next = evs_scope_tick(scope, &b.up, tick);

        finish(&b, 0);
        if (tick == EVS_TICK_LIVE ? next > evs_clock_now().steady
                                  : next == EVS_NEVER) {
            return;
        }
        assert(n < MAX_ROUNDS);
    }
}

static void
pass_time(struct bytes step)
{
    unsigned int how = pull(&step, 1) % 8;
    int64_t n = pull(&step, 1);

    if (how == 0) {
        evs_clock_step(n * 10 * EVS_SECOND, false);
    } else if (how < 5) {
        evs_clock_advance(evs_clock_now().wall
                          + n * (how & 1 ? EVS_SECOND : EVS_MSEC));
    }

    /* Packets can come before the timers have noticed the time. */
    if (how != 3 && how != 4) {
        run_timers(how == 5   ? EVS_TICK_END
                   : how == 6 ? EVS_TICK_CUT
                              : EVS_TICK_LIVE);
    }
}

/* Finds unbalanced brackets, raw control characters, "nan" and "inf". */
static void
check_json(const char *p)
{
    bool quoted = false;
    int depth = 0;

    for (; *p; p++) {
        assert(*p >= ' ');
        if (*p == '"') {
            quoted = !quoted;
        } else if (quoted) {
            p += *p == '\\';
        } else {
            depth += (*p == '{' || *p == '[') - (*p == '}' || *p == ']');
            assert(depth >= 0 && *p != 'i' && (*p != 'n' || p[1] == 'u'));
        }
    }
    assert(!quoted && !depth);
}

static void
check_note(const struct evs_scope *from, struct evs_string name EVS_UNUSED,
           const char *json)
{
    assert(from == scope);
    check_json(json);
}

/* Asks a statement, or the program itself.  Keeps any partial result in the
 * answer, and a bare "add " hands that back. */
static void
ask(struct bytes step)
{
    const struct evs_program *p = evs_object_content(object);
    size_t number = pull(&step, 1), len;
    char *question, *answer;

    FILE *out = open_memstream(&question, &len);
    if (p && p->n_staged && number < 128) {
        fprintf(out, "statement %s ",
                p->statements[number % p->n_staged]->name.data);
    }
    fwrite(step.data, 1, step.len, out);
    if (part && step.len == 4 && !memcmp(step.data, "add ", 4)) {
        fputs(part, out);
    }
    fclose(out);

    out = open_memstream(&answer, &len);
    evs_object_ask(scope, &evs_kind_program, EVS_PROGRAM_NAME, question, out);
    fclose(out);
    check_json(answer);
    if (!strncmp(answer, "{\"data\":\"", 9)) {
        free(part);
        part = strndup(answer + 9, strcspn(answer + 9, "\""));
    }
    free(question);
    free(answer);
}

/* Replaces some bytes of the partial result with the rest of 'step'. */
static void
edit_part(struct bytes step)
{
    size_t len = part ? strlen(part) : 0;
    size_t start = pull(&step, 2) % (len / 2 + 1) * 2;
    size_t end = start + 2 * (size_t) pull(&step, 1);
    char *old = part;
    size_t size;

    FILE *out = open_memstream(&part, &size);
    fprintf(out, "%.*s", (int) start, old ? old : "");
    while (step.len) {
        fprintf(out, "%02x", pull(&step, 1));
    }
    fputs(end < len ? &old[end] : "", out);
    fclose(out);
    free(old);
}

static void
report(void)
{
    char *text;
    size_t len;

    FILE *out = open_memstream(&text, &len);
    evs_object_report(scope, &evs_kind_program, EVS_PROGRAM_NAME, 100, out);
    fclose(out);
    check_json(text);
    free(text);
}

static void
put(const struct evs_kind *kind, const char *name, struct bytes image)
{
    uint8_t *copy = copy_of(image);

    evs_object_put(scope, kind, name, copy, image.len, junk);
    free(copy);
}

static void
run_step(struct bytes step)
{
    switch (pull(&step, 1)) {
    case 'P':
        put(&evs_kind_program, EVS_PROGRAM_NAME, step);
        break;
    case 'S':
        put(&evs_kind_patterns, "set", step);
        break;
    case 'D':
        send_datagrams(step);
        break;
    case 'F':
        send_frame(step);
        break;
    case 'T':
        pass_time(step);
        break;
    case 'Q':
        ask(step);
        break;
    case 'E':
        edit_part(step);
        break;
    case 'R':
        report();
        break;
    case 'M':
        withhold(EVS_STATE_BUDGET - 64 * (size_t) pull(&step, 2));
        break;
    default:
        break;
    }
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t n)
{
    struct bytes script = {data, n}, step;

    junk = junk ? junk : fopen("/dev/null", "w");
    fix_hashes();
    evs_remote_set_post(check_note);
    evs_clock_step(0, true);
    scope = evs_scope_create();
    object = evs_object_ref(scope, &evs_kind_program, EVS_PROGRAM_NAME);
    all_intact = true;
    withhold(EVS_STATE_BUDGET - ROOM);

    while (next_step(&script, &step)) {
        run_step(step);
    }

    evs_object_unref(object);
    evs_scope_clear(scope);
    evs_scope_unref(scope);
    free(part);
    part = NULL;
    withhold(0);
    assert(!evs_state_size() && !evs_slot_count());
    return 0;
}
