/* cell.h: holds a secret's latest value, and those before it. Any thread may use it. */
#ifndef POSTERN_SECRET_CELL_H
#define POSTERN_SECRET_CELL_H

#include "lib/clock.h"
#include "lib/waiter.h"
#include "proxy/secret/value.h"
#include <pthread.h>

/* How many values a cell keeps: the current one, and those before it. */
#define SECRET_VALUES_KEPT 256

/* A token that its provider can take back. */
struct revocable {
    struct secret_value *value; /* held */
    usec expires;               /* on the wall clock */
};

struct secret_cell {
    pthread_mutex_t lock;
    /* Oldest first, and the last is current. An origin may still accept the others, or echo them.
     */
    struct secret_value **values;
    size_t count;
    char **recipients; /* the last hosts that it was for, oldest first; they may echo it */
    size_t recipient_count;
    usec renew_at, expires;
    usec wall_expires;   /* of a minted value, since the other clock stops in a sleep; or 0 */
    usec heeds_401_from; /* an origin's 401 renews nothing before this */
    usec minted_for;     /* how long the latest minted value was good */
    struct revocable *revocable; /* those that may be good still */
    size_t revocable_count;
    _Atomic bool is_retired; /* nobody has a use for it now, so nothing is fetched */
    _Atomic size_t holders;  /* of one from secret_cell_new() */
    int failures;            /* of the latest fetches */
    bool is_of_session, is_being_fetched;
    bool is_withheld;         /* the value is not to be sent before the next fetch has ended */
    bool was_reloaded;        /* during the fetch that is under way */
    struct wait_list waiters; /* for the end of that fetch */
};

void secret_cell_init(struct secret_cell *cell);
void secret_cell_destroy(struct secret_cell *cell);
/* One that configurations share. Releasing NULL does nothing. */
struct secret_cell *secret_cell_new(void);
struct secret_cell *secret_cell_hold(struct secret_cell *cell);
void secret_cell_release(struct secret_cell *cell);
/* Takes `value`, which is good for `ttl`; that may be UNLIMITED. Adds it to the index of
 * held_index.h. */
void secret_cell_put(struct secret_cell *cell, struct secret_value *value, usec ttl);
/* The same for a value that is only to be masked. One that was put stays current. */
void secret_cell_mask(struct secret_cell *cell, struct secret_value *value);
/* Takes on the recipients of `old`, and its values, to be masked and not sent. Nobody else may be
 * sending the value of `cell`. */
void secret_cell_remember(struct secret_cell *cell, struct secret_cell *old);
bool secret_cell_has(struct secret_cell *cell, const struct secret_value *value);
void secret_cell_add_recipient(struct secret_cell *cell, const char *host);
bool secret_cell_has_recipient(struct secret_cell *cell, const char *host);
/* Returns the current value held, expired or not, or NULL. */
struct secret_value *secret_cell_latest(struct secret_cell *cell);
/* Returns it held, or NULL if there is none or it is expired or withheld. */
struct secret_value *secret_cell_get(struct secret_cell *cell);

#endif
