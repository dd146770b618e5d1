#include "proxy/audit/account.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "lib/jw.h"

struct audit_account {
    atomic_size_t references;
    _Atomic int64_t budget, spent;
    struct buf fields;
};

struct audit_account *audit_account_new(const char *session, const char *session_id, int64_t budget)
{
    struct audit_account *account = mem_alloc(sizeof *account);
    *account = (struct audit_account){.references = 1, .budget = budget};
    jw_string(&account->fields, "session", session);
    jw_string(&account->fields, "session_id", session_id);
    return account;
}

void audit_account_release(struct audit_account *account)
{
    if (account == NULL || --account->references > 0)
        return;
    buf_free(&account->fields);
    free(account);
}

int64_t audit_account_left(const struct audit_account *account)
{
    int64_t left = account->budget - account->spent;
    return MAX(left, 0);
}

int64_t audit_account_spent(const struct audit_account *account)
{
    return account->spent;
}

void audit_account_set_spent(struct audit_account *account, int64_t spent)
{
    account->spent = spent;
}

void audit_account_set_budget(struct audit_account *account, int64_t budget)
{
    account->budget = budget;
}

bool audit_account_is_exhausted(const struct audit_account *account)
{
    return account->spent - account->budget > AUDIT_OVERDRAFT;
}

struct span account_fields(const struct audit_account *account)
{
    return account != NULL ? buf_peek(&account->fields) : SPAN("");
}

void account_charge(struct audit_account *account, int64_t amount)
{
    if (account != NULL)
        account->spent += amount;
}

int64_t account_take(struct audit_account *account, int64_t least, int64_t most)
{
    if (account == NULL)
        return most;
    int64_t budget = account->budget;
    int64_t spent = account->spent;
    int64_t amount;
    do {
        amount = MIN(budget - spent, most);
        if (amount <= 0 || amount < least)
            return 0;
    } while (!atomic_compare_exchange_weak(&account->spent, &spent, spent + amount));
    return amount;
}

static struct span key_of(struct audit_account *const *account)
{
    return (struct span){(const char *)account, sizeof(void *)};
}

struct lane *lane_join(struct table *lanes, struct audit_account *account)
{
    struct lane *lane = table_get(lanes, key_of(&account));
    if (lane == NULL) {
        lane = mem_alloc(sizeof *lane);
        *lane = (struct lane){.account = account, .lanes = lanes};
        list_init(&lane->waiting);
        table_put(lanes, key_of(&lane->account), lane);
        if (account != NULL)
            account->references++;
    }
    lane->users++;
    return lane;
}

void lane_leave(struct lane *lane)
{
    if (--lane->users > 0)
        return;
    table_remove(lane->lanes, key_of(&lane->account));
    audit_account_release(lane->account);
    free(lane);
}

void lane_relieve(struct lane *lane, int64_t size, struct loop *loop)
{
    lane->backlog -= size;
    if (lane->backlog > LANE_BACKLOG_MAX / 2)
        return;
    for (struct list *link; (link = list_shift(&lane->waiting)) != NULL;)
        loop_defer(loop, CONTAINER_OF(link, struct lane_waiter, link)->wake);
}
