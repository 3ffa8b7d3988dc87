/* Finding the user's token. It is never put in a sentence. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define TOKEN_SIZE 4096

/*
 * Reads the token from `file` if that is not NULL. Otherwise, if `implicit`,
 * from where Hugging Face's own tools keep it. Leaves "" if there is none.
 */
int token_find(const char *file, bool implicit, char token[TOKEN_SIZE],
	       struct error *err);
