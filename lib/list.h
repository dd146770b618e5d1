/* list.h: intrusive doubly linked lists. A zeroed link is in no list; a head needs list_init(). */
#ifndef POSTERN_LIB_LIST_H
#define POSTERN_LIB_LIST_H

#include "lib/base.h"

struct list {
    struct list *prev, *next;
};

/* Visits each link. The body may remove the current one, and no other. */
#define list_each(link, head)                                                         \
    for (struct list *link = (head)->next, *link##_next = link->next; link != (head); \
         link = link##_next, link##_next = link->next)

static inline void list_init(struct list *head)
{
    head->prev = head->next = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_is_linked(const struct list *link)
{
    return link->next != NULL;
}

static inline void list_append(struct list *head, struct list *link)
{
    *link = (struct list){.prev = head->prev, .next = head};
    head->prev->next = link;
    head->prev = link;
}

/* Does nothing to a link that is in no list. */
static inline void list_remove(struct list *link)
{
    if (!list_is_linked(link))
        return;
    link->prev->next = link->next;
    link->next->prev = link->prev;
    *link = (struct list){0};
}

/* Removes and returns the first link, or NULL if there is none. */
static inline struct list *list_shift(struct list *head)
{
    struct list *first = head->next;
    if (first == head)
        return NULL;
    head->next = first->next;
    first->next->prev = head;
    *first = (struct list){0};
    return first;
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
    if (list_is_empty(from))
        return;
    from->next->prev = to->prev;
    from->prev->next = to;
    to->prev->next = from->next;
    to->prev = from->prev;
    list_init(from);
}

#endif
