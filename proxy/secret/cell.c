/* A search of the index takes cells' locks, so no value is added to it or released under one. */
#include "proxy/secret/cell.h"

#include <stdlib.h>

#include "proxy/secret/held_index.h"

void secret_cell_init(struct secret_cell *cell)
{
    *cell = (struct secret_cell){0};
    pthread_mutex_init(&cell->lock, NULL);
}

void secret_cell_destroy(struct secret_cell *cell)
{
    for (size_t i = 0; i < cell->count; i++)
        secret_value_release(cell->values[i]);
    free((void *)cell->values);
    for (size_t i = 0; i < cell->recipient_count; i++)
        free(cell->recipients[i]);
    free((void *)cell->recipients);
    for (size_t i = 0; i < cell->revocable_count; i++)
        secret_value_release(cell->revocable[i].value);
    free(cell->revocable);
    pthread_mutex_destroy(&cell->lock);
}

struct secret_cell *secret_cell_new(void)
{
    struct secret_cell *cell = mem_alloc(sizeof *cell);
    secret_cell_init(cell);
    return secret_cell_hold(cell);
}

struct secret_cell *secret_cell_hold(struct secret_cell *cell)
{
    cell->holders++;
    return cell;
}

void secret_cell_release(struct secret_cell *cell)
{
    if (cell == NULL || --cell->holders > 0)
        return;
    secret_cell_destroy(cell);
    free(cell);
}

/* `count` if the cell lacks it. */
static size_t place_of(const struct secret_cell *cell, const struct secret_value *value)
{
    size_t place = 0;
    while (place < cell->count && cell->values[place] != value)
        place++;
    return place;
}

/* Takes `value`, and returns one that the caller must release, or NULL. */
static struct secret_value *make_current(struct secret_cell *cell, struct secret_value *value)
{
    size_t place = place_of(cell, value);
    if (place == SECRET_VALUES_KEPT)
        place = 0;
    struct secret_value *dropped = place < cell->count ? cell->values[place] : NULL;
    if (dropped == NULL)
        cell->values = (struct secret_value **)mem_resize((void *)cell->values, ++cell->count,
                                                          sizeof(struct secret_value *));
    for (; place + 1 < cell->count; place++)
        cell->values[place] = cell->values[place + 1];
    cell->values[place] = value;
    return dropped;
}

static struct secret_value *add_to_index(const struct secret_cell *cell, struct secret_value *value)
{
    value = held_add(value);
    if (!cell->is_of_session || secret_looks_like_key(value->text))
        value->concerns_all = true;
    return value;
}

void secret_cell_mask(struct secret_cell *cell, struct secret_value *value)
{
    value = add_to_index(cell, value);
    pthread_mutex_lock(&cell->lock);
    struct secret_value *current = cell->expires != 0 ? cell->values[cell->count - 1] : NULL;
    struct secret_value *dropped = make_current(cell, value);
    if (current != NULL)
        make_current(cell, current); /* it only moves, so there is nothing to release */
    pthread_mutex_unlock(&cell->lock);
    secret_value_release(dropped);
}

void secret_cell_put(struct secret_cell *cell, struct secret_value *value, usec ttl)
{
    value = add_to_index(cell, value);
    pthread_mutex_lock(&cell->lock);
    struct secret_value *dropped = make_current(cell, value);
    cell->expires = clock_now() + ttl;
    cell->renew_at = cell->expires - ttl / 4;
    cell->is_being_fetched = cell->is_withheld = false;
    cell->failures = 0;
    pthread_mutex_unlock(&cell->lock);
    wait_list_wake(&cell->waiters);
    secret_value_release(dropped);
}

static bool lists_recipient(const struct secret_cell *cell, const char *host)
{
    for (size_t i = 0; i < cell->recipient_count; i++)
        if (strcmp(cell->recipients[i], host) == 0)
            return true;
    return false;
}

static void list_recipient(struct secret_cell *cell, const char *host)
{
    if (lists_recipient(cell, host))
        return;
    if (cell->recipient_count == SECRET_RECIPIENTS_KEPT) {
        free(cell->recipients[0]);
        memmove((void *)cell->recipients, (void *)(cell->recipients + 1),
                --cell->recipient_count * sizeof(char *));
    }
    cell->recipients =
        (char **)mem_resize((void *)cell->recipients, cell->recipient_count + 1, sizeof(char *));
    cell->recipients[cell->recipient_count++] = mem_strdup(host);
}

void secret_cell_add_recipient(struct secret_cell *cell, const char *host)
{
    pthread_mutex_lock(&cell->lock);
    list_recipient(cell, host);
    pthread_mutex_unlock(&cell->lock);
}

bool secret_cell_has_recipient(struct secret_cell *cell, const char *host)
{
    pthread_mutex_lock(&cell->lock);
    bool has_it = lists_recipient(cell, host);
    pthread_mutex_unlock(&cell->lock);
    return has_it;
}

void secret_cell_remember(struct secret_cell *cell, struct secret_cell *old)
{
    struct secret_value *values[SECRET_VALUES_KEPT + 1];
    pthread_mutex_lock(&old->lock);
    size_t count = old->count;
    for (size_t i = 0; i < count; i++)
        values[i] = secret_value_hold(old->values[i]);
    for (size_t i = 0; i < old->recipient_count; i++)
        secret_cell_add_recipient(cell, old->recipients[i]);
    pthread_mutex_unlock(&old->lock);
    values[count] = secret_cell_latest(cell); /* it stays current */
    for (size_t i = 0; i <= count && values[i] != NULL; i++) {
        pthread_mutex_lock(&cell->lock);
        struct secret_value *dropped = make_current(cell, values[i]);
        pthread_mutex_unlock(&cell->lock);
        secret_value_release(dropped);
    }
}

bool secret_cell_has(struct secret_cell *cell, const struct secret_value *value)
{
    pthread_mutex_lock(&cell->lock);
    bool has_it = place_of(cell, value) < cell->count;
    pthread_mutex_unlock(&cell->lock);
    return has_it;
}

static struct secret_value *hold_current(struct secret_cell *cell, bool must_be_fresh)
{
    pthread_mutex_lock(&cell->lock);
    bool has_one =
        cell->count > 0 && (!must_be_fresh || (!cell->is_withheld && clock_now() < cell->expires));
    struct secret_value *value = has_one ? secret_value_hold(cell->values[cell->count - 1]) : NULL;
    pthread_mutex_unlock(&cell->lock);
    return value;
}

struct secret_value *secret_cell_latest(struct secret_cell *cell)
{
    return hold_current(cell, false);
}

struct secret_value *secret_cell_get(struct secret_cell *cell)
{
    return hold_current(cell, true);
}
