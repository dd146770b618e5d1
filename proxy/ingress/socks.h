/* socks.h: the server's end of SOCKS5 (RFC 1928, 1929). To the gate, a request is a CONNECT, and a
 * user and password are its Proxy-Authorization. */
#ifndef POSTERN_INGRESS_SOCKS_H
#define POSTERN_INGRESS_SOCKS_H

#include "proxy/ingress/client.h"

/* Takes the client's socket. Without `has_room` it is turned away unread. */
void socks_serve(struct client *client, bool has_room);

#endif
