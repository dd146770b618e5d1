#include "proxy/config/secrets.h"

#include "proxy/policy/rule.h"

const struct secret *secrets_find(struct secrets secrets, const char *name)
{
    for (size_t i = 0; i < secrets.count; i++)
        if (strcmp(secrets.items[i].name, name) == 0)
            return &secrets.items[i];
    return NULL;
}

void secrets_release(struct secrets secrets)
{
    for (size_t i = 0; i < secrets.count; i++)
        secret_cell_release(secrets.items[i].cell);
}

static bool have_same_source(const struct secret *a, const struct secret *b)
{
    return secret_is_fetched(a) && secret_is_fetched(b) &&
           strcmp(a->definition, b->definition) == 0 &&
           (a->narrowing == NULL || strcmp(a->narrowing, b->narrowing) == 0);
}

void secret_remember(struct secret *secret, const struct secret *before)
{
    if (have_same_source(secret, before)) {
        secret_cell_release(secret->cell);
        secret->cell = secret_cell_hold(before->cell);
    } else {
        secret_cell_remember(secret->cell, before->cell);
    }
}

struct secret_cell *secrets_removed(void)
{
    static struct secret_cell removed = {.lock = PTHREAD_MUTEX_INITIALIZER};
    return &removed;
}

void secrets_remember(struct secrets secrets, struct secrets old)
{
    for (size_t i = 0; i < secrets.count; i++) {
        const struct secret *before = secrets_find(old, secrets.items[i].name);
        if (before != NULL)
            secret_remember((struct secret *)&secrets.items[i], before);
    }
    for (size_t i = 0; i < old.count; i++)
        if (secrets_find(secrets, old.items[i].name) == NULL)
            secret_cell_remember(secrets_removed(), old.items[i].cell);
}

bool secret_lives_on(const struct secret *secret, struct secrets successors)
{
    const struct secret *successor = secrets_find(successors, secret->name);
    return successor != NULL && successor->cell == secret->cell;
}

bool secret_is_for(const struct secret *secret, const struct host *host)
{
    for (size_t i = 0; i < secret->host_count; i++)
        if (host_pattern_matches(secret->hosts[i], host))
            return true;
    return secret->host_count == 0;
}
