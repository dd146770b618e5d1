#include "proxy/tls/leaves.h"

#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdio.h>

#include "test/unit/unit.h"

#define THREADS 8

static struct ca *ca;
static struct leaves *leaves;
static usec start;

static void begin(size_t capacity)
{
    struct error error;
    ca = ca_new(&(struct ca_options){.backdate = HOUR, .leaf_lifetime = 10 * DAY}, &error);
    leaves = leaves_new(ca, capacity, &error);
    start = clock_wall();
}

static void end(void)
{
    leaves_free(leaves);
    ca_free(ca);
}

/* Tells one leaf from another: part of its serial number, or 0 if it is not a leaf for `name`. */
static uint64_t mark_of(const char *name, usec after)
{
    struct host host = {0};
    snprintf(host.name, sizeof host.name, "%s", name);
    X509 *leaf = leaves_get(leaves, &host, start + after);
    uint64_t mark = 0;
    if (leaf != NULL && X509_check_host(leaf, name, 0, 0, NULL) == 1 &&
        X509_check_private_key(leaf, leaves_key(leaves)) == 1)
        memcpy(&mark, ASN1_STRING_get0_data(X509_get0_serialNumber(leaf)), sizeof mark);
    X509_free(leaf);
    return mark;
}

TEST(a_leaf_is_kept_for_half_its_life)
{
    begin(10);
    uint64_t first = mark_of("a.test", 0);
    ck_assert_uint_ne(first, 0);
    ck_assert_uint_eq(mark_of("a.test", 5 * DAY - MINUTE), first);
    uint64_t second = mark_of("a.test", 5 * DAY + MINUTE);
    ck_assert(second != first && second != 0);
    ck_assert_uint_eq(mark_of("a.test", 6 * DAY), second);
    end();
}

TEST(a_leaf_from_the_future_is_replaced_when_the_clock_steps_back)
{
    begin(10);
    uint64_t first = mark_of("a.test", DAY);
    uint64_t second = mark_of("a.test", 0);
    ck_assert(second != first && second != 0);
    end();
}

TEST(an_expired_ca_gives_no_leaf_not_even_an_old_one)
{
    begin(10);
    ck_assert_uint_ne(mark_of("a.test", 0), 0);
    ck_assert_uint_eq(mark_of("a.test", 4000 * DAY), 0);
    ck_assert_uint_ne(mark_of("a.test", 0), 0);
    end();
}

TEST(the_leaf_unused_for_longest_makes_room)
{
    begin(2);
    uint64_t a = mark_of("a.test", 0);
    uint64_t b = mark_of("b.test", 0);
    ck_assert_uint_eq(mark_of("a.test", 0), a);
    mark_of("c.test", 0);
    ck_assert_uint_eq(mark_of("a.test", 0), a);
    ck_assert_uint_ne(mark_of("b.test", 0), b);
    end();
}

static pthread_barrier_t gate;

static void in_threads(void *(*work)(void *result), uint64_t results[THREADS])
{
    pthread_t threads[THREADS];
    pthread_barrier_init(&gate, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &results[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&gate);
}

static void *ask_once(void *mark)
{
    pthread_barrier_wait(&gate);
    *(uint64_t *)mark = mark_of("a.test", 0);
    return NULL;
}

TEST(a_burst_for_one_host_mints_once)
{
    begin(10);
    uint64_t marks[THREADS] = {0};
    in_threads(ask_once, marks);
    for (size_t i = 0; i < THREADS; i++)
        ck_assert(marks[i] != 0 && marks[i] == marks[0]);
    end();
}

static void *ask_around(void *successes)
{
    static const char *const names[] = {"a.test", "b.test", "c.test", "d.test", "e.test"};
    pthread_barrier_wait(&gate);
    for (size_t i = 0; i < 40; i++)
        *(uint64_t *)successes += mark_of(names[i % COUNT_OF(names)], 0) != 0;
    return NULL;
}

TEST(threads_that_evict_each_others_leaves_each_get_their_own)
{
    begin(2);
    uint64_t successes[THREADS] = {0};
    in_threads(ask_around, successes);
    for (size_t i = 0; i < THREADS; i++)
        ck_assert_uint_eq(successes[i], 40);
    end();
}
