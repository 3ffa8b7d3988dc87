/* The reply headers that matter to a Hub client. */
#pragma once

#include "cache/hub/http.h"

/*
 * Notes one line of a reply's head, which it may modify. A status line starts
 * the reply afresh. `url` is what was asked for, to resolve links against.
 */
void headers_read_line(struct http_reply *reply, char *line, const char *url);
